//! The host's StorageClasses, shown in the virtual cluster.

use super::{Behaviour, BuiltInKind, ManagedObjects, common::mirror_classes};
use crate::{resources::STORAGE_CLASSES, switches::Switches};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "hoststorageclasses",
    is_on_by_default: false,
    manages: &[ManagedObjects::Mirrors(STORAGE_CLASSES)],
    tasks: |context| vec![mirror_classes(context, &STORAGE_CLASSES)],
    behaviour: Behaviour {
        conflict,
        ..Behaviour::PLAIN
    },
};

fn conflict(on: &Switches) -> Option<&'static str> {
    let has_both = on.has(KIND.name) && on.syncs(&STORAGE_CLASSES);
    has_both.then_some("storageclasses and hoststorageclasses exclude each other")
}
