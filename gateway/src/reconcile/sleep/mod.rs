//! Takes a tenant's pods away, and brings them back.
//!
//! No workload is scaled. The host refuses new pods where a namespace has [`ASLEEP_LABEL`], so
//! operators and autoscalers have nothing to undo, and StatefulSets keep their claims. Each pass
//! goes by `status.sleep` and by what is on the host, so a kill at any point loses nothing.

mod jobs;
mod last_use;
mod saved_pods;
mod stop;
mod wake;

use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;

pub(crate) use self::last_use::record_last_uses;
use super::run::catch_panic;
use super::status::patch_status;
use crate::directory::{Backlog, Directory, TenantEntry};
use crate::host::{Client, HostError, Outcome};
use crate::model::markers::ASLEEP_LABEL;
use crate::model::tenant::{Sleep, SleepPhase, TenantName};
use crate::relay::Relay;

/// Between looks at the clock, which cost the host nothing.
const TICK: Duration = Duration::from_secs(5);
const BETWEEN_PASSES: std::ops::Range<Duration> =
    Duration::from_millis(500)..Duration::from_secs(30);
const RESTORE_RETRY: Duration = Duration::from_secs(60);
const STAYING_AWAKE: Duration = Duration::from_secs(300);
/// After this long a tenant counts as awake, whatever has not come back.
const LONGEST_WAKING: Duration = Duration::from_secs(300);
const NAMESPACES_AT_A_TIME: usize = 8;

/// It has a queue of its own, so that a pass over many pods never holds up a revocation.
pub(crate) struct Sleeper {
    pub(crate) client: Client,
    pub(crate) directory: Directory,
    pub(crate) relay: Relay,
}

/// What a pass has left to wait for, in a few words.
type Awaited = Option<String>;

impl Sleeper {
    /// Runs for ever. The reconciler feeds `backlog` with each tenant that it looks at.
    pub(crate) async fn run(self, backlog: Backlog, leadership: watch::Receiver<bool>) {
        backlog.run(|name| self.look_at(name, &leadership)).await;
    }

    async fn look_at(
        &self,
        name: TenantName,
        leadership: &watch::Receiver<bool>,
    ) -> Result<Option<Duration>> {
        let tenant = self.directory.tenant(name.as_str());
        let Some(tenant) = tenant.filter(|tenant| !tenant.is_terminating()) else {
            return Ok(None);
        };
        // The reconciler looks again only at tenants that have changed while another led.
        if !*leadership.borrow() {
            return Ok(Some(TICK));
        }
        catch_panic(self.round(&tenant))
            .await
            .inspect_err(|error| tracing::warn!(tenant = name.as_str(), "{error:#}"))
    }

    /// Returns when the next round is due. A write of the status starts one by itself.
    async fn round(&self, tenant: &TenantEntry) -> Result<Option<Duration>> {
        let policy = &tenant.spec().sleep;
        let Some(sleep) = tenant.object().sleep() else {
            return self.while_awake(tenant).await;
        };
        if sleep.is_wanted() && !policy.upholds(sleep.cause, Timestamp::now()) {
            self.enter(tenant, Sleep::new(SleepPhase::Roused, sleep.cause))
                .await?;
            return Ok(Some(TICK));
        }
        if sleep.phase == SleepPhase::Asleep {
            return Ok(policy.is_timed().then_some(TICK));
        }
        // The reconciler sets the labels, and their change starts another round.
        if self.is_labelled(tenant, sleep.is_wanted()) {
            self.advance(tenant, sleep).await?;
        }
        Ok(Some(
            (sleep.age() / 8).clamp(BETWEEN_PASSES.start, BETWEEN_PASSES.end),
        ))
    }

    async fn while_awake(&self, tenant: &TenantEntry) -> Result<Option<Duration>> {
        let policy = &tenant.spec().sleep;
        let object = tenant.object();
        // A policy that cannot be followed shows as a condition of the Tenant.
        if let Ok(Some(cause)) = policy.cause_at(Timestamp::now(), object.idle_since()) {
            if let Some(why) = self.client.irreplaceable_pod(object).await? {
                tracing::warn!(
                    tenant = tenant.name.as_str(),
                    "a tenant stays awake, since {why}"
                );
                return Ok(Some(STAYING_AWAKE));
            }
            self.enter(tenant, Sleep::new(SleepPhase::FallingAsleep, cause))
                .await?;
            return Ok(Some(TICK));
        }
        let unrestored = object
            .status
            .as_ref()
            .and_then(|status| status.unrestored.as_ref());
        if unrestored.is_none() {
            return Ok(policy.is_timed().then_some(TICK));
        }
        let awaited = self.restore_pods(tenant).await?;
        if awaited.as_ref() != unrestored {
            self.write(tenant, json!({"unrestored": awaited})).await?;
        }
        Ok(Some(RESTORE_RETRY))
    }

    /// Makes one pass of a phase, and records how far it has come.
    async fn advance(&self, tenant: &TenantEntry, sleep: &Sleep) -> Result<(), HostError> {
        let passed = if sleep.is_wanted() {
            self.stop_pods(tenant).await
        } else {
            self.start_pods(tenant).await
        };
        // A failure is tried again like any other wait, and people can read of it in the status.
        let awaited = passed.unwrap_or_else(|error| Some(error.to_string()));
        let next = |phase| Sleep::new(phase, sleep.cause);
        match (sleep.phase, awaited) {
            (SleepPhase::Roused, _) => self.enter(tenant, next(SleepPhase::Waking)).await,
            (SleepPhase::Waking, None) => self.finish_waking(tenant).await,
            (SleepPhase::Waking, Some(awaited)) if sleep.age() > LONGEST_WAKING => {
                tracing::warn!(
                    tenant = tenant.name.as_str(),
                    awaited,
                    "a tenant has not fully woken"
                );
                self.finish_waking(tenant).await
            }
            (_, None) => self.enter(tenant, next(SleepPhase::Asleep)).await,
            (_, Some(awaited)) if awaited == sleep.message => Ok(()),
            (_, Some(awaited)) => {
                self.write(tenant, json!({"sleep": {"message": awaited}}))
                    .await
            }
        }
    }

    async fn finish_waking(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        self.in_each_namespace(tenant, |namespace| self.finish_namespace(namespace))
            .await?;
        let unrestored = self.restore_pods(tenant).await?;
        let now = Time(Timestamp::now());
        tracing::info!(tenant = tenant.name.as_str(), "a tenant is awake");
        self.write(
            tenant,
            json!({"sleep": null, "wokenAt": now, "unrestored": unrestored}),
        )
        .await
    }

    async fn enter(&self, tenant: &TenantEntry, sleep: Sleep) -> Result<(), HostError> {
        let Sleep { phase, cause, .. } = sleep;
        tracing::info!(
            tenant = tenant.name.as_str(),
            ?phase,
            ?cause,
            "a tenant's sleep moves on"
        );
        self.write(tenant, json!({"sleep": sleep})).await
    }

    /// Only if nobody has asked for anything else since the round began. Other changes of the
    /// Tenant, such as the quota's reservations, must not make a long pass fail again and again.
    async fn write(&self, tenant: &TenantEntry, status: Value) -> Result<(), HostError> {
        let Some(now) = self.directory.tenant(tenant.name.as_str()) else {
            return Ok(());
        };
        if now.uid == tenant.uid && now.object().sleep() == tenant.object().sleep() {
            patch_status(&self.client, now.object(), status)
                .await
                .unless_raced()?;
        }
        Ok(())
    }

    fn is_labelled(&self, tenant: &TenantEntry, is_asleep: bool) -> bool {
        let namespaces = self.directory.namespaces_of(&tenant.name);
        namespaces.iter().all(|(_, namespace)| {
            namespace.is_terminating()
                || namespace.markers.labels.contains_key(ASLEEP_LABEL) == is_asleep
        })
    }

    /// One namespace that fails holds up no other. Those that are being deleted are left out.
    async fn in_each_namespace<T, F>(
        &self,
        tenant: &TenantEntry,
        work: impl Fn(String) -> F,
    ) -> Result<Vec<T>, HostError>
    where
        F: Future<Output = Result<T, HostError>>,
    {
        let mut passes = Vec::new();
        for (name, namespace) in self.directory.namespaces_of(&tenant.name) {
            if !namespace.is_terminating() {
                passes.push(work(name));
            }
        }
        let outcomes: Vec<_> = stream::iter(passes)
            .buffered(NAMESPACES_AT_A_TIME)
            .collect()
            .await;
        outcomes.into_iter().collect()
    }
}

/// Ends the sleep of a namespace that is no longer the tenant's, and so takes pods again.
pub(super) async fn wake_released(
    client: &Client,
    tenant: &TenantEntry,
    namespace: &str,
    uid: &str,
) -> Result<(), HostError> {
    saved_pods::restore_released(client, tenant, uid).await?;
    jobs::resume(client, namespace).await
}
