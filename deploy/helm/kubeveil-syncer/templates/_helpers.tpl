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
