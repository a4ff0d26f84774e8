//! An object of a backup as it can be created: without what its first host had assigned to it.

use kubeveil_controller::{Json, Resource};
use serde_json::Value;

use super::UNFINISHED;
use crate::cli::backup::kind::{Kind, managers};
use crate::model::workload::HOSTS_POD_FIELDS;

/// The host adds these again where it needs them.
const HOSTS_FINALIZERS: [&str; 3] = [
    "kubernetes.io/pvc-protection",
    "resource.kubernetes.io/delete-protection",
    "service.kubernetes.io/load-balancer-cleanup",
];
const JOB_UID_LABELS: [&str; 2] = ["batch.kubernetes.io/controller-uid", "controller-uid"];
/// How the annotations start that tell of a claim's binding.
const OF_A_BINDING: [&str; 3] = [
    "pv.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/",
];

pub(super) fn copy(kind: &Resource, saved: &Value, is_clone: bool) -> Value {
    let mut object = saved.clone();
    object.remove("metadata.uid");
    object.remove("metadata.managedFields");
    object.retain("metadata.finalizers", |finalizer| {
        !HOSTS_FINALIZERS.iter().any(|hosts| finalizer == hosts)
    });
    remove_keys(&mut object, "metadata.annotations", &[UNFINISHED]);
    if kind.is_custom() {
        return object;
    }

    match &*kind.kind {
        // The gateway derives the rules of a role that aggregates.
        "ClusterRole" if object.has("aggregationRule") => drop(object.remove("rules")),
        "Deployment" => remove_keys(
            &mut object,
            "metadata.annotations",
            &["deployment.kubernetes.io/revision"],
        ),
        "Job" if object.at("spec.manualSelector") != true => {
            object.remove("spec.selector");
            remove_keys(&mut object, "metadata.labels", &JOB_UID_LABELS);
            remove_keys(
                &mut object,
                "spec.template.metadata.labels",
                &JOB_UID_LABELS,
            );
        }
        "PersistentVolumeClaim" => remove_keys(&mut object, "metadata.annotations", &OF_A_BINDING),
        "Pod" => unschedule(&mut object, saved),
        "Secret" => remove_keys(
            &mut object,
            "metadata.annotations",
            &["kubernetes.io/service-account.uid"],
        ),
        "Service" => unallocate(&mut object, saved, is_clone),
        _ => {}
    }
    object
}

fn unschedule(pod: &mut Value, saved: &Value) {
    pod.remove("spec.ephemeralContainers");
    for field in HOSTS_POD_FIELDS {
        if !is_written(saved, field) {
            pod["spec"].remove(field);
        }
    }
}

/// What the tenant has chosen stays, but a clone cannot have the original's addresses and ports.
fn unallocate(service: &mut Value, saved: &Value, is_clone: bool) {
    let stays = |field| !is_clone && is_written(saved, field);
    let spec = &mut service["spec"];
    spec.remove("clusterIPs");
    if spec.text("clusterIP") != "None" && !stays("clusterIP") {
        spec.remove("clusterIP");
    }
    if !is_written(saved, "ipFamilies") {
        spec.remove("ipFamilies");
    }
    for field in ["externalIPs", "healthCheckNodePort", "loadBalancerIP"] {
        if !stays(field) {
            spec.remove(field);
        }
    }
    if !stays("nodePort") {
        for port in spec.items_mut("ports") {
            port.remove("nodePort");
        }
    }
}

/// Whether a client has set a field of this name in the spec. What the host assigns has no manager.
fn is_written(saved: &Value, field: &str) -> bool {
    let key = format!("\"f:{field}\"");
    managers(saved)
        .iter()
        .any(|one| one["fieldsV1"]["f:spec"].to_string().contains(&key))
}

/// Removes the entries whose keys start with one of these.
fn remove_keys(object: &mut Value, path: &str, starts: &[&str]) {
    if let Some(Value::Object(entries)) = object.at_mut(path) {
        entries.retain(|key, _| !starts.iter().any(|start| key.starts_with(start)));
    }
}
