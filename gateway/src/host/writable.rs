//! The host's kinds of which tenants can make objects in their namespaces.

use std::collections::BTreeSet;

use anyhow::Result;
use kube::api::ApiResource;
use kube::discovery::{Scope, verbs};

use super::client::Client;
use crate::model::host_rules::HostRules;

/// Those that the host serves and can list. Tenants' own kinds are not among them.
pub(crate) async fn writable_kinds(client: &Client, rules: &HostRules) -> Result<Vec<ApiResource>> {
    let writable = rules.namespaced()?.writable();
    // What only some tenants can write has the tenant's name in front.
    let writable = BTreeSet::from_iter(writable.iter().filter_map(|name| name.rsplit(':').next()));
    let groups = BTreeSet::from_iter(writable.iter().filter_map(|name| name.split('/').next()));

    let mut kinds = Vec::new();
    // events.k8s.io serves the core group's Events, which would be there twice.
    for name in groups.into_iter().filter(|name| *name != "events.k8s.io") {
        let Some(group) = client.discover_group(name).await? else {
            continue;
        };
        for (resource, capabilities) in group.resources_by_stability() {
            let is_writable = [&*resource.plural, "*"]
                .iter()
                .any(|plural| writable.contains(&*format!("{name}/{plural}")));
            if is_writable
                && capabilities.supports_operation(verbs::LIST)
                && capabilities.scope == Scope::Namespaced
            {
                kinds.push(resource);
            }
        }
    }
    Ok(kinds)
}
