//! A pod's status, which comes from the host but for the conditions of its readiness gates.

use kubeveil_controller::Json;
use serde_json::Value;

use kubeveil_program::pod::HOSTS_CONTAINER;

use crate::resources::paths;

/// Conditions that the kubelet removes again. Any other that only the virtual pod has was set
/// there, and stays.
const PASSING_CONDITIONS: [&str; 2] = ["PodResizePending", "PodResizeInProgress"];

const READINESS_GATES: &str = "spec.readinessGates";

const CONTAINERS: [(&str, &str); 3] = [
    ("initContainers", "initContainerStatuses"),
    ("containers", "containerStatuses"),
    ("ephemeralContainers", "ephemeralContainerStatuses"),
];

/// Gives the original the status of its copy, without what only the host's pod has.
pub(super) fn copy_back(copy: &Value, original: &mut Value) {
    let mut status = copy["status"].clone();
    status.set("qosClass", original.at("status.qosClass").clone());

    // The two sides count generations apart.
    status.remove("observedGeneration");
    for condition in status.items_mut("conditions") {
        condition.remove("observedGeneration");
    }

    hide_added_containers(&mut status, original);
    keep_own_conditions(&mut status, original);
    original["status"] = status;
}

/// Neither our own container shows, nor one that the host has injected.
fn hide_added_containers(status: &mut Value, original: &Value) {
    for (declared, list) in CONTAINERS {
        let declared = original["spec"].items(declared);
        status.retain(list, |container| {
            declared.iter().any(|own| own["name"] == container["name"])
        });
        for container in status.items_mut(list) {
            container.retain("volumeMounts", |mount| mount["name"] != HOSTS_CONTAINER);
        }
    }

    for condition in status.items_mut("conditions") {
        let message = condition.text("message");
        if message.contains(HOSTS_CONTAINER) {
            let message = message
                .replace(&format!("{HOSTS_CONTAINER} "), "")
                .replace(HOSTS_CONTAINER, "");
            condition.set("message", message);
        }
    }
}

/// Keeps the conditions that controllers in the virtual cluster have set.
fn keep_own_conditions(status: &mut Value, original: &Value) {
    for own in original.items(paths::CONDITIONS) {
        let is_passing =
            PASSING_CONDITIONS.contains(&own.text("type")) || own["reason"] == "SchedulingGated";
        match same_type(status.items_mut("conditions"), own) {
            Some(theirs) if is_gate(original, own) && prevails(own, theirs) => {
                *theirs = own.clone()
            }
            None if !is_passing => status.push("conditions", own.clone()),
            _ => {}
        }
    }
}

fn same_type<'a>(conditions: &'a mut [Value], like: &Value) -> Option<&'a mut Value> {
    conditions
        .iter_mut()
        .find(|condition| condition["type"] == like["type"])
}

/// The host's kubelet decides readiness, so it must see what controllers in the virtual cluster
/// say.
pub(super) fn send_gate_conditions(original: &Value, copy: &mut Value) {
    for own in original.items(paths::CONDITIONS) {
        if !is_gate(original, own) {
            continue;
        }
        match same_type(copy.items_mut(paths::CONDITIONS), own) {
            Some(theirs) if theirs["status"] != own["status"] && prevails(own, theirs) => {
                *theirs = own.clone()
            }
            Some(_) => {}
            None => copy.push(paths::CONDITIONS, own.clone()),
        }
    }
}

/// Whether the status shows that a host pod has existed.
pub(super) fn was_on_host(original: &Value) -> bool {
    let is_from_host = |condition: &Value| {
        condition["type"] == "PodScheduled" && condition["reason"] != "SchedulingGated"
    };
    original.has("status.startTime") || original.items(paths::CONDITIONS).iter().any(is_from_host)
}

pub(super) fn has_gates(pod: &Value) -> bool {
    pod.has(READINESS_GATES)
}

fn is_gate(pod: &Value, condition: &Value) -> bool {
    pod.items(READINESS_GATES)
        .iter()
        .any(|gate| gate["conditionType"] == condition["type"])
}

/// A controller on either side may serve a gate, so the later word counts.
fn prevails(own: &Value, theirs: &Value) -> bool {
    !own.has("lastTransitionTime")
        || own.text("lastTransitionTime") >= theirs.text("lastTransitionTime")
}
