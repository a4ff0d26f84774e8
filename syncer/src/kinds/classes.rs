//! Cluster-scoped classes. A tenant's class never becomes the host's default.

use std::sync::Arc;

use kubeveil_controller::{Json, Key, Resource};
use serde_json::Value;

use crate::{
    context::Context,
    engine::{Fault, Kind, Mirror, Task, body_of, is_mirror},
    resources::{PRIORITY_CLASSES, STORAGE_CLASSES},
};

const HIGHEST_PRIORITY: i64 = 1_000_000_000;

/// Whether every cluster has this PriorityClass, for its own components.
pub(super) fn is_system_priority(name: &str) -> bool {
    name.starts_with("system-")
}

pub(super) struct PriorityClasses;

impl Kind for PriorityClasses {
    fn resource(&self) -> Resource {
        PRIORITY_CLASSES
    }

    fn wants(&self, original: &Value) -> bool {
        !is_system_priority(original.text("metadata.name"))
    }

    fn translate(&self, original: &Value) -> Result<Value, Fault> {
        let mut copy = body_of(original);
        copy.remove("globalDefault");
        copy.set(
            "value",
            original["value"]
                .as_i64()
                .unwrap_or(0)
                .min(HIGHEST_PRIORITY),
        );
        Ok(copy)
    }
}

pub(super) struct StorageClasses;

impl Kind for StorageClasses {
    fn resource(&self) -> Resource {
        STORAGE_CLASSES
    }

    fn wants(&self, original: &Value) -> bool {
        !is_mirror(original)
    }

    fn translate(&self, original: &Value) -> Result<Value, Fault> {
        match secret_parameter(original) {
            Some(key) => Err(Fault::Unfit(format!(
                "the parameter {key} would name a Secret of the host's"
            ))),
            None => Ok(body_of(original)),
        }
    }

    fn must_replace(&self, _original: &Value, copy: &Value) -> bool {
        secret_parameter(copy).is_some()
    }

    fn decorate(&self, _original: &Value, copy: &mut Value) -> Result<(), Fault> {
        if let Some(Value::Object(annotations)) = copy.at_mut("metadata.annotations") {
            annotations.retain(|key, _| !key.ends_with("kubernetes.io/is-default-class"));
        }
        Ok(())
    }
}

/// As `csi.storage.k8s.io/provisioner-secret-name` or `adminSecretNamespace`. Provisioners ignore
/// the case.
fn secret_parameter(class: &Value) -> Option<&str> {
    class.entries("parameters").map(|(key, _)| key).find(|key| {
        let plain = key.to_ascii_lowercase().replace(['-', '_'], "");
        plain.ends_with("secretname") || plain.ends_with("secretnamespace")
    })
}

/// Shows the host's classes in the virtual cluster, and undoes any change to them there.
pub(super) fn mirror(context: &Arc<Context>, resource: &Resource) -> Task {
    let classes = context.host.cache(resource, context.host_scope(resource));
    Mirror::start(context, resource, |queue| {
        let queue = queue.clone();
        classes.on_change(move |change| queue.add(change.key.clone()));
        move |key: &Key| classes.get(key)
    })
}
