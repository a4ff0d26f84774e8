//! Suspends a sleeping tenant's Jobs. A Job would count a pod that is deleted as a failure, and
//! its deadline would go on running.

use std::collections::HashSet;

use kubeveil_controller::{Json, Scope};
use serde_json::{Value, json};

use crate::host::resources::JOBS;
use crate::host::{Client, HostError, Outcome, poll_until};

/// Tells the Jobs that we have suspended from those that the tenant has.
const SUSPENDED_BY_US: &str = "kubeveil.dev/suspended-for-sleep";
const HOSTS_CONTROLLER: &str = "kubernetes.io/job-controller";

/// Returns the UIDs of the Jobs whose pods the host's controller has yet to stop.
pub(super) async fn suspend(
    client: &Client,
    namespace: &str,
) -> Result<HashSet<String>, HostError> {
    let mut running = Vec::new();
    let mut stopping = HashSet::new();
    let sort = |job: Value| {
        if !is_unfinished(&job) {
            return;
        }
        if !is_suspended(&job) {
            running.push(job.name().to_owned());
        }
        let has_stopped = is_suspended(&job) && has_condition(&job, "Suspended");
        if !has_stopped && ["", HOSTS_CONTROLLER].contains(&job.text("spec.managedBy")) {
            stopping.insert(job.uid().to_owned());
        }
    };
    client
        .api(&JOBS)
        .within(namespace)
        .for_each(Scope::default(), sort)
        .await?;
    for name in running {
        set_suspended(client, namespace, &name, true).await?;
    }
    Ok(stopping)
}

pub(super) async fn resume(client: &Client, namespace: &str) -> Result<(), HostError> {
    let mut ours = Vec::new();
    let pick = |job: Value| {
        if is_ours(&job) {
            ours.push(job.name().to_owned());
        }
    };
    let api = client.api(&JOBS).within(namespace).metadata_only();
    api.for_each(Scope::default(), pick).await?;
    for name in ours {
        set_suspended(client, namespace, &name, false).await?;
    }
    Ok(())
}

/// Whether a Job should have a pod, and has none.
pub(super) fn lacks_pods(job: &Value) -> bool {
    is_unfinished(job)
        && !is_suspended(job)
        && job.at("spec.parallelism") != 0
        && !job.has("status.active")
}

/// The mark and the field change in one write, so no crash can part them.
async fn set_suspended(
    client: &Client,
    namespace: &str,
    name: &str,
    is_on: bool,
) -> Result<(), HostError> {
    let api = client.api(&JOBS).within(namespace);
    poll_until(format!("update the Job {namespace}/{name}"), || async {
        let is_due = |job: &Value| {
            if is_on {
                !is_suspended(job)
            } else {
                is_ours(job)
            }
        };
        let Some(job) = api.get(name).await?.filter(is_due) else {
            return Ok(true);
        };
        let patch = json!({
            "metadata": {
                "resourceVersion": job.resource_version(),
                "annotations": {SUSPENDED_BY_US: is_on.then_some("true")},
            },
            "spec": {"suspend": is_on},
        });
        Ok(api.merge(name, &patch).await.unless_raced()?.is_some())
    })
    .await
}

fn is_ours(job: &Value) -> bool {
    !job.annotation(SUSPENDED_BY_US).is_empty()
}

fn is_suspended(job: &Value) -> bool {
    job.at("spec.suspend") == true
}

fn is_unfinished(job: &Value) -> bool {
    !job.is_terminating() && !has_condition(job, "Complete") && !has_condition(job, "Failed")
}

fn has_condition(job: &Value, kind: &str) -> bool {
    let mut conditions = job.items("status.conditions").iter();
    conditions.any(|one| one["type"] == kind && one["status"] == "True")
}
