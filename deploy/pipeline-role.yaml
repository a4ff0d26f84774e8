# What a pipeline needs for previews. Without the verb `manage`, it reaches only the tenants that it has made itself,
# and only through the templates that are named here. See docs/guides.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: preview-pipeline
rules:
# The gateway lets it list and watch each tenant that it owns.
- apiGroups: [kubeveil.dev]
  resources: [tenants]
  verbs: [create, delete, get, patch]
- apiGroups: [kubeveil.dev]
  resources: [tenants/kubeconfig]
  verbs: [create]
- apiGroups: [kubeveil.dev]
  resources: [templates]
  resourceNames: [preview]
  verbs: [use]
# The gateway's URL and its CA's certificate. It holds no secret.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [kubeveil-gateway]
  verbs: [get]
