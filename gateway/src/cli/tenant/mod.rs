//! `kubeveil tenant`.

mod adopt;
mod change;
mod create;
mod credentials;
mod delete;
mod describe;
mod list;
mod owned;
mod sleep;
mod usage;

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use kube::ResourceExt;
use serde_json::Value;
use tokio::time::{Instant, sleep};

pub(super) use self::create::{Create, create};
pub(super) use self::owned::owned_names;
use super::output;
use crate::host::resources::NAMESPACES;
use crate::host::{self, Client, HostError, objects};
use crate::model::tenant::{
    CONFLICT_REASON, READY, RULE_REASON, SUSPENDED_REASON, TEMPLATE_REASON, Tenant, TenantName,
};

/// The state of a tenant that has reached its `objectLimit`.
pub(super) const FULL: &str = "Full";
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A running gateway reacts within milliseconds, and one that starts or takes over within seconds.
const PICKUP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Subcommand)]
pub(super) enum Command {
    /// Create a tenant, and wait until it is usable
    Create(create::Create),
    /// Delete tenants with all that they have, and wait until they are gone
    Delete(delete::Delete),
    /// Give a tenant a namespace of the host, with its name, its objects and its running pods
    Adopt(adopt::Adopt),
    /// Give an adopted namespace back to the host
    Release(adopt::Release),
    /// Put off a tenant's expiry
    Extend(change::Extend),
    /// Refuse a tenant's credentials, here and at the host, and keep its data
    Suspend(change::Suspension),
    /// End a suspension
    Resume(change::Suspension),
    /// Take a tenant's pods away, and keep its data. A person's next request wakes it
    Sleep(sleep::Sleeping),
    /// Bring a sleeping tenant's pods back
    Wake(sleep::Sleeping),
    /// Have the host refuse to delete a tenant
    Protect {
        /// The tenant
        name: TenantName,
    },
    /// Let a tenant be deleted again
    Unprotect {
        /// The tenant
        name: TenantName,
    },
    /// List the tenants; with -o wide, also what they use
    List(list::List),
    /// List to whom a tenant's kubeconfigs were issued
    Credentials {
        /// The tenant
        name: TenantName,
        #[command(flatten)]
        options: output::Options,
    },
    /// Show a tenant's settings, conditions, namespaces and use of quota
    Describe {
        /// The tenant
        name: TenantName,
        #[command(flatten)]
        options: output::Options,
    },
}

impl Command {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        host::require_installed(client).await?;
        match self {
            Self::Create(command) => command.run(client).await,
            Self::Adopt(command) => command.run(client).await,
            Self::Release(command) => command.run(client).await,
            Self::Extend(command) => command.run(client).await,
            Self::Suspend(command) => command.run(client, true).await,
            Self::Resume(command) => command.run(client, false).await,
            Self::Protect { name } => change::protect(client, &name, true).await,
            Self::Unprotect { name } => change::protect(client, &name, false).await,
            Self::Delete(command) => command.run(client).await,
            Self::Sleep(command) => command.sleep(client).await,
            Self::Wake(command) => command.wake(client).await,
            Self::List(command) => command.run(client).await,
            Self::Credentials { name, options } => credentials::list(client, &name, options).await,
            Self::Describe { name, options } => describe::describe(client, &name, options).await,
        }
    }
}

/// Waits until the tenant's present spec is in force.
pub(super) async fn await_ready(
    client: &Client,
    name: &TenantName,
    timeout: Duration,
) -> Result<()> {
    let start = Instant::now();
    loop {
        let tenant = find(client, name).await?;
        let tenant = tenant.with_context(|| format!("the tenant {name} was deleted meanwhile"))?;
        if tenant.is_ready() || state(&tenant) == SUSPENDED_REASON {
            return Ok(());
        }

        let why = match tenant.condition(READY) {
            // The tenant works all the same.
            Some(ready) if state(&tenant) == RULE_REASON => {
                eprintln!("warning: {}", ready.message);
                return Ok(());
            }
            // Waiting would mend neither of these.
            Some(ready) if [CONFLICT_REASON, TEMPLATE_REASON].contains(&&*ready.reason) => {
                bail!("{}", ready.message)
            }
            Some(ready) => &ready.message,
            None if tenant.is_admitted() => "its namespaces are being made",
            None if start.elapsed() > timeout.min(PICKUP_TIMEOUT) => {
                return Err(unnoticed(name, "ready"));
            }
            None => "no gateway has reacted",
        };
        if start.elapsed() > timeout {
            bail!(
                "the tenant {name} is not ready after {}: {why}",
                output::roughly(timeout)
            );
        }

        // Most tenants are ready at once, so the polls start fast and slow down to one a second.
        sleep(POLL_INTERVAL.max(start.elapsed().min(PICKUP_TIMEOUT) / 30)).await;
    }
}

pub(super) async fn get(client: &Client, name: &TenantName) -> Result<Tenant> {
    find(client, name)
        .await?
        .with_context(|| format!("there is no tenant {name}; see `kubeveil tenant list`"))
}

pub(super) async fn find(client: &Client, name: &TenantName) -> Result<Option<Tenant>> {
    Ok(client.tenants().get(name.as_str()).await?)
}

/// One word for a tenant's state.
pub(super) fn state(tenant: &Tenant) -> &str {
    if tenant.metadata.deletion_timestamp.is_some() {
        return "Terminating";
    }
    if tenant.spec.unreadable().is_some() {
        return "Unreadable";
    }
    if tenant.is_ready() && tenant.is_full() {
        return FULL;
    }
    match tenant.condition(READY) {
        Some(ready) if ready.observed_generation == tenant.metadata.generation => &ready.reason,
        _ => "Pending",
    }
}

fn time_left(tenant: &Tenant) -> String {
    let Some(end) = &tenant.spec.expires_at else {
        return "<never>".into();
    };
    let left = SystemTime::from(end.0).duration_since(SystemTime::now());
    output::roughly(left.unwrap_or_default())
}

/// The error for a change that no gateway has reacted to. `goal` is the state that was awaited.
fn unnoticed(name: &TenantName, goal: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "no gateway has reacted; the tenant {name} will be {goal} once `kubeveil serve` runs"
    )
}

/// The tenant's namespaces. Until it is admitted, those with its prefix belong to someone else.
async fn namespaces(client: &Client, tenant: &Tenant) -> Result<Vec<Value>, HostError> {
    let name = tenant.name_any();
    let mut all = objects::list(client, &NAMESPACES, "").await?;
    all.retain(|namespace| {
        tenant.is_admitted()
            && objects::owner_of(namespace).is_some_and(|owner| owner.as_str() == name)
    });
    Ok(all)
}
