//! What the host's pods have shown of their nodes.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
};

use kubeveil_controller::{Json, Key, Queue};
use serde_json::Value;

use crate::{context::Context, resources::paths};

#[derive(Clone, Default, PartialEq)]
pub(super) struct NodeFacts {
    pub(super) addresses: Vec<String>,
    pub(super) labels: BTreeMap<String, String>,
    /// By their keys.
    pub(super) taints: BTreeMap<String, Value>,
}

#[derive(Clone)]
pub(super) struct KnownNodes {
    nodes: Arc<Mutex<HashMap<Key, NodeFacts>>>,
    shown: Queue,
}

impl KnownNodes {
    /// `shown` gets each node of which there is news.
    pub(super) fn new(context: &Context, shown: &Queue) -> Self {
        let known_nodes = Self {
            nodes: Arc::default(),
            shown: shown.clone(),
        };
        if let Some(pods) = context.host_pods() {
            let known_nodes = known_nodes.clone();
            pods.on_change(move |change| known_nodes.learn_from(change.object));
        }
        known_nodes
    }

    pub(super) fn of(&self, node: &Key) -> NodeFacts {
        self.nodes
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(node)
            .cloned()
            .unwrap_or_default()
    }

    pub(super) fn forget(&self, node: &Key) {
        self.nodes
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(node);
    }

    pub(super) fn change(&self, node: &Key, edit: impl FnOnce(&mut NodeFacts)) {
        let mut nodes = self.nodes.lock().unwrap_or_else(PoisonError::into_inner);
        let before = nodes.get(node).cloned().unwrap_or_default();
        let mut after = before.clone();
        edit(&mut after);
        if after != before {
            nodes.insert(node.clone(), after);
            self.shown.add(node.clone());
        }
    }

    fn learn_from(&self, pod: &Value) {
        if !pod.has(paths::NODE_NAME) || pod.text(paths::PHASE) == "Failed" {
            return;
        }
        self.change(&Key::cluster(pod.text(paths::NODE_NAME)), |facts| {
            let all = Vec::from_iter(
                pod.items("status.hostIPs")
                    .iter()
                    .map(|entry| entry.text("ip").to_owned()),
            );
            if !all.is_empty() {
                facts.addresses = all;
            }
            // The node has what the pod asked for. From 1.35 on, the host also gives a pod its
            // node's topology.
            let topology = pod
                .entries(paths::LABELS)
                .filter(|(key, _)| key.starts_with("topology.kubernetes.io/"));
            let labels = topology.chain(pod.entries("spec.nodeSelector"));
            facts
                .labels
                .extend(labels.map(|(key, value)| (key.to_owned(), value.to_owned())));
        });
    }
}
