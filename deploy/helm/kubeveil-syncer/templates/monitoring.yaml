{{- include "syncer.translateValues" . -}}
{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge dict .Values.podMonitor.labels (include "syncer.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "syncer.selector" . | nindent 6 }}
  podMetricsEndpoints:
  - {port: ops, interval: {{ .Values.podMonitor.interval }}}
{{- end }}
