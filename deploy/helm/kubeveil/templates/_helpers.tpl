{{/* A release's name may start with a digit and have dots, which a Service's may not. */}}
{{- define "kubeveil.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (hasPrefix "kubeveil" $name) }}{{ $name = print "kubeveil-" $name }}{{ end -}}
{{- $name | trunc 55 | trimAll "-" -}}
{{- end }}

{{/* For what lies outside the release's namespace. With its colons, it is never a name that `kubeveil init` uses. */}}
{{- define "kubeveil.clusterName" -}}
kubeveil:{{ .Release.Namespace }}:{{ .Release.Name }}
{{- end }}

{{- define "kubeveil.selector" -}}
app.kubernetes.io/name: kubeveil
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kubeveil.labels" -}}
{{ include "kubeveil.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "kubeveil.image" -}}
{{ .Values.image.repository }}:{{ toString .Values.image.tag }}
{{- end }}

{{/* What the containers of `init` and `serve` have in common. */}}
{{- define "kubeveil.container" -}}
image: {{ include "kubeveil.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env: {{- toYaml .Values.env | nindent 2 }}
resources: {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: true
volumeMounts:
- {name: config, mountPath: /etc/kubeveil/config, readOnly: true}
{{- if .Values.tls.servingSecret }}
- {name: serving, mountPath: /etc/kubeveil/serving, readOnly: true}
{{- end }}
{{- if .Values.tls.caSecret }}
- {name: ca, mountPath: /etc/kubeveil/ca, readOnly: true}
{{- end }}
{{- end }}

{{- define "kubeveil.commonArguments" -}}
- --config=/etc/kubeveil/config/gateway.yaml
- {{ print "--log-level=" .Values.logLevel | quote }}
- --log-format={{ .Values.logFormat }}
{{- if .Values.tls.caSecret }}
- --ca-dir=/etc/kubeveil/ca
{{- end }}
{{- end }}
