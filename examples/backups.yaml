# For the host: the custom resource that the plugin sync-backups copies, and the rights that it needs.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: backups.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Backup, plural: backups}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec: {type: object, properties: {schedule: {type: string}}}
          status: {type: object, properties: {phase: {type: string}}}
---
# Bind this one with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: read-backups-definition}
rules:
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [backups.example.com]
  verbs: [get]
---
# Bind this one with a RoleBinding in the target namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sync-backups}
rules:
- apiGroups: [example.com]
  resources: [backups]
  verbs: [list, watch, create, patch, delete]
