apiVersion: v1
kind: Namespace
metadata:
  name: kubeveil-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# For the account that runs `kubeveil serve`. The right to impersonate makes it as strong as cluster-admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeveil-gateway
rules:
- apiGroups: [""]
  resources: [groups, serviceaccounts, users]
  verbs: [impersonate]
# Tenant-wide watches and cluster-scoped reads, and removing a tenant's custom resources when it is deleted or releases a namespace.
# RBAC cannot name tenants' API groups by their prefix.
- apiGroups: ["*"]
  resources: ["*"]
  verbs: [delete, get, list, patch, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions, customresourcedefinitions/status]
  verbs: [create, delete, update]
- apiGroups: [""]
  resources: [limitranges, namespaces, resourcequotas]
  verbs: [create, delete, patch, update]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [kubeveil-gateway]
  verbs: [patch]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [kubeveil-ca]
  verbs: [update]
# The copies in tenants' namespaces, and the record of Ingress hosts that are being claimed.
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [create, delete]
# The election of the replica that reconciles. RBAC cannot limit a create to one name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [kubeveil-gateway]
  verbs: [update]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [create, delete, patch, update]
- apiGroups: [networking.k8s.io, scheduling.k8s.io]
  resources: [ingressclasses, priorityclasses]
  verbs: [create, delete, update]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  verbs: [create, delete, update]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  verbs: [bind, create, delete, escalate, patch, update]
# Tenants' own, which are stored with no subjects, and those for their cluster-scoped kinds.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterrolebindings]
  verbs: [create, delete, patch, update]
# To suspend a tenant's own RoleBindings, and to widen its Roles when a CRD comes.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles]
  verbs: [bind, escalate, update]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [create, delete, update]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  verbs: [create, update]
- apiGroups: [flowcontrol.apiserver.k8s.io]
  resources: [flowschemas]
  verbs: [create, update]
# To take a sleeping tenant's pods away, and to keep those without a workload until it wakes.
- apiGroups: [""]
  resources: [pods]
  verbs: [create, delete]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [create, delete]
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
- apiGroups: [kubeveil.dev]
  resources: [tenants]
  verbs: [delete, manage, patch, update]
- apiGroups: [kubeveil.dev]
  resources: [tenants/status]
  verbs: [patch]
---
# What admission policies must know about tenants. They can ask only the authorizer, so `serve` writes it down as
# rules on a resource that is not served, for an account that does not exist.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeveil-register
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubeveil-register
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubeveil-register}
subjects:
- {kind: ServiceAccount, namespace: kubeveil-system, name: kubeveil-register}
---
# Tenants queue among themselves, so that they take no seats from the host's own controllers, or from the gateway.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: kubeveil-tenants
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 100
    lendablePercent: 90
    limitResponse:
      type: Queue
      queuing: {queues: 128, handSize: 6, queueLengthLimit: 50}
---
# `serve` keeps a second one, kubeveil-tenant-accounts, for service accounts that call with their own tokens.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: kubeveil-tenants
spec:
  priorityLevelConfiguration: {name: kubeveil-tenants}
  matchingPrecedence: 8500
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: Group, group: {name: "kubeveil:tenants"}}
    resourceRules:
    - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
    nonResourceRules:
    - {verbs: ["*"], nonResourceURLs: ["*"]}
