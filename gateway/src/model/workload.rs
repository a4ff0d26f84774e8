//! The pods that the host's controllers would make of a workload.

use kubeveil_controller::Json;
use serde_json::{Value, json};

/// How the warning about such pods starts. `kubeveil check` knows it by this.
pub(crate) const PODS_REFUSED: &str = "its pods will be refused: ";

/// The fields of a pod's spec that the host sets itself, or refuses in a new pod.
pub(crate) const HOSTS_POD_FIELDS: [&str; 5] = [
    "ephemeralContainers",
    "nodeName",
    "overhead",
    "preemptionPolicy",
    "priority",
];

/// The group, plural and kind of each workload, and the path of its pods' template.
const WORKLOADS: [(&str, &str, &str, &str); 7] = [
    (
        "",
        "replicationcontrollers",
        "ReplicationController",
        "spec.template",
    ),
    ("apps", "daemonsets", "DaemonSet", "spec.template"),
    ("apps", "deployments", "Deployment", "spec.template"),
    ("apps", "replicasets", "ReplicaSet", "spec.template"),
    ("apps", "statefulsets", "StatefulSet", "spec.template"),
    (
        "batch",
        "cronjobs",
        "CronJob",
        "spec.jobTemplate.spec.template",
    ),
    ("batch", "jobs", "Job", "spec.template"),
];

pub(crate) fn is_workload(group: &str, plural: &str) -> bool {
    WORKLOADS
        .iter()
        .any(|known| (known.0, known.1) == (group, plural))
}

/// The path of the pod's spec in a pod or a workload.
pub(crate) fn pod_spec_path(object: &Value) -> Option<String> {
    if object["apiVersion"] == "v1" && object["kind"] == "Pod" {
        return Some("spec".into());
    }
    Some(format!("{}.spec", template_path(object)?))
}

/// A pod for a dry run. It names no service account, since a chart may make that later, and its
/// absence would hide every other refusal.
pub(crate) fn trial_pod(workload: &Value) -> Option<Value> {
    let template = workload.at(template_path(workload)?);
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": "trial-",
            "labels": template.at("metadata.labels"),
            "annotations": template.at("metadata.annotations"),
        },
        "spec": template["spec"].as_object()?,
    });
    remove_account(&mut pod["spec"]);
    for claim in workload.items("spec.volumeClaimTemplates") {
        let name = claim.name();
        pod.retain("spec.volumes", |volume| volume["name"] != name);
        pod.push(
            "spec.volumes",
            json!({"name": name, "persistentVolumeClaim": {"claimName": name}}),
        );
    }
    Some(pod)
}

pub(crate) fn is_running(pod: &Value) -> bool {
    !matches!(pod.text("status.phase"), "Succeeded" | "Failed")
}

/// The pod without what the host has added since it was made. A debugger counts as a container.
pub(crate) fn like_new(pod: &Value) -> Value {
    let mut spec = pod["spec"].clone();
    remove_account(&mut spec);
    for mut debugger in pod.items("spec.ephemeralContainers").iter().cloned() {
        debugger.remove("targetContainerName");
        spec.push("containers", debugger);
    }
    for field in HOSTS_POD_FIELDS {
        spec.remove(field);
    }
    json!({"metadata": {"generateName": "trial-", "labels": pod.at("metadata.labels"), "annotations": pod.at("metadata.annotations")}, "spec": spec})
}

/// Is the same for pods that were made from one template.
pub(crate) fn template_of(pod: &Value) -> String {
    let owners = pod.items("metadata.ownerReferences");
    let owner = owners.first().map_or(pod.uid(), |owner| owner.text("uid"));
    [owner, pod.label("controller-revision-hash")].concat()
}

pub(crate) fn remove_account(pod_spec: &mut Value) {
    pod_spec.remove("serviceAccountName");
    pod_spec.remove("serviceAccount");
}

/// The cause in one of the host's refusals, without the object and the policy that it names first.
pub(crate) fn cause_of(refusal: &str) -> &str {
    let after = |text, marker| str::split_once(text, marker).map_or(text, |(_, rest)| rest);
    let cause = after(refusal, " is forbidden: ");
    if cause.starts_with("ValidatingAdmissionPolicy 'kubeveil-") {
        after(cause, " denied request: ")
    } else {
        cause
    }
}

fn template_path(workload: &Value) -> Option<&'static str> {
    let group = workload
        .text("apiVersion")
        .split_once('/')
        .map_or("", |(group, _)| group);
    let found = WORKLOADS
        .iter()
        .find(|known| known.0 == group && workload["kind"] == known.2);
    found.map(|known| known.3)
}
