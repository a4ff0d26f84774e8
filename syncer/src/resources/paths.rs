//! The JSON paths that several files use. A path that is mistyped reads as empty, and a constant
//! that is mistyped does not compile. A path that only one kind uses is in that kind's file.

// Every kind.
pub(crate) const NAME: &str = "metadata.name";
pub(crate) const NAMESPACE: &str = "metadata.namespace";
pub(crate) const UID: &str = "metadata.uid";
pub(crate) const RESOURCE_VERSION: &str = "metadata.resourceVersion";
pub(crate) const CREATION_TIMESTAMP: &str = "metadata.creationTimestamp";
pub(crate) const LABELS: &str = "metadata.labels";
pub(crate) const ANNOTATIONS: &str = "metadata.annotations";
pub(crate) const FINALIZERS: &str = "metadata.finalizers";
pub(crate) const OWNER_REFERENCES: &str = "metadata.ownerReferences";

// Pods, claims and volumes.
pub(crate) const PHASE: &str = "status.phase";

// Pods, and PodDisruptionBudgets.
pub(crate) const CONDITIONS: &str = "status.conditions";

// Pods.
pub(crate) const NODE_NAME: &str = "spec.nodeName";
pub(crate) const SERVICE_ACCOUNT_NAME: &str = "spec.serviceAccountName";
pub(crate) const VOLUMES: &str = "spec.volumes";

// Claims and volumes.
pub(crate) const RECLAIM_POLICY: &str = "spec.persistentVolumeReclaimPolicy";
pub(crate) const STORAGE_CLASS_NAME: &str = "spec.storageClassName";
pub(crate) const VOLUME_ATTRIBUTES_CLASS_NAME: &str = "spec.volumeAttributesClassName";
pub(crate) const VOLUME_MODE: &str = "spec.volumeMode";
pub(crate) const VOLUME_NAME: &str = "spec.volumeName";

// Services.
pub(crate) const CLUSTER_IP: &str = "spec.clusterIP";
pub(crate) const PORTS: &str = "spec.ports";

// Services, claims and PodDisruptionBudgets.
pub(crate) const SELECTOR: &str = "spec.selector";

// NetworkPolicies.
pub(crate) const POD_SELECTOR: &str = "spec.podSelector";

// Nodes.
pub(crate) const TAINTS: &str = "spec.taints";
