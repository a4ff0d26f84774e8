//! PersistentVolumeClaims. The host binds them, and the binding comes back.

use std::sync::Arc;

use kubeveil_controller::{Api, Json, Key, Link, Queue, Resource};
use kubeveil_program::guards::{Breach, Exemption, storage_class};
use serde_json::Value;

use super::{
    Behaviour, BuiltInKind, ManagedObjects, Reviewed,
    common::{MountCheck, ReferenceTable, References, StorageNames, TYPED, report_storage_changes},
};
use crate::{
    Names,
    context::Context,
    engine::{Copier, SyncError, SyncedKind, TargetKind, Task, Treatment, body_of},
    names::markers,
    resources::{CLAIMS, PODS, STORAGE_CLASSES, VOLUMES, paths},
};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "persistentvolumeclaims",
    is_on_by_default: true,
    manages: &[ManagedObjects::Copies(CLAIMS)],
    tasks,
    behaviour: Behaviour {
        depends_on: || vec![PODS, CLAIMS, STORAGE_CLASSES, VOLUMES],
        reads_allow: true,
        is_kept_when_off: true,
        reviewed: &[Reviewed::creates(
            "",
            "persistentvolumeclaims",
            "PersistentVolumeClaim",
        )],
        events: Some(REFERENCES),
        ..Behaviour::PLAIN
    },
};

const REFERENCES: ReferenceTable = &[(
    "spec",
    &[("dataSource.name", TYPED), ("dataSourceRef.name", TYPED)],
)];

/// What each side's own volume controllers write.
const CONTROLLER_ANNOTATIONS: [&str; 3] = [
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
];

pub(crate) const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

fn tasks(context: &Arc<Context>) -> Vec<Task> {
    report_storage_changes(context, &CLAIMS);
    vec![Copier::task(context, |queue| Claims::new(context, queue))]
}

struct Claims {
    names: Names,
    storage: StorageNames,
    references: References,
    mount_check: MountCheck,
    host: Api,
    may_bind_any: bool,
}

impl Claims {
    fn new(context: &Context, queue: &Queue) -> Self {
        let storage = StorageNames::new(context);
        storage.follow(&context.originals(&CLAIMS), queue);
        Self {
            names: context.names.clone(),
            storage,
            references: References::new(REFERENCES),
            mount_check: MountCheck::new(context, KIND.name),
            host: context.host.api(&CLAIMS),
            may_bind_any: context.allow().exempts(Exemption::VolumeSelection),
        }
    }

    /// Whether the host would give a copy of this class any static volume that fits, and provision
    /// none.
    fn must_be_confined(&self, original: &Value, copy: &Value) -> bool {
        let is_static =
            original.has(paths::SELECTOR) || storage_class(copy).is_none_or(str::is_empty);
        is_static && !self.may_bind_any
    }

    /// Whether it selects only the volumes that are this cluster's own, or are offered to it.
    fn is_confined(&self, claim: &Value) -> bool {
        claim.at("spec.selector.matchLabels")[markers::MANAGED_BY] == self.names.signature()
    }
}

impl SyncedKind for Claims {
    fn resource(&self) -> Resource {
        CLAIMS
    }

    fn target_kinds(&self) -> Vec<TargetKind> {
        vec![TargetKind::BuiltIn(CLAIMS)]
    }

    /// A data source matters only until the claim is bound.
    fn targets(&self, claim: &Value) -> Vec<Link> {
        let mut links = Vec::new();
        for path in ["spec.dataSource", "spec.dataSourceRef"] {
            let source = claim.at(path);
            if source.text("kind") == CLAIMS.kind && !is_bound(claim) {
                let key = Key::new(claim.namespace(), source.text("name"));
                links.push(Link::new(KIND.name, key));
            }
        }
        links
    }

    async fn confirm(&self, original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        self.storage.confirm(original).await?;
        self.mount_check.confirm(copy).await?;
        // The tenant's own volume may have gone since the claim was judged, and left the name
        // unmapped.
        if copy.has(paths::VOLUME_NAME)
            && copy.at(paths::VOLUME_NAME) == original.at(paths::VOLUME_NAME)
            && !self.may_bind_any
        {
            return Err(SyncError::StaleCache);
        }

        // A provisioner refuses a claim with a selector, so it matters whether the host has a
        // default class. A dry run shows that.
        if storage_class(copy).is_none() && !self.may_bind_any {
            match self.host.create_dry(copy).await {
                // The real call will fail too, and say whose name it is.
                Err(error) if error.code() == Some(409) => {}
                admitted => copy.set(
                    paths::STORAGE_CLASS_NAME,
                    admitted?.remove(paths::STORAGE_CLASS_NAME),
                ),
            }
        }

        if self.must_be_confined(original, copy) {
            copy["spec"]["selector"]["matchLabels"][markers::MANAGED_BY] =
                self.names.signature().into();
        }
        Ok(())
    }

    /// The class or the volume came after the claim, or what it may bind has changed.
    fn must_replace(&self, original: &Value, copy: &Value) -> bool {
        let is_misconfined = !copy.has(paths::VOLUME_NAME)
            && self.is_confined(copy)
                != (self.must_be_confined(original, copy) || self.is_confined(original));
        !is_bound(original)
            && !is_bound(copy)
            && (is_misconfined || self.storage.is_unmapped(original, copy))
    }

    fn treatment(&self, original: &Value, breach: &Breach) -> Treatment {
        match breach {
            Breach::VolumeName(name) if self.storage.is_own_volume(name) => Treatment::Harmless,
            Breach::VolumeName(_) => Treatment::Refused,
            _ if is_bound(original) => Treatment::Harmless,
            _ => Treatment::LeftOut,
        }
    }

    /// The host's binder wrote the name.
    fn was_set_by_host(&self, copy: &Value, breach: &Breach) -> bool {
        matches!(breach, Breach::VolumeName(_)) && !copy.annotation(BOUND_BY_CONTROLLER).is_empty()
    }

    fn translate(&self, original: &Value) -> Result<Value, SyncError> {
        let key = Key::of(original);
        self.mount_check.check(&CLAIMS, &key)?;
        let mut copy = body_of(original);
        // On the host, claim and source share a namespace, and no ReferenceGrant would be asked
        // for.
        if copy
            .remove("spec.dataSourceRef.namespace")
            .is_some_and(|namespace| namespace != *key.namespace)
        {
            return Err(SyncError::Invalid(
                "a data source in another namespace is not supported".into(),
            ));
        }

        self.references.rename(&mut copy, |_, name| {
            self.names.namespaced(&key.namespace, name)
        });
        self.storage.class_to_host(&mut copy);
        self.storage.volume_to_host(&mut copy);
        Ok(copy)
    }

    fn decorate(&self, _original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        drop_controller_annotations(copy);
        Ok(())
    }

    fn merge(&self, original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        for path in ["spec.resources", paths::VOLUME_ATTRIBUTES_CLASS_NAME] {
            copy.set(path, original.at(path).clone());
        }
        // The class and the volume may each be set once, after creation.
        let mut late = body_of(original);
        self.storage.class_to_host(&mut late);
        self.storage.volume_to_host(&mut late);
        if late.at(paths::VOLUME_NAME) == original.at(paths::VOLUME_NAME) && !self.may_bind_any {
            late.remove(paths::VOLUME_NAME);
        }

        for path in [paths::STORAGE_CLASS_NAME, paths::VOLUME_NAME] {
            if !copy.has(path) {
                copy.set(path, late.remove(path));
            }
        }
        Ok(())
    }

    fn copy_back(&self, copy: &Value, original: &mut Value) {
        if !original.has(paths::STORAGE_CLASS_NAME) {
            original.set(
                paths::STORAGE_CLASS_NAME,
                copy.at(paths::STORAGE_CLASS_NAME).clone(),
            );
        }
        if !original.has(paths::VOLUME_NAME) && copy.has(paths::VOLUME_NAME) {
            original.set(
                paths::VOLUME_NAME,
                self.storage
                    .volume_to_virtual(copy.text(paths::VOLUME_NAME)),
            );
        }
        original["status"] = copy["status"].clone();
    }

    fn holds_data(&self) -> bool {
        true
    }

    /// A new claim would get a new, empty volume, and nobody would notice.
    fn is_irreplaceable(&self, original: &Value) -> bool {
        matches!(original.text(paths::PHASE), "Bound" | "Lost")
    }
}

/// The binder writes its annotation before the status.
fn is_bound(claim: &Value) -> bool {
    matches!(claim.text(paths::PHASE), "Bound" | "Lost")
        || !claim
            .annotation("pv.kubernetes.io/bind-completed")
            .is_empty()
}

pub(crate) fn drop_controller_annotations(copy: &mut Value) {
    if let Some(Value::Object(annotations)) = copy.at_mut(paths::ANNOTATIONS) {
        annotations.retain(|key, _| {
            !CONTROLLER_ANNOTATIONS
                .iter()
                .any(|prefix| key.starts_with(prefix))
        });
    }
}
