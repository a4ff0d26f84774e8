{{- $service := .Values.service -}}
{{- if and $service.nodePort (eq $service.type "ClusterIP") }}
{{- fail "service.nodePort needs service.type NodePort or LoadBalancer" }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "kubeveil.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubeveil.labels" . | nindent 4 }}
  {{- with $service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- range $key, $value := pick $service "loadBalancerClass" "loadBalancerSourceRanges" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  selector: {{- include "kubeveil.selector" . | nindent 4 }}
  ports:
  # No appProtocol: with `https`, some load balancers would end TLS, and with it the clients' certificates.
  - name: https
    port: {{ $service.port }}
    targetPort: https
    {{- with $service.nodePort }}
    nodePort: {{ . }}
    {{- end }}
