{{- include "syncer.translateValues" . -}}
{{- with include "syncer.manifests" . -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $.Release.Name }}-manifests
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "syncer.labels" $ | nindent 4 }}
data:
  manifests.yaml: {{ b64enc . }}
{{- end }}
