//! The tenant's PriorityClasses. None becomes the host's default, or outranks its components.

use kubeveil_controller::{Json, Resource};
use serde_json::Value;

use super::{Behaviour, BuiltInKind, ManagedObjects};
use crate::{
    engine::{Copier, SyncError, SyncedKind, body_of},
    resources::PRIORITY_CLASSES,
};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "priorityclasses",
    is_on_by_default: false,
    manages: &[ManagedObjects::Copies(PRIORITY_CLASSES)],
    tasks: |context| vec![Copier::task(context, |_| PriorityClasses)],
    behaviour: Behaviour::PLAIN,
};

/// Kubernetes reserves the values above this one for its system classes.
const HIGHEST_PRIORITY: i64 = 1_000_000_000;

struct PriorityClasses;

impl SyncedKind for PriorityClasses {
    fn resource(&self) -> Resource {
        PRIORITY_CLASSES
    }

    fn wants(&self, original: &Value) -> bool {
        !is_system_priority(original.name())
    }

    fn translate(&self, original: &Value) -> Result<Value, SyncError> {
        let mut copy = body_of(original);
        copy.remove("globalDefault");
        let value = original["value"].as_i64().unwrap_or(0);
        copy.set("value", value.min(HIGHEST_PRIORITY));
        Ok(copy)
    }
}

/// Whether every cluster has this PriorityClass, for its own components.
pub(super) fn is_system_priority(name: &str) -> bool {
    name.starts_with("system-")
}
