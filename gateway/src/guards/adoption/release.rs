//! Gives an adopted namespace back to the host. Rights go first and restrictions last, and each
//! step decides by what is there, so a second run finishes what the first has left.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kubeveil_controller::{Json, Resource, Scope};
use serde_json::{Value, json};

use super::subjects::{remove_tenant, rename_accounts};
use crate::guards::egress::{NARROWED, Reach};
use crate::guards::guard::{FINALIZERS, GuardKind};
use crate::guards::network::STARTER_NAME;
use crate::guards::starter::PART_PREFIX;
use crate::host::resources::{CONFIG_MAPS, NAMESPACES, NETWORK_POLICIES, ROLE_BINDINGS, SECRETS};
use crate::host::{Client, HostError, Outcome, poll_until, record, writable_kinds};
use crate::model::api_groups::group_prefix;
use crate::model::host_names::{TenantNames, owner_of};
use crate::model::labels::{GUARD_LABEL, RELEASED_LABEL, TENANT_LABEL};
use crate::model::markers::{ASKED_LEVEL_LABEL, Markers, POD_SECURITY_LABEL};
use crate::model::tenant::{Adoption, AdoptionPhase, TenantName};

/// Without this annotation, the admission policies refuse to take the tenant's label off.
const RELEASING: &str = "kubeveil.dev/releasing";
const OWNERS: &str = "metadata.ownerReferences";

/// For a namespace that the tenant no longer sees. `all` are the tenant's adoptions.
pub(crate) async fn release(
    client: &Client,
    tenant: &TenantName,
    (name, uid): (&str, &str),
    all: &BTreeMap<String, Adoption>,
) -> Result<()> {
    let in_phase = |is_wanted: fn(&Adoption) -> bool| {
        Vec::from_iter(
            all.iter()
                .filter(|(_, one)| is_wanted(one))
                .map(|(name, _)| name.as_str()),
        )
    };
    // Namespaces that leave together keep the rights that they have in each other.
    let mut leaving = in_phase(|one| one.phase == AdoptionPhase::Leaving);
    leaving.push(name);
    let prefixed = TenantNames::of(tenant)?.host_namespace(name);
    rename_accounts(client, tenant, (name, &prefixed), &leaving).await?;

    let is_this_one = |live: &Value| {
        live.uid() == uid && ["", tenant.as_str()].contains(&live.label(TENANT_LABEL))
    };
    let Some(live) = client.api(&NAMESPACES).get(name).await?.filter(is_this_one) else {
        return Ok(());
    };
    remove_tenant(client, tenant, name, &in_phase(Adoption::is_held)).await?;
    remove_guards(client, name, &ROLE_BINDINGS).await?;
    orphan_dependents(client, tenant, name).await?;
    for (resource, object) in own_objects(client, tenant, name).await? {
        remove(client, &resource, &object).await?;
    }
    // The copies of the host's Secrets and ConfigMaps have the guards' label too.
    for resource in [SECRETS, CONFIG_MAPS]
        .into_iter()
        .chain(GuardKind::ALL.map(GuardKind::resource))
    {
        remove_guards(client, name, &resource).await?;
    }
    restore_policies(client, tenant, name).await?;
    unmark(client, &live).await.unless(404)?;
    Ok(())
}

/// The objects of the tenant's own kinds in a namespace, with nothing but their metadata.
pub(crate) async fn own_objects(
    client: &Client,
    tenant: &TenantName,
    namespace: &str,
) -> Result<Vec<(Resource, Value)>, HostError> {
    let mut found = Vec::new();
    for definition in client.definitions(Some(tenant)).await? {
        if let Some(resource) = definition.resource().filter(|_| definition.is_namespaced) {
            let api = client.api(&resource).within(namespace).metadata_only();
            let listed = api.list().await.unless(404)?.unwrap_or_default();
            found.extend(listed.into_iter().map(|object| (resource.clone(), object)));
        }
    }
    Ok(found)
}

/// The garbage collector would delete them with their owners: at once, or with the tenant. It could
/// not orphan them itself, since an owner with no namespace stays.
async fn orphan_dependents(client: &Client, tenant: &TenantName, namespace: &str) -> Result<()> {
    let is_tenants = |owner: &Value| {
        let name = owner.text("name");
        let is_cluster_scoped = owner.text("apiVersion").contains(".k8s.io/");
        owner.text("apiVersion").starts_with(&group_prefix(tenant))
            || (is_cluster_scoped
                && (name.contains(&group_prefix(tenant))
                    || owner_of(name).as_ref() == Some(tenant)))
            || (owner["kind"] == "Namespace" && name != namespace)
    };
    let rules = record::rules(client)
        .await?
        .context("the gateway's record is gone; run `kubeveil init`")?;
    for kind in writable_kinds(client, &rules).await? {
        let api = client.discovered(kind).within(namespace).metadata_only();
        poll_until(format!("orphan the objects in {namespace}"), || async {
            let mut dependents = Vec::new();
            let keep = |object: Value| {
                if object.items(OWNERS).iter().any(is_tenants) {
                    dependents.push(object);
                }
            };
            api.for_each(Scope::default(), keep).await?;
            let mut is_settled = true;
            for mut object in dependents {
                object.retain(OWNERS, |owner| !is_tenants(owner));
                let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "ownerReferences": object.at(OWNERS)}});
                is_settled &= api.merge(object.name(), &patch).await.unless_raced()?.is_some();
            }
            Ok(is_settled)
        })
        .await?;
    }
    Ok(())
}

async fn remove_guards(
    client: &Client,
    namespace: &str,
    resource: &Resource,
) -> Result<(), HostError> {
    let api = client.api(resource).within(namespace).metadata_only();
    for guard in api.select(Scope::labelled(GUARD_LABEL)).await? {
        remove(client, resource, &guard).await?;
    }
    Ok(())
}

/// Deletes an object past its finalizers, since nothing that would take them off is left.
async fn remove(client: &Client, resource: &Resource, object: &Value) -> Result<(), HostError> {
    let api = client.api(resource).within(object.namespace());
    api.delete(object.name()).await?;
    if object.has(FINALIZERS) {
        api.merge(object.name(), &json!({"metadata": {"finalizers": null}}))
            .await
            .unless(404)?;
    }
    Ok(())
}

/// Removes the starting allowance, and gives the other policies their address ranges as written.
async fn restore_policies(
    client: &Client,
    tenant: &TenantName,
    namespace: &str,
) -> Result<(), HostError> {
    let api = client.api(&NETWORK_POLICIES).within(namespace);
    for policy in api.list().await? {
        if policy.name() == STARTER_NAME || policy.name().starts_with(PART_PREFIX) {
            remove(client, &NETWORK_POLICIES, &policy).await?;
        } else if !policy.annotation(NARROWED).is_empty() {
            api.amend(policy.name(), |policy| {
                Reach::unlimited(tenant).narrow(policy)
            })
            .await?;
        }
    }
    Ok(())
}

/// The Pod Security level stays. The tenant may have left a workload whose pods only that refuses.
async fn unmark(client: &Client, namespace: &Value) -> Result<(), HostError> {
    let api = client.api(&NAMESPACES);
    let unlock = json!({"metadata": {"uid": namespace.uid(), "annotations": {RELEASING: ""}}});
    api.merge(namespace.name(), &unlock).await?;

    let mut patch = Markers::default().patch(&Markers::found_on(namespace));
    if let Some(labels) = patch["metadata"]["labels"].as_object_mut() {
        labels.remove(POD_SECURITY_LABEL);
    }
    patch["metadata"]["labels"][ASKED_LEVEL_LABEL] = Value::Null;
    patch["metadata"]["labels"][RELEASED_LABEL] = "true".into();
    patch["metadata"]["annotations"][RELEASING] = Value::Null;
    api.merge(namespace.name(), &patch).await.map(drop)
}
