//! The host's classes, which tenants' objects name.

use super::contract::{Kind, Serving};

pub(super) const KINDS: &[Kind] = &[
    Kind::new("networking.k8s.io", "ingressclasses", Serving::READ_ALL),
    Kind::new("node.k8s.io", "runtimeclasses", Serving::READ_ALL),
    Kind::new("scheduling.k8s.io", "priorityclasses", Serving::READ_ALL),
    Kind::new("storage.k8s.io", "storageclasses", Serving::READ_ALL),
];
