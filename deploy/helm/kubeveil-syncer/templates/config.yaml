apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "syncer.labels" . | nindent 4 }}
data:
  syncer.yaml: |
    {{- merge (dict "apiVersion" "kubeveil.dev/v1alpha1" "kind" "SyncerConfig") .Values.config | toYaml | nindent 4 }}
