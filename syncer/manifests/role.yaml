# All that the syncer needs on the host, with the default kinds and --service-cidr. Apply it in the target namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kubeveil-syncer}
rules:
- apiGroups: [""]
  resources: [configmaps, endpoints, persistentvolumeclaims, pods, secrets, services]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [""]
  resources: [pods/ephemeralcontainers, pods/resize, pods/status]
  verbs: [update]
- apiGroups: [""]
  resources: [pods/attach, pods/exec, pods/log, pods/portforward]
  verbs: [get, create]
- apiGroups: [""]
  resources: [pods/proxy, services/proxy]
  verbs: [get, create, update, patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch]
- apiGroups: [metrics.k8s.io]
  resources: [pods]
  verbs: [list]
