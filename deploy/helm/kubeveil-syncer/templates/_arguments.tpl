{{- define "syncer.arguments" -}}
- --kubernetes-version={{ include "syncer.image" . | splitList "-k8s" | last }}
- --config=/etc/kubeveil/config/syncer.yaml
- "--listen={{ .Values.listenAddress }}:8443"
- "--ops-listen={{ .Values.listenAddress }}:8080"
- {{ print "--log-level=" .Values.logLevel | quote }}
{{- if ne .Values.podSecurity "unmanaged" }}
- --pod-security={{ .Values.podSecurity }}
{{- end }}
{{- if not .Values.keepOnUninstall }}
- --delete-claims-with={{ .Release.Name }}-config
{{- end }}
{{- if .Values.auditLog }}
- --audit-log
{{- end }}
{{- if .Values.tls.servingSecret }}
- --tls-dir=/etc/kubeveil/serving
{{- end }}
{{- if .Values.tls.caSecret }}
- --ca-dir=/etc/kubeveil/ca
{{- end }}
{{- include "syncer.syncArguments" . }}
{{- range .Values.controlPlane.proxy.extraSANs }}
- {{ print "--tls-san=" . | quote }}
{{- end }}
{{- $ingress := .Values.controlPlane.ingress }}
{{- $server := .Values.exportKubeConfig.server }}
{{- if $ingress.enabled }}
- {{ print "--tls-san=" $ingress.host | quote }}
{{- $server = default (print "https://" $ingress.host) $server }}
{{- end }}
{{- include "syncer.repeatedArguments" . }}
{{- if include "syncer.manifests" . }}
- --manifests=/etc/kubeveil/manifests/manifests.yaml
{{- end }}
{{- $optional := dict
  "service-cidr" .Values.serviceCIDR
  "out-kube-config-server" $server
  "kube-config-context-name" .Values.exportKubeConfig.context
  "coredns-image" .Values.corednsImage
  "override-hosts-container-image" .Values.hostsImage
  "plugins" (keys .Values.plugins | sortAlpha | join ",") }}
{{- range $flag, $value := $optional }}
{{- if $value }}
- {{ printf "--%s=%s" $flag $value | quote }}
{{- end }}
{{- end }}
{{- include "syncer.extraArguments" . }}
{{- end }}

{{/* The flags that follow from lists. */}}
{{- define "syncer.repeatedArguments" -}}
{{- $lists := dict
  "api-server-arg" (dig "distro" "k8s" "apiServer" "extraArgs" list .Values.controlPlane)
  "controller-manager-arg" (dig "distro" "k8s" "controllerManager" "extraArgs" list .Values.controlPlane)
  "enforce-toleration" (dig "toHost" "pods" "enforceTolerations" list .Values.sync) }}
{{- $reserved := .Files.Get "files/reserved-flags.yaml" | fromYaml }}
{{- range $flag, $values := $lists }}
{{- range $value := $values }}
{{- range get $reserved $flag | default list }}
{{- if replace "_" "-" $value | hasPrefix (print "--" .) }}
{{- fail (printf "extraArgs cannot have %s: the syncer decides how the control plane listens, stores and signs" (splitList "=" $value | first)) }}
{{- end }}
{{- end }}
- {{ printf "--%s=%s" $flag . | quote }}
{{- end }}
{{- end }}
{{- range $export := include "syncer.exports" . | fromJsonArray }}
{{- $parts := list $export.name }}
{{- range $key, $value := omit $export "name" }}{{ if $value }}{{ $parts = append $parts (print $key "=" $value) }}{{ end }}{{ end }}
- {{ join "," $parts | print "--out-kube-config-secret=" | quote }}
{{- end }}
{{- end }}

{{/* As variables, these also reach the commands that are run with `kubectl exec`. */}}
{{- define "syncer.variables" -}}
- {name: KUBEVEIL_NAME, value: {{ quote .Release.Name }}}
- {name: KUBEVEIL_TARGET_NAMESPACE, value: {{ quote .Release.Namespace }}}
- {name: KUBEVEIL_LOG_FORMAT, value: {{ .Values.logFormat }}}
- {name: KUBEVEIL_DATA_DIR, value: /data}
- {name: KUBEVEIL_CONTROL_PLANE_BIN, value: /usr/bin}
{{- with .Values.etcd.servers }}
- {name: KUBEVEIL_ETCD_SERVERS, value: {{ join "," . | quote }}}
- {name: KUBEVEIL_ETCD_CA_FILE, value: /etc/kubeveil/etcd/ca.crt}
- {name: KUBEVEIL_ETCD_CERT_FILE, value: /etc/kubeveil/etcd/tls.crt}
- {name: KUBEVEIL_ETCD_KEY_FILE, value: /etc/kubeveil/etcd/tls.key}
{{- end }}
{{- with .Values.etcd.prefix }}
- {name: KUBEVEIL_ETCD_PREFIX, value: {{ quote . }}}
{{- end }}
{{- range dig "statefulSet" "env" list .Values.controlPlane }}
- {{ toJson . }}
{{- end }}
{{- end }}
