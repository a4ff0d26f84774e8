{{/* The syncer renames the key `release` on all that it copies, so nothing of the tenant's can match this. */}}
{{- define "syncer.selector" -}}
app.kubernetes.io/name: kubeveil-syncer
release: {{ .Release.Name | quote }}
{{- end }}

{{- define "syncer.labels" -}}
{{ include "syncer.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object that is named after the virtual cluster. */}}
{{- define "syncer.metadata" -}}
name: {{ quote .Release.Name }}
namespace: {{ quote .Release.Namespace }}
labels: {{- include "syncer.labels" . | nindent 2 }}
{{- end }}

{{- define "syncer.keep" -}}
{{- if .Values.keepOnUninstall -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Delete=false
{{- end -}}
{{- end }}

{{/* The metadata of an object that lasts as long as the tenant's pods. It takes the root context and a suffix. */}}
{{- define "syncer.keptMetadata" -}}
{{- $root := first . -}}
name: {{ $root.Release.Name }}-{{ last . }}
namespace: {{ quote $root.Release.Namespace }}
labels: {{- include "syncer.labels" $root | nindent 2 }}
annotations: {{ include "syncer.keep" $root | fromYaml | toJson }}
{{- end }}

{{/* Not empty if one of resourceQuota and limitRange is on. It takes the root context and that name. */}}
{{- define "syncer.isLimited" -}}
{{- $policies := (first .).Values.policies -}}
{{- $switches := list $policies.resourceQuota.enabled $policies.limitRange.enabled -}}
{{- if and (has true $switches) (ne (toString (get $policies (last .)).enabled) "false") }}on{{ end -}}
{{- end }}

{{/* A quota wants limits, and a limit range would give the control plane those of a small container. */}}
{{- define "syncer.resources" -}}
{{- $resources := deepCopy .Values.resources -}}
{{- if has true (list .Values.policies.resourceQuota.enabled .Values.policies.limitRange.enabled) -}}
{{- $resources = merge $resources (dict "limits" (dict "cpu" "2" "memory" "4Gi")) -}}
{{- end -}}
{{- toYaml $resources -}}
{{- end }}

{{- define "syncer.clusterName" -}}
kubeveil-syncer:{{ .Release.Namespace }}:{{ .Release.Name }}
{{- end }}

{{- define "syncer.image" -}}
{{- $versions := .Files.Get "files/kubernetes-versions" | trim | splitList "\n" -}}
{{- $version := .Values.kubernetesVersion | toString | trimPrefix "v" -}}
{{- if not (has $version $versions) -}}
{{- fail (printf "there is no image for the kubernetesVersion %s; write one of these, in quotes: %s" $version (join ", " $versions)) -}}
{{- end -}}
{{ .Values.image.repository }}:{{ .Values.image.tag }}-k8s{{ $version }}
{{- end }}

{{- define "syncer.containerSecurity" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: true
{{- end }}
