//! The Nodes that virtual pods are bound to, where the host's may be read.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Link, Queue};
use serde_json::Value;

use super::{Behaviour, BuiltInKind, common::follow_links};
use crate::{
    context::Context,
    engine::{self, MirrorController, Task},
    resources::{NODES, PODS, paths},
};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "nodes",
    is_on_by_default: false,
    // The virtual nodes stay when this is switched off, because pods are bound to them.
    manages: &[],
    tasks: |context| vec![mirror(context)],
    behaviour: Behaviour {
        depends_on: || vec![PODS],
        ..Behaviour::PLAIN
    },
};

/// These fields of a node tell of other tenants' workloads.
const HIDDEN: [&str; 3] = [
    "status.images",
    "status.volumesInUse",
    "status.volumesAttached",
];

/// Mirrors the host's nodes that are in use, or all that the node selector allows.
fn mirror(context: &Arc<Context>) -> Task {
    let nodes = context.host.cache(&NODES, context.host_scope(&NODES));
    let shows_unused = context.options.sync_all_nodes;
    let selector = context.options.node_selector.clone();

    MirrorController::start(context, &NODES, |queue| {
        let pods = PodsOnNodes::new(context, queue);
        engine::queue_changes(&nodes, queue);
        move |key: &Key| {
            let mut node = nodes.get(key)?;
            for path in HIDDEN {
                node.remove(path);
            }
            let labels = &node["metadata"]["labels"];
            let is_selected = selector.iter().all(|(key, value)| labels[key] == **value);
            ((shows_unused && is_selected) || pods.any_on(key)).then_some(node)
        }
    })
}

/// A link to the node that a pod is bound to.
pub(super) fn node_link(pod: &Value) -> Vec<Link> {
    if !pod.has(paths::NODE_NAME) {
        return Vec::new();
    }
    vec![Link::new("nodes", Key::cluster(pod.text(paths::NODE_NAME)))]
}

/// The pods of both sides, by their nodes. Virtual pods count too, because Kubernetes deletes a
/// pod whose node has gone.
pub(super) struct PodsOnNodes(Vec<Arc<Cache>>);

impl PodsOnNodes {
    /// Also queues each node that gains its first pod or loses its last.
    pub(super) fn new(context: &Context, queue: &Queue) -> Self {
        let caches = match context.host_pods() {
            Some(copies) => vec![copies, context.originals(&PODS)],
            None => Vec::new(),
        };
        for pods in &caches {
            pods.link_by(node_link);
            follow_links(pods, "nodes", queue);
        }
        Self(caches)
    }

    pub(super) fn any_on(&self, node: &Key) -> bool {
        let link = Link::new("nodes", node.clone());
        self.0
            .iter()
            .any(|pods| pods.first_linking(&link).is_some())
    }
}
