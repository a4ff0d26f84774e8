//! The classes that tenants' objects name: the host's, and a tenant's own IngressClasses and
//! PriorityClasses.

mod ingress;
mod own;
mod priority;

use self::own::Own;
use super::contract::{Kind, Serving};

pub(super) const KINDS: &[Kind] = &[
    Kind::new(
        "networking.k8s.io",
        "ingressclasses",
        Serving::Stored(&Own(ingress::Ingress)),
    ),
    Kind::new("node.k8s.io", "runtimeclasses", Serving::READ_ALL),
    Kind::new(
        "scheduling.k8s.io",
        "priorityclasses",
        Serving::Stored(&Own(priority::Priority)),
    ),
    Kind::new("storage.k8s.io", "storageclasses", Serving::READ_ALL),
];
