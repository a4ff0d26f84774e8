//! Namespaces that keep their names: what stands in the way of adopting one, and how one is given
//! back. This needs no directory, since the commands use it too.

mod obstacles;
mod release;
mod subjects;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kube::ResourceExt;
use serde_json::{Value, json};

pub(crate) use self::obstacles::obstacles;
pub(crate) use self::release::{own_objects, release};
pub(crate) use self::subjects::rename_accounts;
use crate::host::{Client, HostError, Outcome, poll_until};
use crate::model::tenant::{Adoption, AdoptionPhase, Tenant};

/// How long the other replicas and the host's API servers get to see a write. They need milliseconds.
pub(crate) const REPLICA_LAG: Duration = Duration::from_secs(1);

/// Takes a namespace from the record that `tenant` has of it to `next`. False if someone else has
/// changed that record since.
pub(crate) async fn record(
    client: &Client,
    tenant: &Tenant,
    namespace: &str,
    next: Option<Adoption>,
) -> Result<bool, HostError> {
    let last = tenant.adoptions().get(namespace);
    let is_shown =
        |one: Option<&Adoption>| one.is_some_and(|one| one.phase == AdoptionPhase::Adopted);
    let mut status = json!({"adopted": {namespace: next}});
    if is_shown(last) != is_shown(next.as_ref()) {
        status["renaming"] = true.into();
    }
    change_status(client, tenant, |live| {
        (live.adoptions().get(namespace) == last).then(|| status.clone())
    })
    .await
}

/// Merges in the status that `change` makes of the Tenant as it is now, and says whether it has.
/// Each reservation of quota changes a Tenant, so a write that needs one version could starve.
pub(crate) async fn change_status(
    client: &Client,
    tenant: &Tenant,
    change: impl Fn(&Tenant) -> Option<Value>,
) -> Result<bool, HostError> {
    let name = tenant.name_any();
    let api = client.tenants();
    let is_written = AtomicBool::new(false);
    poll_until(
        format!("update the status of the tenant {name}"),
        || async {
            let live = api
                .get(&name)
                .await?
                .filter(|live| live.uid() == tenant.uid());
            let Some((status, live)) = live.as_ref().and_then(&change).zip(live.as_ref()) else {
                return Ok(true);
            };
            let patch =
                json!({"metadata": {"resourceVersion": live.resource_version()}, "status": status});
            let written = api.merge_status(&name, &patch).await.unless_raced()?;
            is_written.store(written.is_some(), Ordering::Relaxed);
            Ok(written.is_some())
        },
    )
    .await?;
    Ok(is_written.into_inner())
}
