//! The tenant's StorageClasses. None becomes the host's default.

use kubeveil_controller::{Json, Resource};
use serde_json::Value;

use super::{Behaviour, BuiltInKind, ManagedObjects};
use crate::{
    engine::{Copier, SyncError, SyncedKind, body_of, is_mirror},
    resources::{STORAGE_CLASSES, paths},
};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "storageclasses",
    is_on_by_default: false,
    manages: &[ManagedObjects::Copies(STORAGE_CLASSES)],
    tasks: |context| vec![Copier::task(context, |_| StorageClasses)],
    behaviour: Behaviour::PLAIN,
};

struct StorageClasses;

impl SyncedKind for StorageClasses {
    fn resource(&self) -> Resource {
        STORAGE_CLASSES
    }

    fn wants(&self, original: &Value) -> bool {
        !is_mirror(original)
    }

    fn translate(&self, original: &Value) -> Result<Value, SyncError> {
        match secret_parameter(original) {
            Some(key) => Err(SyncError::Invalid(format!(
                "the parameter {key} would name a Secret of the host's"
            ))),
            None => Ok(body_of(original)),
        }
    }

    fn must_replace(&self, _original: &Value, copy: &Value) -> bool {
        secret_parameter(copy).is_some()
    }

    fn decorate(&self, _original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        if let Some(Value::Object(annotations)) = copy.at_mut(paths::ANNOTATIONS) {
            annotations.retain(|key, _| !key.ends_with("kubernetes.io/is-default-class"));
        }
        Ok(())
    }
}

/// The first parameter that names a Secret, such as `csi.storage.k8s.io/provisioner-secret-name` or
/// `adminSecretNamespace`. Provisioners ignore the letter case.
fn secret_parameter(class: &Value) -> Option<&str> {
    class.entries("parameters").map(|(key, _)| key).find(|key| {
        let plain = key.to_ascii_lowercase().replace(['-', '_'], "");
        plain.ends_with("secretname") || plain.ends_with("secretnamespace")
    })
}
