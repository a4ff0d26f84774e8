//! A DaemonSet makes a pod for each node that it sees. Where the host's scheduler then names a
//! taint, the fake node gets that taint, and the pod goes.

use std::{sync::Arc, time::Duration};

use kubeveil_controller::{Cache, Json, Key, Next, Queue};
use serde_json::{Value, json};

use super::facts::KnownNodes;
use crate::{
    context::Context,
    engine::{self, Reconcile, Reporter, SyncError, Task},
    names::markers,
    resources::{NODES, PODS, paths},
};

/// Nothing tells when a taint is lifted, so DaemonSets try again after this long.
const TAINT_LIFETIME: Duration = Duration::from_secs(600);
/// For a scheduler that does not say which taint it was.
const UNNAMED_TAINT: &str = "kubeveil.dev/host-taint";

pub(super) fn start(context: &Arc<Context>, known_nodes: &KnownNodes) -> Option<Task> {
    let copies = context.host_pods()?;
    let (queue, workers) = Queue::new();
    copies.on_change(move |change| {
        if obstacle(change.object).is_some() {
            queue.add(change.key.clone());
        }
    });

    let controller = Misplaced {
        context: context.clone(),
        known_nodes: known_nodes.clone(),
        reporter: Reporter::default(),
        copies,
        pods: context.originals(&PODS),
        nodes: context.originals(&NODES),
    };
    Some(engine::task(workers, Arc::new(controller)))
}

struct Misplaced {
    context: Arc<Context>,
    known_nodes: KnownNodes,
    reporter: Reporter,
    copies: Arc<Cache>,
    pods: Arc<Cache>,
    nodes: Arc<Cache>,
}

impl Misplaced {
    async fn withdraw(&self, copy: &Value) -> Result<Next, SyncError> {
        let original = self
            .context
            .names
            .origin(&PODS, copy)
            .and_then(|key| self.pods.get(&key));
        let original = original.filter(|pod| pod.uid() == copy.annotation(markers::OBJECT_UID));
        let (Some(original), Some((node, taint))) = (original, obstacle(copy)) else {
            return Ok(Next::Settled);
        };

        // The DaemonSet would make a pod that tolerates the taint again at once.
        let tolerates =
            |toleration: &Value| ["", taint.text("key")].contains(&toleration.text("key"));
        if original.items("spec.tolerations").iter().any(tolerates) {
            return Ok(Next::Settled);
        }

        let Some(shown) = self.nodes.get(&node) else {
            return Ok(Next::Settled);
        };
        // The node must show the taint first, or the DaemonSet would replace the pod.
        if !shown.items(paths::TAINTS).contains(&taint) {
            self.learn(node, taint);
            return Err(SyncError::StaleCache);
        }

        engine::delete(&self.pods, &original, None)
            .await
            .map(|()| Next::Settled)
    }

    fn learn(&self, node: Key, taint: Value) {
        let known_nodes = self.known_nodes.clone();
        let key = taint.text("key").to_owned();
        let mut is_new = false;
        known_nodes.change(&node, |facts| {
            is_new = facts.taints.insert(key.clone(), taint).is_none()
        });
        if is_new {
            tokio::spawn(async move {
                tokio::time::sleep(TAINT_LIFETIME).await;
                known_nodes.change(&node, |facts| drop(facts.taints.remove(&key)));
            });
        }
    }
}

impl Reconcile for Misplaced {
    async fn reconcile(&self, key: Key) -> Next {
        let outcome = self
            .withdraw(&self.copies.get(&key).unwrap_or_default())
            .await;
        self.reporter
            .finish(&self.context, &PODS, &key, None, outcome)
            .await
    }
}

/// The node that a DaemonSet's host pod is meant for, and the taint that keeps it off.
fn obstacle(copy: &Value) -> Option<(Key, Value)> {
    if copy.annotation(markers::DAEMON_SET_POD) != "true" || copy.has(paths::NODE_NAME) {
        return None;
    }
    let conditions = copy.items(paths::CONDITIONS);
    let scheduled = conditions
        .iter()
        .find(|condition| condition["type"] == "PodScheduled")?;
    let taint = untolerated_taint(scheduled.text("message"))?;

    // A DaemonSet pins each of its pods to a node with this one term.
    let affinity = copy.at("spec.affinity.nodeAffinity");
    let terms = affinity.at("requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms");
    let node = terms[0]["matchFields"][0]["values"][0].as_str()?;
    Some((Key::cluster(node), taint))
}

/// Reads the scheduler's words, as in `1 node(s) had untolerated taint {KEY: VALUE}`.
fn untolerated_taint(message: &str) -> Option<Value> {
    let (_, rest) = message.split_once("untolerated taint")?;
    let in_braces = rest
        .strip_prefix(" {")
        .and_then(|rest| rest.split_once('}'));
    let named = in_braces.and_then(|(inside, _)| inside.split_once(':'));
    let (key, value) = named.unwrap_or((UNNAMED_TAINT, ""));

    let mut taint = json!({"key": key, "effect": "NoSchedule"});
    if !value.trim().is_empty() {
        taint.set("value", value.trim());
    }
    Some(taint)
}
