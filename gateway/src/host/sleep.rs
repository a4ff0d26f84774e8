//! Asks for a tenant to sleep or to wake. The leading gateway does the work.

use std::collections::HashMap;

use kube::ResourceExt;
use kubeveil_controller::{Json, Key, Scope};
use serde_json::{Value, json};

use super::client::Client;
use super::error::{HostError, Outcome, poll_until};
use super::resources::{NAMESPACES, PODS};
use crate::model::labels::TENANT_LABEL;
use crate::model::tenant::{Sleep, SleepCause, SleepPhase, Tenant};
use crate::model::workload::{cause_of, is_running, like_new, template_of};

const GUARDS_WORDS: [&str; 2] = [
    "ValidatingAdmissionPolicy 'kubeveil-",
    "violates PodSecurity",
];

impl Client {
    /// A sleep that had another cause then no longer ends with that cause.
    pub(crate) async fn ask_to_sleep(&self, tenant: &Tenant) -> Result<(), HostError> {
        let sleep =
            |_: Option<&Sleep>| Some(Sleep::new(SleepPhase::FallingAsleep, SleepCause::Command));
        self.change_sleep(tenant, sleep).await
    }

    /// A pod that the guards would not let come back, as after a forced adoption or a new rule.
    /// The tenant must be awake.
    pub(crate) async fn irreplaceable_pod(
        &self,
        tenant: &Tenant,
    ) -> Result<Option<String>, HostError> {
        let own = Scope::labelled(format!("{TENANT_LABEL}={}", tenant.name_any()));
        for namespace in self.api(&NAMESPACES).metadata_only().select(own).await? {
            let api = self.api(&PODS).within(namespace.name());
            let mut trials = HashMap::new();
            let keep = |pod: Value| {
                if is_running(&pod) && !pod.is_terminating() {
                    trials
                        .entry(template_of(&pod))
                        .or_insert_with(|| (Key::of(&pod), like_new(&pod)));
                }
            };
            api.for_each(Scope::default(), keep).await?;

            for (key, mut pod) in trials.into_values() {
                tenant.spec.placement.take_off(&mut pod["spec"]);
                let refusal = api.create_dry(&pod).await.err();
                let message = refusal
                    .as_ref()
                    .and_then(HostError::status)
                    .map_or("", |status| &status.message);
                // A quota or a webhook refuses a second pod, which says nothing about a replacement.
                if GUARDS_WORDS.iter().any(|words| message.contains(words)) {
                    return Ok(Some(format!(
                        "the pod {key} could not come back: {}",
                        cause_of(message)
                    )));
                }
            }
        }
        Ok(None)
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
