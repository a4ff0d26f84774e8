//! The nodes that have a tenant's pods, without what they say of other tenants.

use futures_util::future::BoxFuture;
use kubeveil_controller::Json;
use kubeveil_proxy::Status;
use kubeveil_view::{Form, Share};
use serde_json::Value;

use super::contract::{Context, Kind, Serving};
use super::redaction::{METADATA, keep_only, object_of};

pub(super) const KINDS: &[Kind] = &[
    Kind::new("", "nodes", Serving::Filtered(nodes)),
    Kind::new("storage.k8s.io", "csinodes", Serving::Filtered(nodes)),
    Kind::new("metrics.k8s.io", "nodes", Serving::Filtered(metrics)),
    // The sorts of device that the nodes have.
    Kind::new("resource.k8s.io", "deviceclasses", Serving::READ_ALL),
];

/// What shows of a Node or a CSINode. Images, volumes and annotations tell of others' workloads,
/// and so may a field of a later Kubernetes.
const SHOWN: &[&str] = &[
    "spec.drivers",
    "spec.podCIDR",
    "spec.podCIDRs",
    "spec.providerID",
    "spec.taints",
    "spec.unschedulable",
    "status.addresses",
    "status.allocatable",
    "status.capacity",
    "status.conditions",
    "status.daemonEndpoints",
    "status.features",
    "status.nodeInfo",
    "status.runtimeHandlers",
];

fn nodes(context: &Context) -> BoxFuture<'_, Result<Option<Share>, Status>> {
    Box::pin(async move {
        if context.schema.shows_whole_nodes() {
            return Ok(None);
        }
        let share = if context.tenant.spec().allow.all_nodes {
            Share::new(|_| true)
        } else {
            context
                .directory
                .nodes()
                .share(&context.tenant.name)
                .await?
        };
        Ok(Some(share.converted_by(redact)))
    })
}

/// A node's usage is mostly that of others.
fn metrics(context: &Context) -> BoxFuture<'_, Result<Option<Share>, Status>> {
    let is_allowed = context.schema.shows_whole_nodes() || context.tenant.spec().allow.all_nodes;
    Box::pin(async move { Ok((!is_allowed).then(Share::empty)) })
}

fn redact(item: &mut Value, form: Form) -> bool {
    let node = object_of(item, form);
    keep_only(node, &[METADATA, SHOWN]);
    // A problem detector quotes the log line that it found, which may be about any pod.
    for condition in node.items_mut("status.conditions") {
        if !condition.text("reason").starts_with("Kubelet") {
            Json::remove(condition, "message");
        }
    }
    true
}
