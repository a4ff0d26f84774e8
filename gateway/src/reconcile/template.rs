//! Keeps the tenants that follow a template in step with it.

use std::time::Duration;

use anyhow::Result;

use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::Reconciler;
use crate::directory::{Directory, Queue, TenantEntry};
use crate::host::resources::TENANTS;
use crate::host::{Client, Outcome, record};
use crate::model::config::InForce;
use crate::model::tenant::follow_template;

const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// How a tenant stands to its template.
pub(super) enum Following {
    /// It has the template's values, or does not follow one.
    InStep,
    /// The Tenant has changed, which starts another round.
    Changed,
    /// It keeps the values that it has, for this reason.
    Stuck(String),
}

impl Reconciler {
    pub(super) async fn follow_template(&self, tenant: &TenantEntry) -> Following {
        let spec = tenant.spec();
        let Some(name) = spec.template.as_ref().filter(|_| spec.follow_template) else {
            return Following::InStep;
        };
        let template = match self.template_settings(&tenant.name, name) {
            Ok(template) => template,
            Err(why) => return Following::Stuck(why),
        };
        let known = json!(spec);
        if follow_template(&known, &template) == known {
            return Following::InStep;
        }

        // Our typed copy cannot tell a field that has its default from one that is absent.
        let api = self.client.api(&TENANTS);
        let catch_up = async {
            let stored = api.get(tenant.name.as_str()).await?;
            let is_known = |stored: &Value| {
                stored.at("metadata.generation").as_i64() == tenant.object().metadata.generation
            };
            let Some(mut stored) = stored.filter(is_known) else {
                return Ok(Following::Changed);
            };
            let followed = follow_template(&stored["spec"], &template);
            if followed == stored["spec"] {
                return Ok(Following::InStep);
            }
            stored["spec"] = followed;
            let written = api.replace(&stored).await.unless_raced()?;
            let is_unchanged =
                written.is_some_and(|new| new.resource_version() == stored.resource_version());
            anyhow::ensure!(
                !is_unchanged,
                "the host's Tenant CRD is out of date; run `kubeveil init`"
            );
            Ok(Following::Changed)
        };
        catch_up.await.unwrap_or_else(|error| {
            Following::Stuck(format!("it cannot follow the template {name:?}: {error:#}"))
        })
    }
}

/// Runs for ever. It has each follower looked at when the configuration changes, and records the
/// templates' names for the shell's completion.
pub(crate) async fn keep_templates(
    client: Client,
    mut config: InForce,
    directory: Directory,
    queue: Queue,
) {
    loop {
        let names = Vec::from_iter(config.borrow_and_update().templates.keys().cloned());
        for tenant in directory.all_tenants() {
            if tenant.spec().follow_template {
                queue.push(tenant.name.clone());
            }
        }
        if let Err(error) = record_names(&client, &names).await {
            tracing::warn!("cannot record the names of the templates: {error:#}");
            tokio::time::sleep(RETRY_PAUSE).await;
        } else if config.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}

async fn record_names(client: &Client, names: &[String]) -> Result<()> {
    if record::templates(client).await? != names {
        record::set_templates(client, names).await?;
    }
    Ok(())
}
