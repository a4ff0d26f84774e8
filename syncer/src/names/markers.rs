//! The labels and annotations on host objects. They are vcluster's, because people's tools select
//! on them.

pub(crate) const PREFIX: &str = "vcluster.loft.sh/";

pub(crate) const MANAGED_BY: &str = "vcluster.loft.sh/managed-by";
/// A label on every namespaced object, and an annotation on pods.
pub(crate) const NAMESPACE: &str = "vcluster.loft.sh/namespace";

pub(crate) const OBJECT_NAME: &str = "vcluster.loft.sh/object-name";
pub(crate) const OBJECT_NAMESPACE: &str = "vcluster.loft.sh/object-namespace";
pub(crate) const OBJECT_UID: &str = "vcluster.loft.sh/object-uid";
pub(crate) const OBJECT_KIND: &str = "vcluster.loft.sh/object-kind";
pub(crate) const OBJECT_HOST_NAME: &str = "vcluster.loft.sh/object-host-name";
pub(crate) const OBJECT_HOST_NAMESPACE: &str = "vcluster.loft.sh/object-host-namespace";

/// The keys that were copied, one a line. Whatever else an object carries was put there by its own
/// side.
pub(crate) const MANAGED_LABELS: &str = "vcluster.loft.sh/managed-labels";
pub(crate) const MANAGED_ANNOTATIONS: &str = "vcluster.loft.sh/managed-annotations";

pub(crate) const POD_NAME: &str = "vcluster.loft.sh/name";
pub(crate) const POD_UID: &str = "vcluster.loft.sh/uid";
pub(crate) const POD_SERVICE_ACCOUNT: &str = "vcluster.loft.sh/service-account-name";
pub(crate) const POD_LABELS: &str = "vcluster.loft.sh/labels";

/// On a virtual ConfigMap or Secret: copy it even while nothing refers to it.
pub(crate) const FORCE_SYNC: &str = "vcluster.loft.sh/force-sync";

/// Annotations under this prefix on a host object are the syncer's own notes.
pub(crate) const OWN_PREFIX: &str = "kubeveil.dev/";
/// A label, on both sides, on a Secret that comes back for a custom resource. Its value stands for
/// the module.
pub(crate) const RETURNED_BY: &str = "kubeveil.dev/returned-by";
/// A label on the virtual objects that the syncer made from the host's.
pub(crate) const MIRROR: &str = "kubeveil.dev/mirror";
/// On a host pod that a DaemonSet made. The cluster autoscaler reads it too.
pub(crate) const DAEMON_SET_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
/// A label on a fake volume: the policy of the host's, or `Unknown`.
pub(crate) const RECLAIM_POLICY: &str = "kubeveil.dev/reclaim-policy";
/// A label on the Deployment of CoreDNS, with which the syncer leaves cluster DNS to the tenant.
pub(crate) const OWN_DNS: &str = "kubeveil.dev/own-dns";
/// A label on a mirror of a host object that `fromHost` names. Its value stands for the module.
pub(crate) const IMPORTED_BY: &str = "kubeveil.dev/imported-by";
