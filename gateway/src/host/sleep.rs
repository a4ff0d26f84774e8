//! Asks for a tenant to sleep or to wake. The leading gateway does the work.

use kube::ResourceExt;
use serde_json::json;

use super::client::Client;
use super::error::{HostError, Outcome, poll_until};
use crate::model::tenant::{Sleep, SleepCause, SleepPhase, Tenant};

impl Client {
    /// A sleep that had another cause then no longer ends with that cause.
    pub(crate) async fn ask_to_sleep(&self, tenant: &Tenant) -> Result<(), HostError> {
        let sleep =
            |_: Option<&Sleep>| Some(Sleep::new(SleepPhase::FallingAsleep, SleepCause::Command));
        self.change_sleep(tenant, sleep).await
    }

    /// Changes nothing for a tenant that is awake or waking.
    pub(crate) async fn ask_to_wake(&self, tenant: &Tenant) -> Result<(), HostError> {
        self.change_sleep(tenant, |present| {
            let cause = present.filter(|sleep| sleep.is_wanted())?.cause;
            Some(Sleep::new(SleepPhase::Roused, cause))
        })
        .await
    }

    /// Decides by the Tenant as the host has it now, and leaves a later one of its name alone.
    async fn change_sleep(
        &self,
        tenant: &Tenant,
        next: impl Fn(Option<&Sleep>) -> Option<Sleep>,
    ) -> Result<(), HostError> {
        let name = tenant.name_any();
        let api = self.tenants();
        poll_until(format!("record the sleep of the tenant {name}"), || async {
            let live = api.get(&name).await?;
            let Some(live) = live.filter(|live| live.uid() == tenant.uid()) else {
                return Ok(true);
            };
            let Some(sleep) = next(live.sleep()) else {
                return Ok(true);
            };
            let patch = json!({
                "metadata": {"resourceVersion": live.resource_version()},
                "status": {"sleep": sleep},
            });
            Ok(api
                .merge_status(&name, &patch)
                .await
                .unless_raced()?
                .is_some())
        })
        .await
    }
}
