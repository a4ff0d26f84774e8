{{- /* The Role of rbac.yaml needs it before any pod runs. Helm refuses to take over one that is there already. */ -}}
{{- if and (ne .Release.Namespace "kubeveil-system") (not (lookup "v1" "Namespace" "" "kubeveil-system")) -}}
apiVersion: v1
kind: Namespace
metadata:
  name: kubeveil-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
  annotations:
    # It holds the CA.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
{{- end }}
