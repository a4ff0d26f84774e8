//! `kubeveil tenant sleep` and `wake`. A running gateway does the work, and these wait for it.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Args;
use tokio::time::{Instant, sleep};

use super::{PICKUP_TIMEOUT, get, unnoticed};
use crate::cli::{output, values};
use crate::host::Client;
use crate::model::tenant::{Sleep, SleepPhase, Tenant, TenantName};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub(in crate::cli) struct Sleeping {
    /// The tenant
    name: TenantName,
    /// How long to wait
    #[arg(long, env = "KUBEVEIL_TIMEOUT", default_value = "6m", value_name = "DURATION", value_parser = values::duration)]
    timeout: Duration,
}

impl Sleeping {
    pub(super) async fn sleep(self, client: &Client) -> Result<()> {
        let name = &self.name;
        let tenant = self.living(client).await?;
        if tenant.sleep().is_none()
            && let Some(why) = client.irreplaceable_pod(&tenant).await?
        {
            bail!("the tenant {name} stays awake, since {why}");
        }
        client.ask_to_sleep(&tenant).await?;
        let is_over = |sleep: Option<&Sleep>| {
            sleep.is_none_or(|sleep| sleep.phase != SleepPhase::FallingAsleep)
        };
        let tenant = self.wait(client, "asleep", is_over).await?;
        ensure!(
            tenant.sleep().is_some_and(Sleep::is_wanted),
            "a person's request has woken the tenant {name} again; if a program has made it, name \
             its user in spec.sleep.ignoredUsers"
        );
        output::print(format!("tenant {name} is asleep\n"))
    }

    pub(super) async fn wake(self, client: &Client) -> Result<()> {
        let name = &self.name;
        client.ask_to_wake(&self.living(client).await?).await?;
        let tenant = self.wait(client, "awake", |sleep| sleep.is_none()).await?;
        if let Some(why) = tenant.status.and_then(|status| status.unrestored) {
            bail!(
                "the tenant {name} is awake, but a pod is not back, and the gateway keeps trying: {why}"
            );
        }
        output::print(format!("tenant {name} is awake\n"))
    }

    async fn living(&self, client: &Client) -> Result<Tenant> {
        let tenant = get(client, &self.name).await?;
        ensure!(
            tenant.metadata.deletion_timestamp.is_none(),
            "the tenant {} is being deleted",
            self.name
        );
        Ok(tenant)
    }

    async fn wait(
        &self,
        client: &Client,
        goal: &str,
        is_over: fn(Option<&Sleep>) -> bool,
    ) -> Result<Tenant> {
        let start = Instant::now();
        let mut shown = String::new();
        loop {
            let tenant = self.living(client).await?;
            let Some(state) = tenant.sleep().filter(|state| !is_over(Some(state))) else {
                return Ok(tenant);
            };
            if !state.message.is_empty() && state.message != shown {
                shown.clone_from(&state.message);
                eprintln!("{shown}");
            }
            let is_noticed = !shown.is_empty() || state.phase == SleepPhase::Waking;
            if !is_noticed && start.elapsed() > self.timeout.min(PICKUP_TIMEOUT * 2) {
                return Err(unnoticed(&self.name, goal));
            }
            ensure!(
                start.elapsed() < self.timeout,
                "the tenant {} is not {goal} after {}, and the gateway goes on: {shown}",
                self.name,
                output::roughly(self.timeout)
            );
            sleep(POLL_INTERVAL).await;
        }
    }
}
