apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "kubeveil.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubeveil.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "kubeveil.selector" . | nindent 6 }}
