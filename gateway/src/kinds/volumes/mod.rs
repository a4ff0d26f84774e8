//! The volumes of a tenant's claims, and what the host says of its storage in general.

use futures_util::future::BoxFuture;
use kubeveil_controller::Json;
use kubeveil_proxy::Status;
use kubeveil_translate::NameMap;
use kubeveil_view::{Form, Share};
use serde_json::Value;

use super::contract::{Context, Kind, Serving};
use super::redaction::{METADATA, keep_only, object_of};
use crate::model::host_names::TenantNames;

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
        let names = context.tenant.names.clone();
        Ok(Some(
            share.converted_by(move |item, form| show(&names, item, form)),
        ))
    })
}

/// False for a state in which the volume is not this tenant's, as a resumed watch may replay one.
fn show(names: &TenantNames, item: &mut Value, form: Form) -> bool {
    let mut mapped = None;
    let mut map_namespace = |text: Option<&mut Value>| {
        let text = text?;
        let stored = text.as_str()?.to_owned();
        let (on_host, claim) = stored.split_at(stored.find('/').unwrap_or(stored.len()));
        let namespace = names.namespace_to_virtual(on_host)?;
        *text = [namespace, claim].concat().into();
        mapped = Some((on_host.to_owned(), namespace.to_owned()));
        Some(())
    };
    if form == Form::Row && map_namespace(item.items_mut("cells").get_mut(CLAIM_CELL)).is_none() {
        return false;
    }
    let volume = object_of(item, form);
    if volume.has("spec") && map_namespace(volume.at_mut(CLAIM_NAMESPACE)).is_none() {
        return false;
    }
    keep_only(volume, &[METADATA, SHOWN]);

    // Provisioners build these from the claim's namespace.
    let prefix = names.host_namespace("");
    let unprefix = |text: &mut Value| {
        let mut shown = text.as_str().unwrap_or_default().to_owned();
        if let Some((on_host, namespace)) = &mapped {
            shown = shown.replace(on_host, namespace);
        }
        *text = shown.replace(&prefix, "").into();
    };
    if let Some(handle) = volume.at_mut(HANDLE) {
        unprefix(handle);
    }
    if let Some(Value::Object(labels)) = volume.at_mut("metadata.labels") {
        labels.values_mut().for_each(unprefix);
    }
    true
}
