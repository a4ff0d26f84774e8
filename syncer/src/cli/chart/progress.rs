//! Waiting with one deadline for a whole command, and saying for what.

use std::time::Duration;

use kubeveil_controller::{Json, Scope};
use kubeveil_program::{Deletion, parse_duration};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{LOOK_EVERY, REPLICAS, Release};
use crate::{
    Error,
    error::Doing,
    resources::{CLAIMS, EVENTS, PODS, paths},
};

#[derive(clap::Args)]
pub(crate) struct Timeout {
    /// How long to wait in all
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
}

pub(crate) struct Progress {
    limit: Duration,
    deadline: Instant,
}

impl Timeout {
    pub(crate) fn start(&self) -> Progress {
        Progress::within(self.timeout)
    }
}

impl Progress {
    pub(crate) fn within(limit: Duration) -> Self {
        Self {
            limit,
            deadline: Instant::now() + limit,
        }
    }

    /// The time that is left, rounded up to whole seconds.
    pub(crate) fn left(&self) -> Duration {
        Duration::from_secs(
            self.deadline
                .saturating_duration_since(Instant::now())
                .as_secs()
                + 1,
        )
    }

    /// Asks until `obstacle` names none, and prints each new one.
    pub(crate) async fn until(
        &self,
        obstacle: impl AsyncFn() -> Result<Option<String>, Error>,
    ) -> Result<(), Error> {
        let mut shown = String::new();
        while let Some(what) = obstacle().await? {
            // Events and logs can hold a tenant's text, which must not steer the terminal.
            let what = what.replace(char::is_control, " ");
            if Instant::now() > self.deadline {
                return Err(Error::Timeout {
                    what,
                    limit: self.limit,
                });
            }
            if what != shown {
                eprintln!("waiting for {what}");
                shown = what;
            }
            sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    pub(crate) async fn delete(&self, deletion: &Deletion) -> Result<(), Error> {
        let progress = |remaining: &_| eprintln!("waiting for {remaining}");
        deletion
            .run(self.left(), progress)
            .await
            .doing("finish a deletion")
    }
}

impl Release {
    /// Waits until a replica of the chart's present version serves.
    pub(crate) async fn await_ready(&self, progress: &Progress) -> Result<(), Error> {
        progress.until(async || self.obstacle().await).await
    }

    /// Fails if it has no replica to wait for.
    pub(crate) async fn running_set(&self) -> Result<Value, Error> {
        let set = self.stateful_set().await?;
        if *set.at(REPLICAS) == 0 {
            let advice = format!(
                "it is paused; run `kubeveil-syncer resume {}`",
                self.names.cluster
            );
            return Err(Error::failed(format!("reach {}", self.key()), advice));
        }
        Ok(set)
    }

    async fn obstacle(&self) -> Result<Option<String>, Error> {
        let set = self.running_set().await?;
        let is_observed = set.at("status.observedGeneration") == set.at("metadata.generation");
        let mut pods = self.list(&PODS, &self.scope()).await?;
        pods.retain(|pod| {
            is_observed
                && !pod.is_terminating()
                && pod.label("controller-revision-hash") == set.text("status.updateRevision")
        });
        if pods.iter().any(is_ready) {
            return Ok(None);
        }
        Ok(Some(match pods.first() {
            Some(pod) => self
                .what_pod_needs(pod)
                .await?
                .unwrap_or_else(|| "the control plane to start".into()),
            None => with_cause(
                "the control plane's pod to be made",
                &self.last_warning(&set).await?,
            ),
        }))
    }

    /// What keeps a pod's containers from running, if anything does.
    pub(super) async fn what_pod_needs(&self, pod: &Value) -> Result<Option<String>, Error> {
        if !pod.has(paths::NODE_NAME) {
            return self.what_placement_needs(pod).await.map(Some);
        }
        let containers = pod.items("status.containerStatuses");
        let stopped = containers
            .iter()
            .find(|container| !container.has("state.running"));
        if !containers.is_empty() && stopped.is_none() {
            return Ok(None);
        }

        let container = stopped.unwrap_or(&Value::Null);
        let ends = ["state.terminated", "lastState.terminated"].map(|path| container.at(path));
        Ok(Some(
            if let Some(end) = ends.iter().find(|end| end.is_object()) {
                let what = format!("the container {}, which has failed", container.text("name"));
                with_cause(&what, &last_words(end.text("message")))
            } else if container.text("state.waiting.reason").contains("Image") {
                let what = format!("the image {}", container.text("image"));
                with_cause(
                    &what,
                    "it cannot be pulled; check image.repository and imagePullSecrets",
                )
            } else {
                let what = format!(
                    "the node {} to start {}",
                    pod.text(paths::NODE_NAME),
                    pod.name()
                );
                with_cause(&what, &self.last_warning(pod).await?)
            },
        ))
    }

    async fn what_placement_needs(&self, pod: &Value) -> Result<String, Error> {
        for volume in pod
            .items(paths::VOLUMES)
            .iter()
            .filter(|volume| volume.has("persistentVolumeClaim"))
        {
            let name = volume.text("persistentVolumeClaim.claimName");
            if let Some(claim) = self.get(&CLAIMS, name).await?
                && claim.text(paths::PHASE) != "Bound"
            {
                // The binder's complaints are no warnings.
                let cause = self.last_message(&claim, "").await?;
                return Ok(with_cause(
                    &format!("a volume for the claim {name}"),
                    &cause,
                ));
            }
        }
        Ok(with_cause(
            &format!("a node for {}", pod.name()),
            &self.last_warning(pod).await?,
        ))
    }

    async fn last_warning(&self, object: &Value) -> Result<String, Error> {
        self.last_message(object, ",type=Warning").await
    }

    async fn last_message(&self, object: &Value, further_fields: &str) -> Result<String, Error> {
        let fields = format!("involvedObject.uid={}{further_fields}", object.uid());
        let events = self
            .list(
                &EVENTS,
                &Scope::namespace(object.namespace()).with_fields(fields),
            )
            .await?;
        let latest = events.iter().max_by_key(|event| event.version());
        Ok(latest.map_or("", |event| event.text("message")).to_owned())
    }
}

pub(super) fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod.items(paths::CONDITIONS).iter();
    !pod.is_terminating()
        && conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

fn with_cause(what: &str, cause: &str) -> String {
    match cause {
        "" => what.to_owned(),
        cause => format!("{what} ({cause})"),
    }
}

/// The last line of a log, or its message if that line is JSON.
fn last_words(log: &str) -> String {
    let line = log.trim_end().lines().last().unwrap_or_default();
    let entry: Value = serde_json::from_str(line).unwrap_or_default();
    entry["message"].as_str().unwrap_or(line).to_owned()
}
