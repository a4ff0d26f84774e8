//! Applies the manifests to the host.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{
    ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, Patch, PatchParams, PostParams,
};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;
use tokio::time::sleep;

use super::manifests::{self, Rules};
use super::{HostError, call, poll_until, record};
use crate::tenant::Tenant;

const FIELD_MANAGER: &str = "kubeveil";
const REPAIR_INTERVAL: Duration = Duration::from_secs(60);

/// Installs or upgrades everything but the CA, and returns once it is in force.
pub(crate) async fn install(client: &Client, rules: &Rules) -> Result<()> {
    if let Some(superseded) = record::raise_revision(client).await? {
        return Err(superseded.into());
    }
    for object in manifests::fixed()? {
        apply(client, object).await?;
    }
    record::create(client).await?;
    apply_rules(client, rules).await?;
    poll_until("see the Tenant resource served", || serves_tenants(client)).await?;
    Ok(())
}

/// Fails, and says what to do, unless `init` has run.
pub(crate) async fn require_installed(client: &Client) -> Result<()> {
    if !serves_tenants(client).await? {
        bail!("kubeveil is not installed on this host; run `kubeveil init` first");
    }
    Ok(())
}

/// Records `rules`, and returns once the host enforces them. What a later release has installed is left alone.
pub(crate) async fn apply_rules(client: &Client, rules: &Rules) -> Result<()> {
    if let Some(superseded) = record::raise_revision(client).await? {
        tracing::warn!("leaving the admission policies and the recorded rules as they are: {superseded}");
        return Ok(());
    }
    record::set_rules(client, rules).await?;
    enforce(client, rules).await
}

async fn enforce(client: &Client, rules: &Rules) -> Result<()> {
    let (role, policies) = rules.render()?;
    for object in policies.objects.into_iter().chain([role]) {
        overwrite(client, object).await?;
    }
    poll_until("see the admission policies in force", || refuses(client, &policies.probe)).await?;
    Ok(())
}

/// Repairs drift in the admins' role and the policies, for ever.
///
/// It follows the recorded rules and not this replica's, so replicas do not undo each other during a rollout.
pub(crate) async fn keep_rules(client: Client) {
    loop {
        sleep(REPAIR_INTERVAL).await;
        let repair = async {
            if let Some(superseded) = record::raise_revision(&client).await? {
                return Err(superseded.into());
            }
            let rules =
                record::rules(&client).await?.context("the gateway's record is gone; run `kubeveil init`")?;
            enforce(&client, &rules).await
        };
        if let Err(error) = repair.await {
            tracing::warn!("cannot check the admission policies: {error:#}");
        }
    }
}

async fn apply(client: &Client, object: Value) -> Result<()> {
    let (api, object, action) = locate(client, object)?;
    let params = PatchParams::apply(FIELD_MANAGER).force();
    call(action, api.patch(&object.name_any(), &params, &Patch::Apply(&object))).await?;
    Ok(())
}

/// Replaces all but the metadata. Server-side apply would keep the fields that others have added, and one
/// selector is enough to switch a policy off.
async fn overwrite(client: &Client, object: Value) -> Result<()> {
    let (api, object, action) = locate(client, object)?;
    let (name, params) =
        (object.name_any(), PostParams { dry_run: false, field_manager: Some(FIELD_MANAGER.into()) });
    poll_until(&action, || async {
        let written = match call(&action, api.get_opt(&name)).await? {
            Some(live) => {
                let whole = DynamicObject { metadata: live.metadata, ..object.clone() };
                call(&action, api.replace(&name, &params, &whole)).await
            }
            None => call(&action, api.create(&params, &object)).await,
        };
        match written {
            Err(error) if error.is(409) => Ok(false),
            written => written.map(|_| true),
        }
    })
    .await?;
    Ok(())
}

/// A manifest's API, the manifest itself, and what to call writing it.
fn locate(client: &Client, object: Value) -> Result<(Api<DynamicObject>, DynamicObject, String)> {
    let object: DynamicObject = serde_json::from_value(object)?;
    let kind = GroupVersionKind::try_from(object.types.as_ref().context("a manifest has no kind")?)?;
    let action = format!("apply the {} {}", kind.kind, object.name_any());
    Ok((Api::all_with(client.clone(), &ApiResource::from_gvk(&kind)), object, action))
}

async fn serves_tenants(client: &Client) -> Result<bool, HostError> {
    let tenants = Api::<Tenant>::all(client.clone());
    match call("list tenants", tenants.list_metadata(&ListParams::default().limit(1))).await {
        Err(error) if error.is(404) => Ok(false),
        other => other.map(|_| true),
    }
}

async fn refuses(client: &Client, probe: &str) -> Result<bool, HostError> {
    let metadata = ObjectMeta { name: Some(probe.into()), ..Default::default() };
    let (namespace, dry_run) =
        (Namespace { metadata, ..Default::default() }, PostParams { dry_run: true, field_manager: None });
    match call("try out the admission policies", Api::all(client.clone()).create(&dry_run, &namespace)).await
    {
        Ok(_) => Ok(false),
        Err(error) if error.to_string().contains("'kubeveil-namespaces'") => Ok(true),
        Err(error) => Err(error),
    }
}
