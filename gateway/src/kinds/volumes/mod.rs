//! The volumes of a tenant's claims, and what the host says of its storage in general.

use futures_util::future::BoxFuture;
use kubeveil_controller::Json;
use kubeveil_proxy::Status;
use kubeveil_view::{Form, Share};
use serde_json::Value;

use super::contract::{Context, Kind, Serving};
use super::redaction::{METADATA, keep_only, object_of};

pub(super) const KINDS: &[Kind] = &[
    Kind::new("", "persistentvolumes", Serving::Filtered(volumes)),
    Kind::new("storage.k8s.io", "csidrivers", Serving::READ_ALL),
    Kind::new(
        "storage.k8s.io",
        "volumeattributesclasses",
        Serving::READ_ALL,
    ),
];

/// A volume's source names the host's servers, paths and Secrets, so little of it shows.
const SHOWN: &[&str] = &[
    "spec.accessModes",
    "spec.capacity",
    "spec.claimRef",
    "spec.csi.driver",
    "spec.csi.fsType",
    "spec.csi.readOnly",
    "spec.csi.volumeHandle",
    "spec.nodeAffinity",
    "spec.persistentVolumeReclaimPolicy",
    "spec.storageClassName",
    "spec.volumeAttributesClassName",
    "spec.volumeMode",
    "status.lastPhaseTransitionTime",
    "status.phase",
];

const CLAIM_NAMESPACE: &str = "spec.claimRef.namespace";
const HANDLE: &str = "spec.csi.volumeHandle";
/// The column that has `NAMESPACE/CLAIM`.
const CLAIM_CELL: usize = 5;

fn volumes(context: &Context) -> BoxFuture<'_, Result<Option<Share>, Status>> {
    Box::pin(async move {
        let tenant = &context.tenant.name;
        let share = context.directory.volumes().share(tenant).await?;
        let prefix = tenant.namespace_prefix();
        Ok(Some(
            share.converted_by(move |item, form| show(&prefix, item, form)),
        ))
    })
}

/// False for a state in which the volume is not this tenant's, as a resumed watch may replay one.
fn show(prefix: &str, item: &mut Value, form: Form) -> bool {
    let take_prefix = |name: Option<&mut Value>| {
        name.and_then(|name| {
            *name = name.as_str()?.strip_prefix(prefix)?.into();
            Some(())
        })
        .is_some()
    };
    if form == Form::Row && !take_prefix(item.items_mut("cells").get_mut(CLAIM_CELL)) {
        return false;
    }
    let volume = object_of(item, form);
    if volume.has("spec") && !take_prefix(volume.at_mut(CLAIM_NAMESPACE)) {
        return false;
    }
    keep_only(volume, &[METADATA, SHOWN]);

    // Provisioners build these from the claim's namespace.
    let unprefix =
        |text: &mut Value| *text = text.as_str().unwrap_or_default().replace(prefix, "").into();
    if let Some(handle) = volume.at_mut(HANDLE) {
        unprefix(handle);
    }
    if let Some(Value::Object(labels)) = volume.at_mut("metadata.labels") {
        labels.values_mut().for_each(unprefix);
    }
    true
}
