{{- if .Values.serviceMonitor.enabled -}}
{{- $name := include "kubeveil.name" . -}}
# The metrics need no login, so they stay off the Service that a load balancer may expose.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-ops
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kubeveil.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "kubeveil.selector" . | nindent 4 }}
  ports:
  - {name: ops, port: 8080, targetPort: ops}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "kubeveil.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "kubeveil.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
  - {port: ops, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
