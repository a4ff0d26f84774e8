//! PersistentVolumes: a tenant's own go to the host.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Queue, Resource};
use serde_json::{Value, json};

use super::{
    Behaviour, BuiltInKind, ManagedObjects,
    claims::drop_controller_annotations,
    common::{StorageNames, report_storage_changes},
};
use crate::{
    context::Context,
    engine::{Copier, SyncError, SyncedKind, Task, body_of, is_mirror, replace_body},
    names::markers,
    resources::{CLAIMS, STORAGE_CLASSES, VOLUMES, paths},
};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "persistentvolumes",
    is_on_by_default: false,
    manages: &[ManagedObjects::Copies(VOLUMES)],
    tasks,
    behaviour: Behaviour {
        depends_on: || vec![CLAIMS, STORAGE_CLASSES, VOLUMES],
        is_kept_when_off: true,
        ..Behaviour::PLAIN
    },
};

const CLAIM_REF: &str = "spec.claimRef";

fn tasks(context: &Arc<Context>) -> Vec<Task> {
    report_storage_changes(context, &VOLUMES);
    vec![Copier::task(context, |queue| Volumes::new(context, queue))]
}

struct Volumes {
    storage: StorageNames,
    host_claims: Option<Arc<Cache>>,
}

impl Volumes {
    fn new(context: &Context, queue: &Queue) -> Self {
        let storage = StorageNames::new(context);
        storage.follow(&context.originals(&VOLUMES), queue);
        Self {
            storage,
            host_claims: context
                .has_copies_of(&CLAIMS)
                .then(|| context.optional_copies(&CLAIMS)),
        }
    }

    /// Maps a reference that has a namespace and a name.
    fn reference_to_host(&self, reference: &mut Value) {
        let names = &self.storage.names;
        let name = names.namespaced(reference.text("namespace"), reference.text("name"));
        *reference = json!({"namespace": names.host_namespace, "name": name});
    }
}

impl SyncedKind for Volumes {
    fn resource(&self) -> Resource {
        VOLUMES
    }

    fn wants(&self, original: &Value) -> bool {
        !is_mirror(original)
    }

    fn translate(&self, original: &Value) -> Result<Value, SyncError> {
        let mut copy = body_of(original);
        self.storage.class_to_host(&mut copy);
        if let Some(claim) = copy.at_mut(CLAIM_REF) {
            self.reference_to_host(claim);
        }

        // Each type of volume source has its own `secretRef`, `nodeStageSecretRef` and the like.
        let sources = copy["spec"]
            .as_object_mut()
            .into_iter()
            .flat_map(|spec| spec.values_mut());
        let fields = sources.filter_map(Value::as_object_mut).flatten();

        for (key, value) in fields {
            if key.ends_with("ecretRef") {
                self.reference_to_host(value);
            }
        }
        Ok(copy)
    }

    fn decorate(&self, _original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        drop_controller_annotations(copy);
        Ok(())
    }

    /// The host's binder owns the claim reference, once it has put a UID there.
    fn merge(&self, original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        let bound = copy.remove(CLAIM_REF).filter(|claim| claim.has("uid"));
        replace_body(copy, self.translate(original)?);
        if bound.is_some() {
            copy.set(CLAIM_REF, bound);
        }
        Ok(())
    }

    fn copy_back(&self, copy: &Value, original: &mut Value) {
        let bound = claim_of(copy);
        if let Some(claim) = self
            .host_claims
            .as_ref()
            .and_then(|claims| claims.get(&bound))
        {
            original.set(CLAIM_REF, virtual_claim(&claim));
        }
        for field in [paths::PHASE, "status.reason"] {
            original.set(field, copy.at(field).clone());
        }
    }

    /// The host deletes a released volume whose policy says so, and it must not come back.
    fn is_irreplaceable(&self, original: &Value) -> bool {
        !matches!(original.text(paths::PHASE), "" | "Pending" | "Available")
    }

    /// A volume that reads as bound keeps its protecting finalizer.
    fn finalize(&self, original: &mut Value) {
        if original.text(paths::PHASE) == "Bound" {
            original.set(paths::PHASE, "Released");
        }
    }
}

/// A reference to the original of a host claim.
pub(super) fn virtual_claim(copy: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "namespace": copy.annotation(markers::OBJECT_NAMESPACE),
        "name": copy.annotation(markers::OBJECT_NAME),
        "uid": copy.annotation(markers::OBJECT_UID),
    })
}

/// The claim that a volume of either side is bound to, or was.
pub(crate) fn claim_of(volume: &Value) -> Key {
    let reference = volume.at(CLAIM_REF);
    Key::new(reference.text("namespace"), reference.text("name"))
}
