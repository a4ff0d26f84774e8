//! CustomResourceDefinitions. Tenants read those of the resources that the host shares.

use kubeveil_view::Share;

use super::contract::{Context, Kind, Serving};

pub(super) const KINDS: &[Kind] = &[Kind::new(
    "apiextensions.k8s.io",
    "customresourcedefinitions",
    Serving::Filtered(shared),
)];

fn shared(context: &Context) -> Option<Share> {
    let names = context.schema.shared_definitions().clone();
    Some(Share::new(move |name| {
        names.iter().any(|shared| shared == name)
    }))
}
