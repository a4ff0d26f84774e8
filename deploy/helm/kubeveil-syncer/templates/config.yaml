{{- include "syncer.translateValues" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "syncer.labels" . | nindent 4 }}
data:
  syncer.yaml: |
    {{- $config := dict "apiVersion" "kubeveil.dev/v1alpha1" "kind" "SyncerConfig" }}
    {{- with include "syncer.imports" . | fromJsonArray }}{{ $_ := set $config "fromHost" . }}{{ end }}
    {{- merge $config .Values.config | toYaml | nindent 4 }}
