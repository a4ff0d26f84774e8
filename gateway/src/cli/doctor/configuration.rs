//! Whether the gateway runs with what its operator has written.

use anyhow::Result;
use kube::discovery::Scope;

use super::{Verdict, some_of};
use crate::host::{Client, record};
use crate::model::config::{Sharing, WHOLE_GROUP};
use crate::model::host_rules::HostRules;

pub(super) async fn check(client: &Client) -> Result<Verdict> {
    if record::has_rejected_config(client).await? {
        return Ok(Verdict::failed(
            "the gateway has rejected its configuration file, and runs with the last good one",
            "correct the file before a replica restarts; the gateway's log names the cause",
        ));
    }
    let rules = record::rules(client).await?;
    let shared = rules.as_ref().map(HostRules::sharing).unwrap_or_default();
    let mut useless = Vec::new();
    for Sharing { group, plural, .. } in &shared {
        match scope(client, group, plural).await? {
            Some(Scope::Namespaced) => {}
            Some(Scope::Cluster) => useless.push(format!("{plural}.{group} is cluster-scoped")),
            None => useless.push(format!("the host does not serve {plural}.{group}")),
        }
    }

    if useless.is_empty() {
        let count = shared.len();
        return Ok(Verdict::ok(format!(
            "the file is in force, and shares {count} resources"
        )));
    }
    Ok(Verdict::warning(
        format!(
            "tenants cannot use all of sharedResources: {}",
            some_of(&useless)
        ),
        "name each by its plural and group, as `kubectl api-resources --namespaced` shows them",
    ))
}

/// The scope of a resource, or `None` if the host does not serve it.
async fn scope(client: &Client, group: &str, plural: &str) -> Result<Option<Scope>> {
    let Some(served) = client.discover_group(group).await? else {
        return Ok(None);
    };
    let mut resources = served.resources_by_stability().into_iter();
    let found = resources.find(|(resource, facts)| {
        resource.plural == plural || (plural == WHOLE_GROUP && facts.scope == Scope::Namespaced)
    });
    Ok(found.map(|(_, facts)| facts.scope))
}
