//! The built-in resources that the syncer reads or writes.

pub(crate) mod paths;

use kubeveil_controller::Resource;

const NETWORKING: &str = "networking.k8s.io/v1";

pub(crate) const API_SERVICES: Resource =
    Resource::cluster("apiregistration.k8s.io/v1", "APIService", "apiservices");
pub(crate) const CLAIMS: Resource =
    Resource::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
pub(crate) const CONFIG_MAPS: Resource = Resource::namespaced("v1", "ConfigMap", "configmaps");
pub(crate) const DEPLOYMENTS: Resource =
    Resource::namespaced("apps/v1", "Deployment", "deployments");
pub(crate) const DISRUPTION_BUDGETS: Resource =
    Resource::namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
pub(crate) const ENDPOINTS: Resource = Resource::namespaced("v1", "Endpoints", "endpoints");
pub(crate) const ENDPOINT_SLICES: Resource =
    Resource::namespaced("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");
pub(crate) const EVENTS: Resource = Resource::namespaced("v1", "Event", "events");
pub(crate) const INGRESSES: Resource = Resource::namespaced(NETWORKING, "Ingress", "ingresses");
pub(crate) const INGRESS_CLASSES: Resource =
    Resource::cluster(NETWORKING, "IngressClass", "ingressclasses");
pub(crate) const NAMESPACES: Resource = Resource::cluster("v1", "Namespace", "namespaces");
pub(crate) const NETWORK_POLICIES: Resource =
    Resource::namespaced(NETWORKING, "NetworkPolicy", "networkpolicies");
pub(crate) const NODES: Resource = Resource::cluster("v1", "Node", "nodes");
pub(crate) const PODS: Resource = Resource::namespaced("v1", "Pod", "pods");
pub(crate) const PRIORITY_CLASSES: Resource =
    Resource::cluster("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses");
pub(crate) const RUNTIME_CLASSES: Resource =
    Resource::cluster("node.k8s.io/v1", "RuntimeClass", "runtimeclasses");
pub(crate) const SECRETS: Resource = Resource::namespaced("v1", "Secret", "secrets");
pub(crate) const SERVICES: Resource = Resource::namespaced("v1", "Service", "services");
pub(crate) const SERVICE_ACCOUNTS: Resource =
    Resource::namespaced("v1", "ServiceAccount", "serviceaccounts");
pub(crate) const SERVICE_CIDRS: Resource =
    Resource::cluster(NETWORKING, "ServiceCIDR", "servicecidrs");
pub(crate) const STATEFUL_SETS: Resource =
    Resource::namespaced("apps/v1", "StatefulSet", "statefulsets");
pub(crate) const STORAGE_CLASSES: Resource =
    Resource::cluster("storage.k8s.io/v1", "StorageClass", "storageclasses");
pub(crate) const VOLUMES: Resource =
    Resource::cluster("v1", "PersistentVolume", "persistentvolumes");
