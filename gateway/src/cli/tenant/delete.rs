//! `kubeveil tenant delete`. A running gateway does the work, and this waits for it.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::BoolishValueParser;
use futures_util::future::join_all;
use kube::ResourceExt;
use kubeveil_controller::Json;
use kubeveil_program::{Deletion, DeletionError, confirm_deletion};
use serde_json::{Value, json};

use super::{PICKUP_TIMEOUT, find, get, namespaces, unnoticed};
use crate::cli::{output, values};
use crate::host::resources::{CLAIMS, NAMESPACES, TENANTS};
use crate::host::{Client, HostError, Outcome, objects};
use crate::model::tenant::{AdoptionPhase, READY, Tenant, TenantName};

#[derive(Args)]
pub(in crate::cli) struct Delete {
    /// The tenants
    #[arg(required = true, value_name = "NAME")]
    names: Vec<TenantName>,
    /// Delete the namespaces that they have adopted too, which are otherwise released
    #[arg(long, env = "KUBEVEIL_DELETE_ADOPTED", value_parser = BoolishValueParser::new())]
    delete_adopted: bool,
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

/// One tenant, and what goes with it.
struct Plan {
    name: TenantName,
    tenant: Tenant,
    deletion: Deletion,
    /// Those that are deleted. `None` for a pipeline, which may not list them.
    namespaces: Option<Vec<Value>>,
    released: Vec<Value>,
}

impl Delete {
    /// All are checked before the first is deleted, so that a misspelt name deletes nothing.
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        let mut plans = Vec::new();
        for name in BTreeSet::from_iter(&self.names) {
            plans.extend(self.plan(client, name).await?);
        }
        for plan in &plans {
            for namespace in &plan.released {
                eprintln!(
                    "The namespace {} is released, and loses only the objects of {}'s own CRDs.",
                    namespace.name(),
                    plan.name
                );
            }
        }
        if !self.yes && !plans.is_empty() && std::io::stdin().is_terminal() {
            confirm(client, &plans).await?;
        }

        let deletions = plans.iter().map(|plan| async {
            plan.run(client, self.timeout).await?;
            output::print(format!("tenant {} deleted\n", plan.name))
        });
        let mut failures = Vec::from_iter(
            join_all(deletions)
                .await
                .into_iter()
                .filter_map(Result::err),
        );
        let last = failures.pop();
        for failure in failures {
            eprintln!("error: {failure:#}");
        }
        last.map_or(Ok(()), Err)
    }

    async fn plan(&self, client: &Client, name: &TenantName) -> Result<Option<Plan>> {
        let found = if self.ignore_not_found {
            find(client, name).await?
        } else {
            Some(get(client, name).await?)
        };
        let Some(tenant) = found else { return Ok(None) };
        ensure!(
            !tenant.spec.protected,
            "the tenant {name} is protected; lift that with `kubeveil tenant unprotect {name}`"
        );

        let mut namespaces = namespaces(client, &tenant).await.unless(403)?;
        ensure!(
            namespaces.is_some() || !self.delete_adopted || tenant.adoptions().is_empty(),
            "--delete-adopted needs the rights to list and delete the host's namespaces"
        );
        let stays = |namespace: &mut Value| {
            let is_leaving =
                tenant.adoption_phase(namespace.name()) == Some(AdoptionPhase::Leaving);
            objects::is_adopted(namespace)
                && !namespace.is_terminating()
                && (is_leaving || !self.delete_adopted)
        };
        let released = namespaces
            .iter_mut()
            .flat_map(|all| all.extract_if(.., stays))
            .collect();
        let mut deletion = Deletion::of(
            client.api(&TENANTS).untyped(),
            &serde_json::to_value(&tenant)?,
        );
        for namespace in namespaces.iter().flatten() {
            deletion.add_dependent(client.api(&NAMESPACES).untyped(), namespace);
        }
        Ok(Some(Plan {
            name: name.clone(),
            tenant,
            deletion,
            namespaces,
            released,
        }))
    }
}

impl Plan {
    /// Runs the deletion, and gives up early if no gateway takes it on.
    async fn run(&self, client: &Client, timeout: Duration) -> Result<()> {
        // A gateway never deletes an adopted namespace. These go first, or it would release them.
        for adopted in self
            .namespaces
            .iter()
            .flatten()
            .filter(|one| objects::is_adopted(one) && !one.is_terminating())
        {
            client
                .api(&NAMESPACES)
                .delete_if(adopted.name(), json!({"uid": adopted.uid()}))
                .await
                .unless_raced()?;
        }
        let no_gateway = async {
            tokio::time::sleep(PICKUP_TIMEOUT).await;
            if !self.is_unnoticed(client).await {
                std::future::pending().await
            }
        };
        let outcome = tokio::select! {
            outcome = self.deletion.run(timeout, output::progress) => outcome,
            () = no_gateway => return Err(unnoticed(&self.name, "gone")),
        };
        // With a short --timeout, the deadline comes before the check above.
        let has_timed_out = matches!(outcome, Err(DeletionError::Deadline { .. }));
        if has_timed_out && self.is_unnoticed(client).await {
            return Err(unnoticed(&self.name, "gone"));
        }
        Ok(outcome?)
    }

    /// Whether the tenant is known to wait for a gateway that has not even seen its deletion.
    async fn is_unnoticed(&self, client: &Client) -> bool {
        let Ok(Some(now)) = find(client, &self.name).await else {
            return false;
        };
        let is_seen = now
            .condition(READY)
            .is_some_and(|ready| ready.observed_generation == now.metadata.generation);
        now.uid() == self.tenant.uid() && now.has_finalizer() && !is_seen
    }
}

/// Asks the user, and names the claims too, since their data cannot be brought back.
async fn confirm(client: &Client, plans: &[Plan]) -> Result<()> {
    let mut lines = Vec::new();
    for plan in plans {
        let claims = match &plan.namespaces {
            Some(namespaces) => claims(client, namespaces).await.unless(403)?,
            None => None,
        };
        lines.extend(plan.deletion.names());
        lines.extend(claims.unwrap_or_else(|| {
            vec!["all its namespaces and claims, which you may not list".into()]
        }));
    }
    Ok(confirm_deletion(lines, false).await?)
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
