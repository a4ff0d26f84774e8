//! The host's IngressClasses, shown in the virtual cluster.

use super::{Behaviour, BuiltInKind, ManagedObjects, common::mirror_classes};
use crate::resources::INGRESS_CLASSES;

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "ingressclasses",
    is_on_by_default: false,
    manages: &[ManagedObjects::Mirrors(INGRESS_CLASSES)],
    tasks: |context| vec![mirror_classes(context, &INGRESS_CLASSES)],
    behaviour: Behaviour::PLAIN,
};
