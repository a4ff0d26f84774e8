//! `kubeveil tenant delete`. A running gateway does the work, and this waits for it.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::BoolishValueParser;
use kube::ResourceExt;
use kubeveil_controller::Json;
use kubeveil_program::{Deletion, DeletionError, confirm_deletion};
use serde_json::Value;

use super::{PICKUP_TIMEOUT, find, get, namespaces, unnoticed};
use crate::cli::{output, values};
use crate::host::resources::{CLAIMS, NAMESPACES, TENANTS};
use crate::host::{Client, HostError, Outcome, objects};
use crate::model::tenant::{READY, Tenant, TenantName};

#[derive(Args)]
pub(in crate::cli) struct Delete {
    /// The tenant
    name: TenantName,
    /// How long to wait
    #[arg(
        long,
        env = "KUBEVEIL_TIMEOUT",
        default_value = "10m",
        value_name = "DURATION",
        value_parser = values::duration
    )]
    timeout: Duration,
    /// Do not ask, even on a terminal
    #[arg(long, short, env = "KUBEVEIL_YES", value_parser = BoolishValueParser::new())]
    yes: bool,
    /// Succeed if there is no such tenant
    #[arg(long, env = "KUBEVEIL_IGNORE_NOT_FOUND", value_parser = BoolishValueParser::new())]
    ignore_not_found: bool,
}

impl Delete {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        let name = &self.name;
        let found = if self.ignore_not_found {
            find(client, name).await?
        } else {
            Some(get(client, name).await?)
        };
        let Some(tenant) = found else { return Ok(()) };

        ensure!(
            !tenant.spec.protected,
            "the tenant {name} is protected; lift that with `kubeveil tenant unprotect {name}`"
        );

        // A pipeline may have the right to delete its tenant, but none to list namespaces.
        let namespaces = namespaces(client, &tenant).await.unless(403)?;
        let mut deletion = Deletion::of(
            client.api(&TENANTS).untyped(),
            &serde_json::to_value(&tenant)?,
        );
        for namespace in namespaces.iter().flatten() {
            deletion.add_dependent(client.api(&NAMESPACES).untyped(), namespace);
        }

        if !self.yes && std::io::stdin().is_terminal() {
            confirm(client, &deletion, namespaces.as_deref()).await?;
        }
        self.delete(client, &tenant, &deletion).await?;
        output::print(format!("tenant {name} deleted\n"))
    }

    /// Runs the deletion, and gives up early if no gateway takes it on.
    async fn delete(&self, client: &Client, tenant: &Tenant, deletion: &Deletion) -> Result<()> {
        let no_gateway = async {
            tokio::time::sleep(PICKUP_TIMEOUT).await;
            if !self.is_unnoticed(client, tenant).await {
                std::future::pending().await
            }
        };
        let outcome = tokio::select! {
            outcome = deletion.run(self.timeout, output::progress) => outcome,
            () = no_gateway => return Err(unnoticed(&self.name, "gone")),
        };

        // With a short --timeout, the deadline comes before the check above.
        let has_timed_out = matches!(outcome, Err(DeletionError::Deadline { .. }));
        if has_timed_out && self.is_unnoticed(client, tenant).await {
            return Err(unnoticed(&self.name, "gone"));
        }
        Ok(outcome?)
    }

    /// Whether the tenant is known to wait for a gateway that has not even seen its deletion.
    async fn is_unnoticed(&self, client: &Client, tenant: &Tenant) -> bool {
        let Ok(Some(now)) = find(client, &self.name).await else {
            return false;
        };
        let is_seen = now
            .condition(READY)
            .is_some_and(|ready| ready.observed_generation == now.metadata.generation);
        now.uid() == tenant.uid() && now.has_finalizer() && !is_seen
    }
}

/// Asks the user, and names the claims too, since their data cannot be brought back.
async fn confirm(client: &Client, deletion: &Deletion, namespaces: Option<&[Value]>) -> Result<()> {
    let claims = match namespaces {
        Some(namespaces) => claims(client, namespaces).await.unless(403)?,
        None => None,
    };
    let claims = claims
        .unwrap_or_else(|| vec!["all its namespaces and claims, which you may not list".into()]);
    Ok(confirm_deletion([deletion.names(), claims].concat(), false).await?)
}

async fn claims(client: &Client, namespaces: &[Value]) -> Result<Vec<String>, HostError> {
    let mut lines = Vec::new();
    for namespace in namespaces {
        for claim in objects::list(client, &CLAIMS, namespace.name()).await? {
            let size = claim.text("spec.resources.requests.storage");
            lines.push(format!("{} ({size})", objects::name(&claim)));
        }
    }
    Ok(lines)
}
