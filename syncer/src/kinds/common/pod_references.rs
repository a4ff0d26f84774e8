//! The fields by which a pod names other objects. The kinds of those objects read them too.

use kubeveil_controller::Link;
use serde_json::Value;

use super::{Fields, ReferenceTable, References, links};

pub(crate) const POD_REFERENCES: ReferenceTable = &[
    ("spec", POD_SPEC),
    ("spec.initContainers[]", CONTAINER),
    ("spec.containers[]", CONTAINER),
    ("spec.ephemeralContainers[]", CONTAINER),
    ("spec.volumes[]", VOLUME),
];

const POD_SPEC: Fields = &[
    ("serviceAccountName", "serviceaccounts"),
    ("serviceAccount", "serviceaccounts"),
    ("imagePullSecrets[].name", "secrets"),
    ("resourceClaims[].resourceClaimName", "resourceclaims"),
    (
        "resourceClaims[].resourceClaimTemplateName",
        "resourceclaimtemplates",
    ),
    ("schedulingGroup.podGroupName", "podgroups"),
];

const CONTAINER: Fields = &[
    ("env[].valueFrom.configMapKeyRef.name", "configmaps"),
    ("env[].valueFrom.secretKeyRef.name", "secrets"),
    ("envFrom[].configMapRef.name", "configmaps"),
    ("envFrom[].secretRef.name", "secrets"),
];

const VOLUME: Fields = &[
    ("configMap.name", "configmaps"),
    ("secret.secretName", "secrets"),
    ("persistentVolumeClaim.claimName", "persistentvolumeclaims"),
    ("projected.sources[].configMap.name", "configmaps"),
    ("projected.sources[].secret.name", "secrets"),
    ("csi.nodePublishSecretRef.name", "secrets"),
    ("azureFile.secretName", "secrets"),
    ("cephfs.secretRef.name", "secrets"),
    ("cinder.secretRef.name", "secrets"),
    ("flexVolume.secretRef.name", "secrets"),
    ("iscsi.secretRef.name", "secrets"),
    ("rbd.secretRef.name", "secrets"),
    ("scaleIO.secretRef.name", "secrets"),
    ("storageos.secretRef.name", "secrets"),
    ("glusterfs.endpoints", "endpoints"),
];

/// The links of a pod of either side.
pub(crate) fn pod_links() -> impl Fn(&Value) -> Vec<Link> + Send + Sync + 'static {
    let references = References::new(POD_REFERENCES);
    move |pod| links(&references, pod)
}
