{{- define "syncer.arguments" -}}
- --name={{ .Release.Name }}
- --target-namespace={{ .Release.Namespace }}
- --data-dir=/data
- --control-plane-bin=/usr/bin
- --kubernetes-version={{ include "syncer.image" . | splitList "-k8s" | last }}
- --config=/etc/kubeveil/config/syncer.yaml
- "--listen={{ .Values.listenAddress }}:8443"
- "--ops-listen={{ .Values.listenAddress }}:8080"
- {{ print "--log-level=" .Values.logLevel | quote }}
- --log-format={{ .Values.logFormat }}
{{- if ne .Values.podSecurity "unmanaged" }}
- --pod-security={{ .Values.podSecurity }}
{{- end }}
{{- include "syncer.syncArguments" . }}
{{- range .Values.controlPlane.proxy.extraSANs }}
- {{ print "--tls-san=" . | quote }}
{{- end }}
{{- $optional := dict
  "service-cidr" .Values.serviceCIDR
  "out-kube-config-server" .Values.exportKubeConfig.server
  "coredns-image" .Values.corednsImage
  "override-hosts-container-image" .Values.hostsImage
  "plugins" (keys .Values.plugins | sortAlpha | join ",")
  "etcd-servers" (join "," .Values.etcd.servers)
  "etcd-prefix" .Values.etcd.prefix }}
{{- range $flag, $value := $optional }}
{{- if $value }}
- {{ printf "--%s=%s" $flag $value | quote }}
{{- end }}
{{- end }}
{{- if .Values.etcd.tlsSecret }}
- --etcd-ca-file=/etc/kubeveil/etcd/ca.crt
- --etcd-cert-file=/etc/kubeveil/etcd/tls.crt
- --etcd-key-file=/etc/kubeveil/etcd/tls.key
{{- end }}
{{- include "syncer.extraArguments" . }}
{{- end }}
