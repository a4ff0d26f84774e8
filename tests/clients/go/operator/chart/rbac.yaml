apiVersion: v1
kind: Namespace
metadata: {name: messaging-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: messaging-operator, namespace: messaging-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: messaging-operator}
rules:
- apiGroups: [messaging.example.org]
  resources: [queues]
  verbs: [get, list, watch, create, update, patch]
- apiGroups: [messaging.example.org]
  resources: [brokers]
  verbs: [get, list, watch]
- apiGroups: [messaging.example.org]
  resources: [queues/status, queues/finalizers, brokers/status, brokers/finalizers]
  verbs: [update, patch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, update]
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, patch]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [queues.messaging.example.org]
  verbs: [get, patch]
{{- if .Admission}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [messaging-operator]
  verbs: [get, patch]
{{- end}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: messaging-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: messaging-operator}
subjects:
- {kind: ServiceAccount, name: messaging-operator, namespace: messaging-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: messaging-operator, namespace: messaging-system}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
# A right on its own group that it has in this namespace alone.
- apiGroups: [messaging.example.org]
  resources: [queues]
  verbs: [deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: messaging-operator, namespace: messaging-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: messaging-operator}
subjects:
- {kind: ServiceAccount, name: messaging-operator, namespace: messaging-system}
