use std::io::IsTerminal;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use clap::builder::BoolishValueParser;
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep};

use super::{output, values};
use crate::host::{self, call};
use crate::reconcile::{CONFLICT_REASON, check_prefix};
use crate::tenant::{READY, Tenant, TenantName, TenantSpec};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A running gateway reacts within milliseconds, and one that is starting within seconds.
const PICKUP_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Subcommand)]
pub(super) enum Command {
    /// Create a tenant, and wait until it is usable
    Create {
        /// Up to 30 lower-case letters, digits and single inner hyphens
        name: TenantName,
        /// How long to wait
        #[arg(long, env = "KUBEVEIL_TIMEOUT", default_value = "2m", value_name = "DURATION", value_parser = values::duration)]
        timeout: Duration,
    },
    /// Delete a tenant with all that it has, and wait until it is gone
    Delete {
        /// The tenant
        name: TenantName,
        /// How long to wait
        #[arg(long, env = "KUBEVEIL_TIMEOUT", default_value = "10m", value_name = "DURATION", value_parser = values::duration)]
        timeout: Duration,
        /// Do not ask, even on a terminal
        #[arg(long, short, env = "KUBEVEIL_YES", value_parser = BoolishValueParser::new())]
        yes: bool,
    },
    /// List the tenants
    List,
}

impl Command {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        host::require_installed(client).await?;
        match self {
            Self::Create { name, timeout } => {
                if !create(client, &name).await? {
                    bail!("the tenant {name} exists already; get access with `kubeveil kubeconfig {name}`");
                }
                await_ready(client, &name, timeout).await?;
                output::print(format!("tenant {name} created\n"))
            }
            Self::Delete { name, timeout, yes } => {
                delete(client, &name, timeout, yes).await?;
                output::print(format!("tenant {name} deleted\n"))
            }
            Self::List => list(client).await,
        }
    }
}

/// Returns whether the tenant is new.
pub(super) async fn create(client: &Client, name: &TenantName) -> Result<bool> {
    if let Some(taken) = check_prefix(client, name).await? {
        return Err(taken.into());
    }
    let tenant = Tenant::new(name.as_str(), TenantSpec::default());
    match call(format!("create the tenant {name}"), api(client).create(&Default::default(), &tenant)).await {
        Ok(_) => Ok(true),
        Err(error) if error.is(409) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

pub(super) async fn await_ready(client: &Client, name: &TenantName, timeout: Duration) -> Result<()> {
    await_gateway(client, name, "ready", timeout, |tenant| {
        let tenant = tenant.with_context(|| format!("the tenant {name} was deleted meanwhile"))?;
        match tenant.condition(READY) {
            _ if tenant.is_ready() => Ok(Progress::Done),
            Some(ready) if ready.reason == CONFLICT_REASON => bail!("{}", ready.message),
            Some(ready) => Ok(Progress::Waiting(ready.message.clone())),
            None if tenant.is_admitted() => Ok(Progress::Waiting("its namespaces are being made".into())),
            None => Ok(Progress::Unnoticed),
        }
    })
    .await
}

pub(super) async fn get(client: &Client, name: &TenantName) -> Result<Tenant> {
    find(client, name)
        .await?
        .with_context(|| format!("there is no tenant {name}; see `kubeveil tenant list`"))
}

pub(super) fn api(client: &Client) -> Api<Tenant> {
    Api::all(client.clone())
}

async fn find(client: &Client, name: &TenantName) -> Result<Option<Tenant>> {
    Ok(call(format!("read the tenant {name}"), api(client).get_opt(name.as_str())).await?)
}

async fn delete(client: &Client, name: &TenantName, timeout: Duration, is_confirmed: bool) -> Result<()> {
    let tenant = get(client, name).await?;
    if !is_confirmed && std::io::stdin().is_terminal() {
        eprint!(
            "Delete the tenant {name}, its {} namespaces and all that is in them? [y/N] ",
            namespace_count(&tenant)
        );
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            bail!("nothing was deleted");
        }
    }
    let same_tenant = Preconditions { uid: tenant.uid(), resource_version: None };
    let params = DeleteParams { preconditions: Some(same_tenant), ..Default::default() };
    call(format!("delete the tenant {name}"), api(client).delete(name.as_str(), &params)).await?;
    await_gateway(client, name, "gone", timeout, |found| {
        let Some(found) = found.filter(|found| found.uid() == tenant.uid()) else {
            return Ok(Progress::Done);
        };
        let ready =
            found.condition(READY).filter(|ready| ready.observed_generation == found.metadata.generation);
        Ok(ready.map_or(Progress::Unnoticed, |ready| Progress::Waiting(ready.message.clone())))
    })
    .await
}

async fn list(client: &Client) -> Result<()> {
    let tenants = call("list tenants", api(client).list(&Default::default())).await?.items;
    if tenants.is_empty() {
        eprintln!("There are no tenants yet. Make one with `kubeveil tenant create NAME`.");
        return Ok(());
    }
    let rows = tenants.iter().map(|tenant| {
        let status = match tenant.condition(READY) {
            _ if tenant.metadata.deletion_timestamp.is_some() => "Terminating",
            Some(ready) if ready.observed_generation == tenant.metadata.generation => &ready.reason,
            _ => "Pending",
        };
        let age = tenant.creation_timestamp().and_then(|created| SystemTime::from(created.0).elapsed().ok());
        [
            tenant.name_any(),
            status.into(),
            namespace_count(tenant).to_string(),
            output::roughly(age.unwrap_or_default()),
        ]
    });
    output::print(output::table(["NAME", "STATUS", "NAMESPACES", "AGE"], rows))
}

fn namespace_count(tenant: &Tenant) -> u32 {
    tenant.status.as_ref().map_or(0, |status| status.namespaces)
}

enum Progress {
    Unnoticed,
    Waiting(String),
    Done,
}

/// Waits for a running gateway to act on a change to a tenant.
async fn await_gateway(
    client: &Client,
    name: &TenantName,
    goal: &str,
    timeout: Duration,
    progress: impl Fn(Option<Tenant>) -> Result<Progress>,
) -> Result<()> {
    let start = Instant::now();
    loop {
        match progress(find(client, name).await?)? {
            Progress::Done => return Ok(()),
            Progress::Unnoticed if start.elapsed() > timeout.min(PICKUP_TIMEOUT) => {
                bail!("no gateway has reacted; the tenant {name} will be {goal} once `kubeveil serve` runs")
            }
            Progress::Waiting(why) if start.elapsed() > timeout => {
                bail!("the tenant {name} is not {goal} after {}: {why}", output::roughly(timeout))
            }
            _ => sleep(POLL_INTERVAL).await,
        }
    }
}
