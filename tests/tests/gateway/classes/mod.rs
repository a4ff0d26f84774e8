//! A tenant's own IngressClasses and PriorityClasses, and the objects that name them.

mod ingresses;
mod priorities;

use kubeveil_tests::{Tenant, Value};

/// What the host has stored for one of the tenant's own classes.
#[track_caller]
fn stored_class(tenant: &Tenant<'_>, collection: &str, name: &str) -> Value {
    tenant
        .host
        .get(&format!("{collection}/{}", tenant.host_group(name)))
        .ok()
}
