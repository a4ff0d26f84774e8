//! One pass that deletes a tenant's pods. Those that have finished stay, with their logs.

use std::collections::HashSet;

use kubeveil_controller::{Json, Scope};
use serde_json::{Value, json};

use super::{Awaited, Sleeper, jobs};
use crate::directory::TenantEntry;
use crate::host::resources::PODS;
use crate::host::{HostError, Outcome};
use crate::quota::has_ended;

/// The kinds whose controllers, which are the host's, make a deleted pod again.
const REPLACING: [(&str, &str); 5] = [
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("batch/v1", "Job"),
    ("v1", "ReplicationController"),
];

#[derive(Clone, Copy, PartialEq)]
enum Keeper {
    Workload,
    /// An operator of the tenant's. It could take the deletion for a failure, so its pods go last.
    Operator,
    Nobody,
}

/// A pod that has not ended.
struct Running {
    namespace: String,
    name: String,
    uid: String,
    keeper: Keeper,
    /// It is being deleted, or its Job's controller is about to do that.
    is_going: bool,
}

impl Sleeper {
    pub(super) async fn stop_pods(&self, tenant: &TenantEntry) -> Result<Awaited, HostError> {
        let stop = |namespace| self.stop_namespace(tenant, namespace);
        let found = self.in_each_namespace(tenant, stop).await?;
        let pods = Vec::from_iter(found.into_iter().flatten());
        if pods.iter().all(|pod| pod.keeper == Keeper::Operator) {
            for pod in &pods {
                self.stop_pod(tenant, pod).await?;
            }
        }
        let awaited = pods.iter().min_by_key(|pod| pod.keeper == Keeper::Operator);
        Ok(awaited.map(|pod| format!("waiting for the pod {}/{} to go", pod.namespace, pod.name)))
    }

    /// Returns the pods that it has found. Only a pass that finds none shows that all are gone.
    async fn stop_namespace(
        &self,
        tenant: &TenantEntry,
        namespace: String,
    ) -> Result<Vec<Running>, HostError> {
        let stopping_jobs = jobs::suspend(&self.client, &namespace).await?;
        let mut pods = Vec::new();
        let keep = |pod: Value| pods.extend(Running::of(&pod, &stopping_jobs));
        self.client
            .api(&PODS)
            .within(&namespace)
            .for_each(Scope::default(), keep)
            .await?;
        let mut outcome = Ok(());
        for pod in pods.iter().filter(|pod| pod.keeper != Keeper::Operator) {
            outcome = outcome.and(self.stop_pod(tenant, pod).await);
        }
        outcome.map(|()| pods)
    }

    async fn stop_pod(&self, tenant: &TenantEntry, pod: &Running) -> Result<(), HostError> {
        // A pass over many pods takes long, and a person may have come meanwhile.
        let now = self.directory.tenant(tenant.name.as_str());
        let is_wanted =
            now.is_some_and(|now| now.object().sleep().is_some_and(|sleep| sleep.is_wanted()));
        if pod.is_going || !is_wanted {
            return Ok(());
        }
        let api = self.client.api(&PODS).within(&pod.namespace);
        if pod.keeper != Keeper::Workload {
            let is_unchanged =
                |live: &Value| live.uid() == pod.uid && !live.is_terminating() && !has_ended(live);
            let Some(live) = api.get(&pod.name).await?.filter(is_unchanged) else {
                return Ok(());
            };
            self.save_pod(tenant, live).await?;
        }
        api.delete_if(&pod.name, json!({"uid": pod.uid}))
            .await
            .unless_raced()
            .map(drop)
    }
}

impl Running {
    fn of(pod: &Value, stopping_jobs: &HashSet<String>) -> Option<Self> {
        if has_ended(pod) {
            return None;
        }
        let mut owners = pod.items("metadata.ownerReferences").iter();
        let owner = owners.find(|owner| owner["controller"] == true);
        let keeper = match owner.map(|owner| (owner.text("apiVersion"), owner.text("kind"))) {
            Some(kind) if REPLACING.contains(&kind) => Keeper::Workload,
            Some(_) => Keeper::Operator,
            None => Keeper::Nobody,
        };
        Some(Self {
            namespace: pod.namespace().into(),
            name: pod.name().into(),
            uid: pod.uid().into(),
            keeper,
            is_going: pod.is_terminating()
                || owner.is_some_and(|owner| stopping_jobs.contains(owner.text("uid"))),
        })
    }
}
