//! Removes all tenants, and does for our finalizers what a gateway would, since there may be none.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use kubeveil_controller::{Json, Resource};
use kubeveil_program::Deletion;
use serde_json::{Value, json};

use super::inventory::{Inventory, is_a_tenants, namespaces_of};
use crate::cli::output;
use crate::guards::{adoption, remove_definitions};
use crate::host::resources::{NAMESPACES, NETWORK_POLICIES, PODS, ROLE_BINDINGS, TENANTS};
use crate::host::{Client, HostError, Outcome, objects};
use crate::model::api_groups::owner_of_definition;
use crate::model::labels::{GUARD_FINALIZER, TENANT_FINALIZER};
use crate::model::tenant::{Adoption, AdoptionPhase};

const ROUND_INTERVAL: Duration = Duration::from_secs(1);
const FINALIZERS: &str = "metadata.finalizers";
/// The guards that carry our finalizer, so that they outlast a namespace's pods.
const HELD_GUARDS: [Resource; 2] = [NETWORK_POLICIES, ROLE_BINDINGS];

pub(super) async fn remove(
    client: &Client,
    confirmed: &Inventory,
    timeout: Duration,
) -> Result<()> {
    let mut deletion = Deletion::default();
    for tenant in &confirmed.tenants {
        deletion.add(client.api_of(tenant).untyped(), tenant);
    }
    for object in confirmed.namespaces.iter().chain(&confirmed.definitions) {
        deletion.add_dependent(client.api_of(object).untyped(), object);
    }

    // Before anything is deleted, since the tenants' objects may own those in adopted namespaces.
    release_adopted(client, confirmed).await?;
    let uids: HashSet<_> = confirmed.all().map(Json::uid).collect();
    tokio::select! {
        gone = deletion.run(timeout, output::progress) => Ok(gone?),
        refusal = keep_finalizing(client, &uids) => Err(refusal),
    }
}

/// A running gateway does the same once the records say so, and neither disturbs the other.
async fn release_adopted(client: &Client, confirmed: &Inventory) -> Result<()> {
    for namespace in &confirmed.adopted {
        let Some(owner) = objects::owner_of(namespace) else {
            continue;
        };
        if let Some(tenant) = client.tenants().get(owner.as_str()).await? {
            let leaving = Adoption::new(namespace.uid(), AdoptionPhase::Leaving);
            let is_recorded =
                adoption::record(client, &tenant, namespace.name(), Some(leaving)).await?;
            ensure!(is_recorded, "the tenant {owner} has changed meanwhile");
        }
    }
    if !confirmed.adopted.is_empty() {
        tokio::time::sleep(adoption::REPLICA_LAG).await;
    }
    for namespace in &confirmed.adopted {
        let Some(owner) = objects::owner_of(namespace) else {
            continue;
        };
        let leaving = confirmed.adopted.iter().map(|one| {
            (
                one.name().into(),
                Adoption::new(one.uid(), AdoptionPhase::Leaving),
            )
        });
        adoption::release(
            client,
            &owner,
            (namespace.name(), namespace.uid()),
            &leaving.collect(),
        )
        .await?;
    }
    Ok(())
}

/// Makes one round after another. Returns only if the host denies the caller, which no retry mends.
async fn keep_finalizing(client: &Client, confirmed: &HashSet<&str>) -> anyhow::Error {
    loop {
        if let Err(error) = round(client, confirmed).await {
            let cause = error.downcast_ref::<HostError>();
            if cause.is_some_and(|cause| cause.is(401) || cause.is(403)) {
                return error;
            }
            tracing::warn!("{error:#}; trying again");
        }
        tokio::time::sleep(ROUND_INTERVAL).await;
    }
}

/// Takes each confirmed tenant one step further. That includes the namespaces that it has made
/// since.
async fn round(client: &Client, confirmed: &HashSet<&str>) -> Result<()> {
    let is_confirmed = |object: &Value| confirmed.contains(object.uid());
    let is_going = |tenant: &Value| is_confirmed(tenant) && tenant.is_terminating();
    let tenants = objects::list(client, &TENANTS, "").await?;

    let mut occupied = HashSet::new();
    // First, because with no gateway to convert their objects, the host deletes no namespace.
    let definitions = client.definitions(None).await?;
    let owners: HashSet<_> = definitions
        .iter()
        .filter_map(|one| owner_of_definition(&one.host_name))
        .collect();
    for owner in owners {
        if tenants
            .iter()
            .find(|tenant| tenant.name() == owner.as_str())
            .is_none_or(is_going)
        {
            remove_definitions(client, &owner).await?;
        }
        occupied.insert(owner);
    }

    for namespace in namespaces_of(client, &tenants).await? {
        let Some(owner) = objects::owner_of(&namespace) else {
            continue;
        };
        // While its tenant stands, a gateway would make a deleted `default` again.
        let tenant = tenants
            .iter()
            .find(|tenant| tenant.name() == owner.as_str());
        if tenant.map_or_else(|| is_confirmed(&namespace), is_going) {
            dismantle(client, &namespace).await?;
        }
        occupied.insert(owner);
    }

    for tenant in tenants.iter().filter(|tenant| is_going(tenant)) {
        if !occupied.contains(tenant.name()) {
            release(client, tenant.clone(), TENANT_FINALIZER).await?;
        }
    }
    Ok(())
}

async fn dismantle(client: &Client, namespace: &Value) -> Result<()> {
    let name = namespace.name();
    if objects::is_adopted(namespace) && !namespace.is_terminating() {
        bail!("the namespace {name} was adopted meanwhile");
    }
    if !namespace.is_terminating() {
        let this_one = json!({"uid": namespace.uid()});
        client
            .api(&NAMESPACES)
            .delete_if(name, this_one)
            .await
            .unless_raced()?;
        return Ok(());
    }

    // The last pods must stay confined, and a deleted namespace takes no new ones.
    if objects::list(client, &PODS, name).await?.is_empty() {
        for resource in &HELD_GUARDS {
            for guard in objects::list(client, resource, name).await? {
                release(client, guard, GUARD_FINALIZER).await?;
            }
        }
    }
    Ok(())
}

/// Removes every finalizer from tenants' own cluster-scoped objects. The controllers that would
/// have removed them have gone with the tenants.
pub(super) async fn release_roles(client: &Client, objects: &[Value]) -> Result<()> {
    for object in objects.iter().filter(|object| is_a_tenants(object)) {
        let mut released = object.clone();
        if released.remove(FINALIZERS).is_some() {
            client
                .api_of(object)
                .replace(&released)
                .await
                .unless_raced()?;
        }
    }
    Ok(())
}

/// Removes one of our finalizers, and never another's.
async fn release(client: &Client, mut object: Value, finalizer: &str) -> Result<()> {
    if !object
        .items(FINALIZERS)
        .iter()
        .any(|held| held == finalizer)
    {
        return Ok(());
    }

    object.retain(FINALIZERS, |held| held != finalizer);
    // A gateway may be at the same work. The next round sees how far it has come.
    client
        .api_of(&object)
        .replace(&object)
        .await
        .unless_raced()?;
    Ok(())
}
