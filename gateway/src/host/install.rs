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

const REPAIR_INTERVAL: Duration = Duration::from_secs(60);

/// Installs or upgrades everything but the CA, and returns once it is in force.
pub(crate) async fn install(client: &Client, rules: &Rules) -> Result<()> {
    for object in manifests::fixed()? {
        apply(client, object).await?;
    }
    record::create(client).await?;
    record::set_rules(client, rules).await?;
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

/// Makes the host enforce `rules`, and returns once it does.
pub(crate) async fn apply_rules(client: &Client, rules: &Rules) -> Result<()> {
    let (role, policies) = rules.render()?;
    for object in policies.objects.into_iter().chain([role]) {
        apply(client, object).await?;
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
            let rules =
                record::rules(&client).await?.context("the gateway's record is gone; run `kubeveil init`")?;
            apply_rules(&client, &rules).await
        };
        if let Err(error) = repair.await {
            tracing::warn!("cannot check the admission policies: {error:#}");
        }
    }
}

async fn apply(client: &Client, object: Value) -> Result<()> {
    let object: DynamicObject = serde_json::from_value(object)?;
    let kind = GroupVersionKind::try_from(object.types.as_ref().context("a manifest has no kind")?)?;
    let api = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk(&kind));
    let (name, params) = (object.name_any(), PatchParams::apply("kubeveil").force());
    call(format!("apply the {} {name}", kind.kind), api.patch(&name, &params, &Patch::Apply(&object)))
        .await?;
    Ok(())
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
