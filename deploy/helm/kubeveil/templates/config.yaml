apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "kubeveil.name" . }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubeveil.labels" . | nindent 4 }}
data:
  gateway.yaml: |
    {{- merge (dict "apiVersion" "kubeveil.dev/v1alpha1" "kind" "GatewayConfig") .Values.config | toYaml | nindent 4 }}
