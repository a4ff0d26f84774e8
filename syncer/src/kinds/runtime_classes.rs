//! The host's RuntimeClasses, shown in the virtual cluster.

use super::{Behaviour, BuiltInKind, ManagedObjects, common::mirror_classes};
use crate::resources::RUNTIME_CLASSES;

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "runtimeclasses",
    is_on_by_default: false,
    manages: &[ManagedObjects::Mirrors(RUNTIME_CLASSES)],
    tasks: |context| vec![mirror_classes(context, &RUNTIME_CLASSES)],
    behaviour: Behaviour::PLAIN,
};
