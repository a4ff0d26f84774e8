//! The resources of the host that the gateway itself reads or writes.

use kubeveil_controller::Resource;

use crate::model::admission::Stage;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub(crate) const CONFIG_MAPS: Resource = Resource::namespaced("v1", "ConfigMap", "configmaps");
pub(crate) const ENDPOINTS: Resource = Resource::namespaced("v1", "Endpoints", "endpoints");
pub(crate) const EVENTS: Resource = Resource::namespaced("v1", "Event", "events");
pub(crate) const LIMIT_RANGES: Resource = Resource::namespaced("v1", "LimitRange", "limitranges");
pub(crate) const NAMESPACES: Resource = Resource::cluster("v1", "Namespace", "namespaces");
pub(crate) const CLAIMS: Resource =
    Resource::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
pub(crate) const VOLUMES: Resource =
    Resource::cluster("v1", "PersistentVolume", "persistentvolumes");
pub(crate) const PODS: Resource = Resource::namespaced("v1", "Pod", "pods");
pub(crate) const RESOURCE_QUOTAS: Resource =
    Resource::namespaced("v1", "ResourceQuota", "resourcequotas");
pub(crate) const SECRETS: Resource = Resource::namespaced("v1", "Secret", "secrets");
pub(crate) const SERVICES: Resource = Resource::namespaced("v1", "Service", "services");
pub(crate) const MUTATING_WEBHOOKS: Resource = Resource::cluster(
    ADMISSION,
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
);
pub(crate) const VALIDATING_WEBHOOKS: Resource = Resource::cluster(
    ADMISSION,
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
);
pub(crate) const ADMISSION_POLICIES: Resource = Resource::cluster(
    ADMISSION,
    "ValidatingAdmissionPolicy",
    "validatingadmissionpolicies",
);
pub(crate) const ADMISSION_POLICY_BINDINGS: Resource = Resource::cluster(
    ADMISSION,
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
);
pub(crate) const DEFINITIONS: Resource = Resource::cluster(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
pub(crate) const DEPLOYMENTS: Resource =
    Resource::namespaced("apps/v1", "Deployment", "deployments");
pub(crate) const REPLICA_SETS: Resource =
    Resource::namespaced("apps/v1", "ReplicaSet", "replicasets");
pub(crate) const DAEMON_SETS: Resource = Resource::namespaced("apps/v1", "DaemonSet", "daemonsets");
pub(crate) const STATEFUL_SETS: Resource =
    Resource::namespaced("apps/v1", "StatefulSet", "statefulsets");
pub(crate) const REVISIONS: Resource =
    Resource::namespaced("apps/v1", "ControllerRevision", "controllerrevisions");
pub(crate) const REPLICATION_CONTROLLERS: Resource =
    Resource::namespaced("v1", "ReplicationController", "replicationcontrollers");
pub(crate) const CRON_JOBS: Resource = Resource::namespaced("batch/v1", "CronJob", "cronjobs");
pub(crate) const JOBS: Resource = Resource::namespaced("batch/v1", "Job", "jobs");
pub(crate) const SELF_SUBJECT_REVIEWS: Resource = Resource::cluster(
    "authentication.k8s.io/v1",
    "SelfSubjectReview",
    "selfsubjectreviews",
);
pub(crate) const ACCESS_REVIEWS: Resource = Resource::cluster(
    "authorization.k8s.io/v1",
    "SubjectAccessReview",
    "subjectaccessreviews",
);
pub(crate) const RULES_REVIEWS: Resource = Resource::cluster(
    "authorization.k8s.io/v1",
    "SelfSubjectRulesReview",
    "selfsubjectrulesreviews",
);
pub(crate) const LEASES: Resource =
    Resource::namespaced("coordination.k8s.io/v1", "Lease", "leases");
pub(crate) const ENDPOINT_SLICES: Resource =
    Resource::namespaced("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");
pub(crate) const TENANTS: Resource =
    Resource::cluster("kubeveil.dev/v1alpha1", "Tenant", "tenants");
pub(crate) const NETWORK_POLICIES: Resource =
    Resource::namespaced("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies");
pub(crate) const INGRESSES: Resource =
    Resource::namespaced("networking.k8s.io/v1", "Ingress", "ingresses");
pub(crate) const INGRESS_CLASSES: Resource =
    Resource::cluster("networking.k8s.io/v1", "IngressClass", "ingressclasses");
pub(crate) const PRIORITY_CLASSES: Resource =
    Resource::cluster("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses");
pub(crate) const CLUSTER_ROLES: Resource = Resource::cluster(RBAC, "ClusterRole", "clusterroles");
pub(crate) const CLUSTER_ROLE_BINDINGS: Resource =
    Resource::cluster(RBAC, "ClusterRoleBinding", "clusterrolebindings");
pub(crate) const ROLES: Resource = Resource::namespaced(RBAC, "Role", "roles");
pub(crate) const ROLE_BINDINGS: Resource =
    Resource::namespaced(RBAC, "RoleBinding", "rolebindings");

pub(crate) fn webhooks_of(stage: Stage) -> Resource {
    match stage {
        Stage::Mutating => MUTATING_WEBHOOKS,
        Stage::Validating => VALIDATING_WEBHOOKS,
    }
}

/// The kinds whose objects select namespaces by their labels.
pub(crate) const NAMESPACE_SELECTING: [Resource; 5] = [
    MUTATING_WEBHOOKS,
    VALIDATING_WEBHOOKS,
    ADMISSION_POLICIES,
    ADMISSION_POLICY_BINDINGS,
    NETWORK_POLICIES,
];
