//! Applies the manifests to the host.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::flowcontrol::v1::{FlowSchema, FlowSchemaSpec};
use kube::api::PostParams;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::client::Client;
use super::error::{HostError, Outcome, poll_until, with_deadline};
use super::resources::{NAMESPACES, TENANTS};
use super::write::Writer;
use super::{manifests, objects, record};
use crate::model::host_names::FIELD_MANAGER;
use crate::model::host_rules::HostRules;

/// The last release whose defaults are stricter than those before it.
const STRICTER_SINCE: &str = "0.2.0";
const ENFORCE_ATTEMPTS: usize = 5;
const REPAIR_INTERVAL: Duration = Duration::from_secs(60);

/// Installs or upgrades everything but the CA, and returns once it is in force. Any number may run
/// at once.
///
/// An object that must go first has `patience` to do so. If a later release has installed, nothing
/// is changed, and the inner error says so.
pub(crate) async fn install(
    client: &Client,
    rules: &HostRules,
    patience: Duration,
) -> Result<Result<()>> {
    if let Some(superseded) = record::raise_revision(client).await? {
        return Ok(Err(superseded.into()));
    }
    let writer = Writer::replacing(client, patience);
    for object in manifests::fixed()? {
        writer.apply(&object).await?;
    }
    for object in objects::state() {
        writer.read_settled(&object).await?;
    }
    record::create(client).await?;
    if let Some(superseded) = record::raise_revision(client).await? {
        return Ok(Err(superseded.into()));
    }
    record::set_rules(client, rules).await?;
    enforce(client, &writer, rules).await?;
    poll_until("see the Tenant resource served", || serves_tenants(client)).await?;
    Ok(Ok(()))
}

/// Brings only the CRD up to date, which adds fields and changes nothing else.
pub(crate) async fn install_definition(client: &Client) -> Result<()> {
    for object in manifests::fixed()?
        .iter()
        .filter(|object| object["kind"] == "CustomResourceDefinition")
    {
        Writer::in_place(client).apply(object).await?;
    }
    Ok(())
}

/// Whether the host was set up by a release whose defaults were laxer than today's.
pub(crate) async fn needs_upgrade(client: &Client) -> Result<bool, HostError> {
    record::predates(client, STRICTER_SINCE).await
}

/// Fails, and says what to do, unless `init` has run.
pub(crate) async fn require_installed(client: &Client) -> Result<()> {
    if !serves_tenants(client).await? {
        bail!("kubeveil is not installed on this host; run `kubeveil init` first");
    }
    Ok(())
}

/// Records `rules`, and returns once the host enforces them. What a later release has installed is
/// left alone.
pub(crate) async fn apply_rules(client: &Client, rules: &HostRules) -> Result<()> {
    if let Some(superseded) = record::raise_revision(client).await? {
        tracing::warn!(
            "leaving the admission policies and the recorded rules as they are: {superseded}"
        );
        return Ok(());
    }
    record::set_rules(client, rules).await?;
    enforce(client, &Writer::in_place(client), rules).await
}

/// Overwrites an object, unless the record is gone. A gateway that still runs must not undo
/// `uninstall`.
pub(crate) async fn repair(client: &Client, object: &Value) -> Result<()> {
    require_recorded_rules(client).await?;
    Writer::in_place(client).overwrite(object).await
}

/// As [`repair`], but with no JSON tree, which would take 7 KiB for each subject while it lasts.
pub(crate) async fn repair_flow_schema(
    client: &Client,
    name: &str,
    spec: FlowSchemaSpec,
) -> Result<()> {
    require_recorded_rules(client).await?;
    let api = kube::Api::<FlowSchema>::all(client.kube());
    let signed = PostParams {
        field_manager: Some(FIELD_MANAGER.into()),
        dry_run: false,
    };
    let write = async {
        let live = api.get_opt(name).await?;
        let is_new = live.is_none();
        let mut schema = live.unwrap_or_default();
        if schema.spec.as_ref() == Some(&spec) {
            return Ok(());
        }
        schema.spec = Some(spec);
        schema.metadata.name = Some(name.into());
        if is_new {
            api.create(&signed, &schema).await.map(drop)
        } else {
            api.replace(name, &signed, &schema).await.map(drop)
        }
    };
    let written = with_deadline(format!("update the FlowSchema {name}"), write).await;
    // The host writes its status too. The next round starts from that.
    written.unless_raced()?;
    Ok(())
}

/// Whether the admission policies in force are those that this release makes of `rules`.
pub(crate) async fn enforces(client: &Client, rules: &HostRules) -> Result<bool> {
    Ok(refuses(client, &manifests::render(rules)?.1.probe).await?)
}

/// Replicas that start together may bring different rules. All of them then settle on the ones
/// recorded last.
async fn enforce(client: &Client, writer: &Writer<'_>, rules: &HostRules) -> Result<()> {
    let mut rules = rules.clone();
    for _ in 0..ENFORCE_ATTEMPTS {
        let (role, policies) = manifests::render(&rules)?;
        for object in policies.objects.into_iter().chain([role]) {
            // A round takes seconds, and one that `uninstall` overtakes must not put it all back.
            require_recorded_rules(client).await?;
            writer.overwrite(&object).await?;
        }
        let other_rules = || async {
            record::rules(client)
                .await
                .map(|new| new.filter(|new| *new != rules))
        };
        poll_until("see the admission policies in force", || async {
            Ok(refuses(client, &policies.probe).await?
                || matches!(other_rules().await, Ok(Some(_))))
        })
        .await?;
        let Some(later) = other_rules().await? else {
            return Ok(());
        };
        if record::raise_revision(client).await?.is_some() {
            return Ok(());
        }
        rules = later;
    }
    bail!("other gateways keep recording other rules; give all replicas the same --config")
}

/// Repairs drift in the admins' role and the policies, for ever.
///
/// It follows the recorded rules and not this replica's, so replicas do not undo each other during
/// a rollout.
pub(crate) async fn keep_rules(client: Client) {
    loop {
        sleep(REPAIR_INTERVAL).await;
        let repair = async {
            if let Some(superseded) = record::raise_revision(&client).await? {
                return Err(superseded.into());
            }
            let rules = require_recorded_rules(&client).await?;
            enforce(&client, &Writer::in_place(&client), &rules).await
        };
        if let Err(error) = repair.await {
            tracing::warn!("cannot check the admission policies: {error:#}");
        }
    }
}

async fn require_recorded_rules(client: &Client) -> Result<HostRules> {
    let rules = record::rules(client).await?;
    rules.context("the gateway's record is gone; run `kubeveil init`")
}

/// Asks discovery, since a pipeline may not list tenants.
async fn serves_tenants(client: &Client) -> Result<bool, HostError> {
    client
        .serves(&TENANTS.api_version)
        .await
        .trying_to("look for the Tenant resource")
}

async fn refuses(client: &Client, probe: &str) -> Result<bool, HostError> {
    let namespace = json!({"metadata": {"name": probe}});
    let tried = client.api(&NAMESPACES).create_dry(&namespace).await;
    match tried.trying_to("try out the admission policies") {
        Ok(_) => Ok(false),
        Err(error) if error.to_string().contains("'kubeveil-namespaces'") => Ok(true),
        Err(error) => Err(error),
    }
}
