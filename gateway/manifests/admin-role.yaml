# What a tenant's admins may do in each of its namespaces. Nobody can grant what they do not hold, so charts
# whose Roles say `*` need it here too. What this role can write is also all that admission lets any tenant
# write, whatever other roles it is bound to.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeveil-tenant-admin
rules:
- apiGroups: [""]
  resources:
  - configmaps
  - configmaps/finalizers
  - endpoints
  - events
  - limitranges
  - persistentvolumeclaims
  - pods
  - pods/attach
  - pods/ephemeralcontainers
  - pods/eviction
  - pods/exec
  - pods/finalizers
  - pods/log
  - pods/portforward
  - pods/proxy
  - pods/resize
  - podtemplates
  - replicationcontrollers
  - replicationcontrollers/scale
  - replicationcontrollers/status
  - resourcequotas
  - secrets
  - secrets/finalizers
  - serviceaccounts
  - serviceaccounts/token
  - services
  - services/finalizers
  - services/proxy
  verbs: ["*"]
# Through a RoleBinding these reach only that one Namespace. Charts' Roles often ask for them.
- apiGroups: [""]
  resources: [bindings, namespaces, namespaces/status]
  verbs: [get, list, watch]
# The host trusts these: addresses steer traffic, and usage figures decide quota.
- apiGroups: [""]
  resources: [persistentvolumeclaims/status, pods/status, resourcequotas/status, services/status]
  verbs: [get, list, watch]
- apiGroups: [apps, extensions]
  resources:
  - controllerrevisions
  - daemonsets
  - daemonsets/finalizers
  - daemonsets/status
  - deployments
  - deployments/finalizers
  - deployments/scale
  - deployments/status
  - replicasets
  - replicasets/finalizers
  - replicasets/scale
  - replicasets/status
  - statefulsets
  - statefulsets/finalizers
  - statefulsets/scale
  - statefulsets/status
  verbs: ["*"]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers, horizontalpodautoscalers/status]
  verbs: ["*"]
- apiGroups: [batch]
  resources: [cronjobs, cronjobs/finalizers, cronjobs/status, jobs, jobs/finalizers, jobs/status]
  verbs: ["*"]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: ["*"]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: ["*"]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: ["*"]
- apiGroups: [networking.k8s.io, extensions]
  resources: [ingresses, ingresses/finalizers, networkpolicies]
  verbs: ["*"]
# A policy keeps the writes to the Ingresses of the tenant's own classes.
- apiGroups: [networking.k8s.io]
  resources: [ingresses/status]
  verbs: ["*"]
- apiGroups: [policy]
  resources: [poddisruptionbudgets, poddisruptionbudgets/status]
  verbs: ["*"]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims, resourceclaimtemplates]
  verbs: ["*"]
- apiGroups: [metrics.k8s.io]
  resources: [pods]
  verbs: [get, list, watch]
- apiGroups: [authorization.k8s.io]
  resources: [localsubjectaccessreviews]
  verbs: [create]
# `*` would include `escalate` and `bind`.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings, roles]
  verbs: [create, delete, deletecollection, get, list, patch, update, watch]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [admin, edit, view]
  verbs: [bind]
# Grants nothing. A Role that holds this rule says what it was written with, and the gateway widens it towards that.
- apiGroups: [kubeveil.dev]
  resources: [writtenrules]
  verbs: [declare]
