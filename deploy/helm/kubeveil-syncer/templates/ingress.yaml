{{- include "syncer.translateValues" . -}}
{{- $ingress := .Values.controlPlane.ingress -}}
{{- if $ingress.enabled -}}
{{- if not $ingress.host }}{{ fail "controlPlane.ingress needs a host" }}{{ end -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "syncer.labels" . | fromYaml) (default dict $ingress.labels) | toYaml | nindent 4 }}
  annotations: {{ default dict $ingress.annotations | toJson }}
{{- $backend := dict "service" (dict "name" .Release.Name "port" (dict "name" "https")) }}
{{- $path := dict "path" "/" "pathType" $ingress.pathType "backend" $backend }}
{{- $rules := list (dict "host" $ingress.host "http" (dict "paths" (list $path))) }}
spec: {{- merge (tpl (default dict $ingress.spec | toYaml) . | fromYaml) (dict "rules" $rules) | toYaml | nindent 2 }}
{{- end }}
