//! One pass that brings a tenant's pods back.
//!
//! A controller whose pods were refused waits twice as long after each try, up to 17 minutes. Any
//! change of its object ends that wait, so each workload that lacks pods is nudged with one.

use kubeveil_controller::{Json, Resource, Scope};
use serde_json::{Value, json};

use super::{Awaited, Sleeper, jobs};
use crate::directory::TenantEntry;
use crate::host::resources::{
    CRON_JOBS, DAEMON_SETS, JOBS, REPLICA_SETS, REPLICATION_CONTROLLERS, STATEFUL_SETS,
};
use crate::host::{HostError, Outcome};
use crate::model::admission::Stage;

/// Set and taken off again, so that the object ends as it was.
const NUDGE: &str = "kubeveil.dev/waking";

type LacksPods = fn(&Value) -> bool;

/// Once a workload has one pod, the changes of that pod keep its controller at work.
const WORKLOADS: [(Resource, LacksPods); 5] = [
    (REPLICA_SETS, lacks_replicas),
    (STATEFUL_SETS, lacks_replicas),
    (REPLICATION_CONTROLLERS, lacks_replicas),
    (DAEMON_SETS, lacks_daemons),
    (JOBS, jobs::lacks_pods),
];

impl Sleeper {
    pub(super) async fn start_pods(&self, tenant: &TenantEntry) -> Result<Awaited, HostError> {
        // These go first, so that an operator finds its pods there when it starts.
        let restored = self.restore_pods(tenant).await;
        let started = self
            .in_each_namespace(tenant, |namespace| self.start_namespace(namespace))
            .await;
        let workload = started?.into_iter().flatten().next();
        Ok(restored?
            .or(self.sleeping_webhook(tenant).await)
            .or(workload))
    }

    async fn start_namespace(&self, namespace: String) -> Result<Awaited, HostError> {
        let resumed = jobs::resume(&self.client, &namespace).await;
        let mut awaited = None;
        for (resource, lacks_pods) in WORKLOADS {
            let nudged = self.nudge(&resource, &namespace, lacks_pods).await;
            let words = |name| {
                format!(
                    "waiting for a pod of the {} {namespace}/{name}",
                    resource.kind
                )
            };
            awaited = awaited
                .or(nudged.map_or_else(|error| Some(error.to_string()), |name| name.map(words)));
        }
        resumed.map(|()| awaited)
    }

    /// No Job may be left suspended, even where a waking is given up. CronJobs come last, since
    /// nothing shows whether the tenant's webhooks have refused their Jobs.
    pub(super) async fn finish_namespace(&self, namespace: String) -> Result<(), HostError> {
        jobs::resume(&self.client, &namespace).await?;
        let is_on = |schedule: &Value| schedule.at("spec.suspend") != true;
        if let Err(error) = self.nudge(&CRON_JOBS, &namespace, is_on).await {
            tracing::warn!("a CronJob may start late: {error}");
        }
        Ok(())
    }

    /// Returns the name of one object that was `due`. One that is refused holds up no other.
    async fn nudge(
        &self,
        resource: &Resource,
        namespace: &str,
        due: LacksPods,
    ) -> Result<Option<String>, HostError> {
        let api = self.client.api(resource).within(namespace);
        let mut names = Vec::new();
        let pick = |object: Value| {
            if (due(&object) && !object.is_terminating()) || !object.annotation(NUDGE).is_empty() {
                names.push(object.name().to_owned());
            }
        };
        api.for_each(Scope::default(), pick).await?;
        let mut outcome = Ok(());
        for name in &names {
            for value in [Some("true"), None] {
                let patch = json!({"metadata": {"annotations": {NUDGE: value}}});
                outcome = outcome.and(api.merge(name, &patch).await.unless_raced().map(drop));
            }
        }
        outcome.map(|()| names.into_iter().next())
    }

    /// The relay makes its exceptions only while the tenant wakes, so that lasts until all of its
    /// webhooks have pods.
    async fn sleeping_webhook(&self, tenant: &TenantEntry) -> Awaited {
        for stage in Stage::BOTH {
            for webhook in self.directory.webhooks(&tenant.name, stage) {
                if self.relay.lacks_pods(tenant, &webhook).await {
                    return Some(format!(
                        "waiting for a ready pod of the webhook {}",
                        webhook.name()
                    ));
                }
            }
        }
        None
    }
}

fn lacks_replicas(workload: &Value) -> bool {
    count(workload, "spec.replicas") > 0 && count(workload, "status.replicas") == 0
}

fn lacks_daemons(set: &Value) -> bool {
    count(set, "status.desiredNumberScheduled") > 0
        && count(set, "status.currentNumberScheduled") == 0
}

fn count(object: &Value, path: &str) -> u64 {
    object.at(path).as_u64().unwrap_or_default()
}
