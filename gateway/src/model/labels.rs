//! The labels, annotations and finalizers that more than one part of the gateway knows.

/// On each of a tenant's namespaces, with the tenant's name as the value.
pub(crate) const TENANT_LABEL: &str = kubeveil_translate::PrefixMap::TENANT_LABEL;
/// On stored objects and derived ClusterRoles, with the tenant's name as the value.
pub(crate) const OWNER_LABEL: &str = "stored.kubeveil.dev/tenant";
/// Marks a guard, so that one watch for each kind finds them all.
pub(crate) const GUARD_LABEL: &str = "kubeveil.dev/guard";
/// Where a namespace or a pod has this, the webhook leaves pods alone.
pub(crate) const POD_VIEW_LABEL: &str = "kubeveil.dev/pod-view";

/// A pod's virtual namespace. The downward API reads it, which spares each namespace a ConfigMap.
pub(crate) const POD_NAMESPACE_ANNOTATION: &str = "kubeveil.dev/tenant-namespace";
/// The CAs by which a pod verifies the gateway. The downward API reads this too.
pub(crate) const POD_CA_ANNOTATION: &str = "kubeveil.dev/gateway-ca";

/// Holds a Tenant until its namespaces are gone.
pub(crate) const TENANT_FINALIZER: &str = "kubeveil.dev/namespaces";
/// Keeps a guard until the rest of a deleted namespace is gone.
pub(crate) const GUARD_FINALIZER: &str = "kubeveil.dev/last";
/// The guards that have [`GUARD_FINALIZER`], as the namespace controller spells their resources.
pub(crate) const HELD_RESOURCES: [&str; 2] = [
    "networkpolicies.networking.k8s.io",
    "rolebindings.rbac.authorization.k8s.io",
];

/// Where a namespace has this, a webhook gives new pods their tenant's placement and pull secrets.
pub(crate) const POD_DEFAULTS_LABEL: &str = "kubeveil.dev/pod-defaults";

/// On each of a tenant's namespaces: those that it has adopted, with commas between them.
pub(crate) const ADOPTED_ANNOTATION: &str = "kubeveil.dev/adopted-namespaces";
/// On a namespace that a tenant has given back. Its pods may still be of that tenant's making.
pub(crate) const RELEASED_LABEL: &str = "kubeveil.dev/released";
/// On the starter policy: what the gateway has made it from.
pub(crate) const STARTER_NOTE: &str = "kubeveil.dev/starter";
