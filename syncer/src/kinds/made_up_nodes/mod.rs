//! A stand-in for each host node in use. The host's nodes need not be readable: their pods tell of
//! them.

mod facts;
mod misplaced;

use std::sync::Arc;

use kubeveil_controller::{Json, Key};
use serde_json::{Value, json};

use self::facts::{Facts, Knowledge};
use super::nodes::Users;
use crate::{
    context::Context,
    engine::{Mirror, Task},
    names::fit,
    resources::NODES,
};

pub(super) fn tasks(context: &Arc<Context>) -> Vec<Task> {
    let mut tasks = Vec::new();
    let mirror = Mirror::start(context, &NODES, |queue| {
        let users = Users::new(context, queue);
        let knowledge = Knowledge::new(context, queue);
        let context = context.clone();
        tasks.extend(misplaced::start(&context, &knowledge));
        move |key: &Key| {
            if !users.exist(key) {
                knowledge.forget(key);
                return None;
            }
            Some(stand_in(&context, &key.name, knowledge.of(key)))
        }
    });
    tasks.push(mirror);
    tasks
}

fn stand_in(context: &Context, name: &str, facts: Facts) -> Value {
    // Until a pod has shown otherwise, a node is taken to be like the host's API server.
    let host = &context.host_version;
    let mut labels = json!({
        "kubernetes.io/arch": host.platform.rsplit('/').next(),
        "kubernetes.io/hostname": fit(name.to_owned()),
        "kubernetes.io/os": "linux",
        "vcluster.loft.sh/fake-node": "true",
    });
    for (key, value) in facts
        .labels
        .into_iter()
        .chain(context.options.node_selector.iter().cloned())
    {
        labels[key] = value.into();
    }
    let internal = facts
        .addresses
        .iter()
        .map(|address| json!({"type": "InternalIP", "address": address}));
    let addresses = Vec::from_iter(internal.chain([json!({"type": "Hostname", "address": name})]));
    let resources =
        json!({"cpu": "16", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "110"});
    let mut node = json!({
        "spec": {},
        "status": {
            "addresses": addresses,
            "allocatable": resources,
            "capacity": resources,
            "conditions": [{
                "type": "Ready", "status": "True", "reason": "KubeletReady", "message": "a stand-in for a host node",
                "lastHeartbeatTime": null, "lastTransitionTime": null,
            }],
            // With every field, so that it equals what is stored.
            "nodeInfo": {
                "architecture": labels["kubernetes.io/arch"], "operatingSystem": labels["kubernetes.io/os"],
                "kubeletVersion": host.git_version, "bootID": "", "containerRuntimeVersion": "", "kernelVersion": "",
                "kubeProxyVersion": "", "machineID": "", "osImage": "", "systemUUID": "",
            },
        },
    });
    node.set("metadata.labels", labels);
    node.set("spec.taints", Vec::from_iter(facts.taints.into_values()));
    node
}
