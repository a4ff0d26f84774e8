//! The Nodes that virtual pods are bound to, where the host's may be read.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Link, Queue};
use serde_json::Value;

use super::references::follow_links;
use crate::{
    context::Context,
    engine::{Mirror, Task},
    resources::{NODES, PODS},
};

/// Mirrors the host's nodes that are in use, or all that the node selector allows.
pub(super) fn real(context: &Arc<Context>) -> Task {
    let nodes = context.host.cache(&NODES, context.host_scope(&NODES));
    let all = context.options.sync_all_nodes;
    let selector = context.options.node_selector.clone();
    Mirror::start(context, &NODES, |queue| {
        let users = Users::new(context, queue);
        let queue = queue.clone();
        nodes.on_change(move |change| queue.add(change.key.clone()));
        move |key: &Key| {
            let mut node = nodes.get(key)?;
            let is_selected = selector
                .iter()
                .all(|(key, value)| node["metadata"]["labels"][key] == **value);
            // These tell of other tenants' workloads.
            [
                "status.images",
                "status.volumesInUse",
                "status.volumesAttached",
            ]
            .iter()
            .for_each(|path| drop(node.remove(path)));
            ((all && is_selected) || users.exist(key)).then_some(node)
        }
    })
}

/// A link to the node that a pod is bound to.
pub(super) fn node_link(pod: &Value) -> Vec<Link> {
    let link = pod
        .has("spec.nodeName")
        .then(|| Link::new("nodes", Key::cluster(pod.text("spec.nodeName"))));
    link.into_iter().collect()
}

/// The pods of both sides. A node that went before its last virtual pod would get that pod deleted.
pub(super) struct Users(Vec<Arc<Cache>>);

impl Users {
    pub(super) fn new(context: &Context, queue: &Queue) -> Self {
        let pods = context
            .host_pods()
            .map(|copies| [copies, context.originals(&PODS)]);
        for pods in pods.iter().flatten() {
            pods.link_by(node_link);
            follow_links(pods, "nodes", queue);
        }
        Self(pods.into_iter().flatten().collect())
    }

    pub(super) fn exist(&self, node: &Key) -> bool {
        self.0.iter().any(|pods| {
            pods.first_linking(&Link::new("nodes", node.clone()))
                .is_some()
        })
    }
}
