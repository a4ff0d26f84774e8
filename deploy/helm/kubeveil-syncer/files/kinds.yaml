# Each name that `--sync` takes, which is also its older spelling in the values: sync.NAME.enabled.
#   today           its present spelling, sync.TODAY.enabled
#   default         whether it is on unless the values say otherwise
#   rules           what it needs in the release's namespace, beyond the rules that are always there
#   clusterRules    what it needs of the host's cluster-scoped resources

pods:
  today: toHost.pods
  default: true
  rules:
  - {apiGroups: [""], resources: [pods], verbs: &copy [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [pods/ephemeralcontainers, pods/resize, pods/status], verbs: [update]}
  - {apiGroups: [""], resources: [pods/attach, pods/exec, pods/log, pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [pods/proxy], verbs: &proxy [get, create, update, patch, delete]}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
  # Their tokens, and a look at what they refer to, synced or not.
  - {apiGroups: [""], resources: [secrets], verbs: *copy}
  - {apiGroups: [""], resources: [configmaps, persistentvolumeclaims], verbs: [get]}
services:
  today: toHost.services
  default: true
  rules:
  - {apiGroups: [""], resources: [services], verbs: *copy}
  - {apiGroups: [""], resources: [services/proxy], verbs: *proxy}
endpoints:
  today: toHost.endpoints
  default: true
  rules:
  - {apiGroups: [""], resources: [endpoints], verbs: *copy}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: *copy}
  - {apiGroups: [""], resources: [services], verbs: [get]}
configmaps:
  today: toHost.configMaps
  default: true
  rules:
  - {apiGroups: [""], resources: [configmaps], verbs: *copy}
secrets:
  today: toHost.secrets
  default: true
  rules:
  - {apiGroups: [""], resources: [secrets], verbs: *copy}
persistentvolumeclaims:
  today: toHost.persistentVolumeClaims
  default: true
  rules:
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: *copy}
events:
  today: fromHost.events
  default: true
  rules:
  - {apiGroups: [""], resources: [events], verbs: &mirror [list, watch]}
fake-nodes:
  default: true
fake-persistentvolumes:
  default: true
ingresses:
  today: toHost.ingresses
  rules:
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: *copy}
  - {apiGroups: [""], resources: [secrets, services], verbs: [get]}
networkpolicies:
  today: toHost.networkPolicies
  rules:
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: *copy}
poddisruptionbudgets:
  today: toHost.podDisruptionBudgets
  rules:
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *copy}
serviceaccounts:
  today: toHost.serviceAccounts
  rules:
  - {apiGroups: [""], resources: [serviceaccounts], verbs: *copy}
priorityclasses:
  today: toHost.priorityClasses
  clusterRules:
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: *copy}
storageclasses:
  today: toHost.storageClasses
  clusterRules:
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: *copy}
persistentvolumes:
  today: toHost.persistentVolumes
  clusterRules:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: *copy}
nodes:
  today: fromHost.nodes
  clusterRules:
  - {apiGroups: [""], resources: [nodes], verbs: *mirror}
  - {apiGroups: [metrics.k8s.io], resources: [nodes], verbs: [list]}
hoststorageclasses:
  today: fromHost.storageClasses
  clusterRules:
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: *mirror}
ingressclasses:
  today: fromHost.ingressClasses
  clusterRules:
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: *mirror}
runtimeclasses:
  today: fromHost.runtimeClasses
  clusterRules:
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: *mirror}
