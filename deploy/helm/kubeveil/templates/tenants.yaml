{{- $seen := dict -}}
{{- range .Values.tenants }}
{{- if hasKey $seen .name }}{{ fail (printf "tenants names %s twice" .name) }}{{ end }}
{{- $_ := set $seen .name true }}
---
apiVersion: kubeveil.dev/v1alpha1
kind: Tenant
metadata:
  name: {{ quote .name }}
  labels: {{- include "kubeveil.labels" $ | nindent 4 }}
  annotations:
    # Deleting a Tenant deletes its namespaces, so only `kubeveil tenant delete` does that.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec: {{- .spec | default dict | toYaml | nindent 2 }}
{{- end }}
