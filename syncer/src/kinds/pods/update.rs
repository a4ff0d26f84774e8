//! The few changes that a running pod allows.

use kubeveil_controller::Json;
use kubeveil_program::guards::Allow;
use serde_json::{Value, json};

use super::{environment::translate_container, placement};
use crate::{Names, engine::Write, kinds::common::References, names::digest};

const EPHEMERAL_CONTAINERS: &str = "spec.ephemeralContainers";

/// On a copy: the digest of the virtual spec that was last sent. While the digest is the same, what
/// the host's admission changed is left alone.
pub(super) const SPEC_DIGEST: &str = "kubeveil.dev/spec-digest";
/// The scheduling gates that came from the tenant. Any other is the host's to lift.
const OWN_GATES: &str = "kubeveil.dev/scheduling-gates";

const NODE_AFFINITY: &str = "affinity.nodeAffinity";
const STARTED_WITH: [&str; 2] = ["initContainers", "containers"];

pub(super) fn spec_digest(pod: &Value) -> String {
    let spec = &pod["spec"];
    let containers = STARTED_WITH.iter().flat_map(|list| spec.items(list));
    let mut parts: Vec<_> = containers
        .flat_map(|container| [&container["image"], &container["resources"]])
        .collect();
    parts.extend(
        [
            "activeDeadlineSeconds",
            "tolerations",
            "schedulingGates",
            "ephemeralContainers",
        ]
        .map(|field| &spec[field]),
    );
    parts.extend([&spec["nodeSelector"], spec.at(NODE_AFFINITY)]);
    digest(&serde_json::to_string(&parts).unwrap_or_default())
}

/// Whether the copy's spec lacks a change to the original's.
pub(super) fn is_due(original: &Value, copy: &Value) -> bool {
    // A new copy has the digest already, but cannot be created with ephemeral containers.
    let lacks = |container| named(copy.items(EPHEMERAL_CONTAINERS), container).is_none();
    // A pod that vcluster made has no digest. It may run under another name for its image, which
    // must not be changed back.
    let sent = copy.annotation(SPEC_DIGEST);
    (!sent.is_empty() && sent != spec_digest(original))
        || original.items(EPHEMERAL_CONTAINERS).iter().any(lacks)
}

pub(super) fn remember_gates(original: &Value, copy: &mut Value) {
    let gates: Vec<_> = original
        .items("spec.schedulingGates")
        .iter()
        .map(|gate| gate.text("name"))
        .collect();
    if !gates.is_empty() {
        copy["metadata"]["annotations"][OWN_GATES] = gates.join("\n").into();
    }
}

pub(super) fn merge_spec(
    names: &Names,
    references: &References,
    allow: &Allow,
    original: &Value,
    copy: &mut Value,
) {
    let own_gates = copy.annotation(OWN_GATES).to_owned();
    let wanted = &original["spec"];
    let spec = &mut copy["spec"];

    merge_containers(wanted, spec);
    if wanted.has("activeDeadlineSeconds") {
        spec.set(
            "activeDeadlineSeconds",
            wanted["activeDeadlineSeconds"].clone(),
        );
    }
    merge_tolerations(&placement::tolerations(wanted, allow), spec);

    // While a pod is gated, a queueing controller may narrow where it can run.
    if spec.has("schedulingGates") {
        merge_node_constraints(wanted, spec);
    }
    spec.retain("schedulingGates", |gate| {
        let is_tenants = own_gates.lines().any(|own| gate["name"] == own);
        !is_tenants || wanted.items("schedulingGates").contains(gate)
    });

    add_ephemeral_containers(names, references, original, spec);
}

/// Images and resources can change. A container that the host has injected is left alone.
fn merge_containers(wanted: &Value, spec: &mut Value) {
    for list in STARTED_WITH {
        for container in spec.items_mut(list) {
            let Some(wanted) = named(wanted.items(list), container) else {
                continue;
            };
            container["image"] = wanted["image"].clone();
            for bound in ["requests", "limits"] {
                for (resource, amount) in wanted["resources"].entries(bound) {
                    container["resources"][bound][resource] = amount.into();
                }
            }
        }
    }
}

/// Kubernetes lets a pod gain tolerations or change their duration, but lose none.
fn merge_tolerations(wanted: &[Value], spec: &mut Value) {
    for toleration in wanted {
        let is_same = |other: &&mut Value| {
            ["key", "operator", "value", "effect"]
                .iter()
                .all(|field| other[field] == toleration[field])
        };
        match spec.items_mut("tolerations").iter_mut().find(is_same) {
            Some(existing) => *existing = toleration.clone(),
            None => spec.push("tolerations", toleration.clone()),
        }
    }
}

fn merge_node_constraints(wanted: &Value, spec: &mut Value) {
    for (key, value) in wanted.entries("nodeSelector") {
        if spec.at("nodeSelector")[key].is_null() {
            spec["nodeSelector"][key] = value.into();
        }
    }
    if wanted.has(NODE_AFFINITY) {
        spec.set(NODE_AFFINITY, wanted.at(NODE_AFFINITY).clone());
    }
}

fn add_ephemeral_containers(
    names: &Names,
    references: &References,
    original: &Value,
    spec: &mut Value,
) {
    let mut renamed = json!({"spec": {"ephemeralContainers": original.at(EPHEMERAL_CONTAINERS)}});
    references.rename(&mut renamed, |_, name| {
        names.namespaced(original.namespace(), name)
    });

    // Without these variables, the kubelet would point the containers at the host's API server.
    let mut variables = Vec::new();
    for variable in spec["containers"][0].items("env") {
        let name = variable.text("name");
        if name.starts_with("KUBERNETES_SERVICE_") || name.starts_with("KUBERNETES_PORT") {
            variables.push((name.to_owned(), variable.text("value").to_owned()));
        }
    }

    for container in renamed.items_mut(EPHEMERAL_CONTAINERS) {
        if named(spec.items("ephemeralContainers"), container).is_none() {
            translate_container(names, &variables, container);
            spec.push("ephemeralContainers", container.take());
        }
    }
}

fn named<'a>(containers: &'a [Value], like: &Value) -> Option<&'a Value> {
    containers
        .iter()
        .find(|container| container["name"] == like["name"])
}

/// The subresources go first: the update of the object itself records the new digest.
pub(super) fn writes(before: &Value, after: &Value) -> Vec<Write> {
    let mut writes = Vec::new();
    if before.at(EPHEMERAL_CONTAINERS) != after.at(EPHEMERAL_CONTAINERS) {
        writes.push(Write::Subresource("ephemeralcontainers"));
    }

    let mut pairs = STARTED_WITH.iter().flat_map(|list| {
        before["spec"]
            .items(list)
            .iter()
            .zip(after["spec"].items(list))
    });

    if pairs.any(|(before, after)| before["resources"] != after["resources"]) {
        writes.push(Write::Subresource("resize"));
    }
    writes.extend(Write::between(before, after));
    writes
}
