{{- include "syncer.translateValues" . -}}
{{- $service := .Values.service -}}
{{- if and $service.nodePort (eq $service.type "ClusterIP") }}
{{- fail "service.nodePort needs service.type NodePort or LoadBalancer" }}
{{- end }}

# It owns the cluster's keys and all that the tenant has in this namespace, but for the claims.
apiVersion: v1
kind: Service
metadata:
  {{- merge (include "syncer.metadata" . | fromYaml) (dict "labels" (dig "service" "labels" dict .Values.controlPlane)) | toYaml | nindent 2 }}
  annotations: {{- merge (include "syncer.keep" . | fromYaml) $service.annotations | toYaml | nindent 4 }}
spec:
  type: {{ $service.type }}
  {{- range $key, $value := pick $service "externalTrafficPolicy" "loadBalancerClass" "loadBalancerIP" "loadBalancerSourceRanges" }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  selector: {{- include "syncer.selector" . | nindent 4 }}
  ports:
  - name: https
    port: 443
    targetPort: https
    {{- with $service.nodePort }}
    nodePort: {{ . }}
    {{- end }}
