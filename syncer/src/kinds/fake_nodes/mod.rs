//! A fake Node for each host node in use. The host's nodes need not be readable: their pods tell of
//! them.

mod facts;
mod misplaced;

use std::sync::Arc;

use kubeveil_controller::{Json, Key};
use serde_json::{Value, json};

use self::facts::{KnownNodes, NodeFacts};
use super::{Behaviour, BuiltInKind, nodes::PodsOnNodes};
use crate::{
    context::Context,
    engine::{MirrorController, Task},
    names::fit,
    resources::{NODES, PODS, paths},
    switches::Switches,
};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "fake-nodes",
    is_on_by_default: true,
    // The virtual nodes stay when this is switched off, because pods are bound to them.
    manages: &[],
    tasks,
    behaviour: Behaviour {
        depends_on: || vec![PODS],
        conflict,
        is_idle: |on, on_host| on.syncs(&NODES) || !on_host.syncs(&PODS),
        ..Behaviour::PLAIN
    },
};

fn conflict(on: &Switches) -> Option<&'static str> {
    let lacks_nodes = on.syncs(&PODS) && !on.syncs(&NODES) && !on.has(KIND.name);
    lacks_nodes.then_some("pods need nodes or fake-nodes, to be bound to")
}

fn tasks(context: &Arc<Context>) -> Vec<Task> {
    let mut tasks = Vec::new();
    let mirror = MirrorController::start(context, &NODES, |queue| {
        let pods = PodsOnNodes::new(context, queue);
        let known_nodes = KnownNodes::new(context, queue);
        let context = context.clone();
        tasks.extend(misplaced::start(&context, &known_nodes));
        move |key: &Key| {
            if !pods.any_on(key) {
                known_nodes.forget(key);
                return None;
            }
            Some(fake_node(&context, &key.name, known_nodes.of(key)))
        }
    });
    tasks.push(mirror);
    tasks
}

fn fake_node(context: &Context, name: &str, facts: NodeFacts) -> Value {
    let labels = labels(context, name, &facts);
    let mut addresses = Vec::new();
    for address in &facts.addresses {
        addresses.push(json!({"type": "InternalIP", "address": address}));
    }
    addresses.push(json!({"type": "Hostname", "address": name}));
    let resources =
        json!({"cpu": "16", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "110"});

    // Empty fields are spelled out, so that the status equals what is stored.
    let mut node = json!({
        "spec": {},
        "status": {
            "addresses": addresses,
            "allocatable": resources,
            "capacity": resources,
            "conditions": [{
                "type": "Ready",
                "status": "True",
                "reason": "KubeletReady",
                "message": "a stand-in for a host node",
                "lastHeartbeatTime": null,
                "lastTransitionTime": null,
            }],
            "nodeInfo": {
                "architecture": labels["kubernetes.io/arch"],
                "operatingSystem": labels["kubernetes.io/os"],
                "kubeletVersion": context.host_version.git_version,
                "bootID": "", "containerRuntimeVersion": "", "kernelVersion": "",
                "kubeProxyVersion": "", "machineID": "", "osImage": "", "systemUUID": "",
            },
        },
    });

    node.set(paths::LABELS, labels);
    node.set(paths::TAINTS, Vec::from_iter(facts.taints.into_values()));
    node
}

fn labels(context: &Context, name: &str, facts: &NodeFacts) -> Value {
    // Until a pod has shown otherwise, a node is taken to be like the host's API server.
    let mut labels = json!({
        "kubernetes.io/arch": context.host_version.platform.rsplit('/').next(),
        "kubernetes.io/hostname": fit(name.to_owned()),
        "kubernetes.io/os": "linux",
        "vcluster.loft.sh/fake-node": "true",
    });
    for (key, value) in &facts.labels {
        labels[key] = value.as_str().into();
    }
    for (key, value) in &context.options.node_selector {
        labels[key] = value.as_str().into();
    }
    labels
}
