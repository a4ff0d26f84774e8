//! What a backup leaves out, because a restore would double it or run it again.

use std::collections::BTreeSet;

use kubeveil_controller::{Json, Resource};
use serde_json::Value;

use super::kind::{Kind, group_of, managers, owners};
use crate::guards::RESERVED_PREFIX;
use crate::model::api_groups::is_reserved_group;
use crate::model::labels::GUARD_LABEL;

/// The kinds that Kubernetes' controllers make, each with the kinds of its makers.
const MADE_BY: [(&str, &[&str]); 5] = [
    ("ControllerRevision", &["DaemonSet", "StatefulSet"]),
    ("EndpointSlice", &["Endpoints", "Service"]),
    ("Job", &["CronJob"]),
    (
        "Pod",
        &[
            "DaemonSet",
            "Job",
            "ReplicaSet",
            "ReplicationController",
            "StatefulSet",
        ],
    ),
    ("ReplicaSet", &["Deployment"]),
];
/// What these hold could not be made again, whoever has made them.
const HOLDERS: [&str; 3] = ["ConfigMap", "PersistentVolumeClaim", "Secret"];

/// `own_groups` are the API groups of the tenant's own CRDs.
pub(super) fn is_left_out(kind: &Resource, object: &Value, own_groups: &BTreeSet<String>) -> bool {
    is_only_shown(object)
        || is_made_by_a_controller(object, own_groups)
        || (!kind.is_custom() && (is_the_hosts(object) || has_finished(object)))
}

/// The gateway shows a few objects that every cluster has, without storing them.
pub(super) fn is_only_shown(object: &Value) -> bool {
    object.resource_version() == "1"
}

/// What a tenant's own operator has made stays in: that operator starts last, and finds it.
fn is_made_by_a_controller(object: &Value, own_groups: &BTreeSet<String>) -> bool {
    let owners = owners(object);
    let is_pod = |owner: &Value| owner["apiVersion"] == "v1" && owner["kind"] == "Pod";
    if !owners.is_empty() && owners.iter().all(is_pod) {
        return true;
    }

    let Some(controller) = owners.iter().find(|owner| owner["controller"] == true) else {
        return false;
    };
    let kind = object.text("kind");
    let group = group_of(controller);
    if is_reserved_group(group) {
        let maker = controller.text("kind");
        return MADE_BY
            .iter()
            .any(|(made, makers)| *made == kind && makers.contains(&maker));
    }
    // The controller of a kind that the host shares is running throughout the restore.
    !own_groups.contains(group) && !HOLDERS.contains(&kind)
}

/// What the host and the gateway keep in each namespace, without an owner reference.
fn is_the_hosts(object: &Value) -> bool {
    match object.text("kind") {
        "LimitRange" | "NetworkPolicy" | "ResourceQuota" | "RoleBinding" => {
            object.name().starts_with(RESERVED_PREFIX)
        }
        "ConfigMap" | "Secret" if !object.label(GUARD_LABEL).is_empty() => true,
        "ConfigMap" => object.name() == "kube-root-ca.crt",
        // The label came with Kubernetes 1.33.
        "Endpoints" => {
            object.label("endpoints.kubernetes.io/managed-by") == "endpoint-controller"
                || !object
                    .annotation("endpoints.kubernetes.io/last-change-trigger-time")
                    .is_empty()
                || managers(object)
                    .iter()
                    .any(|one| one["manager"] == "kube-controller-manager")
        }
        _ => false,
    }
}

fn has_finished(object: &Value) -> bool {
    let is_end = |condition: &Value| {
        matches!(condition.text("type"), "Complete" | "Failed") && condition["status"] == "True"
    };
    match object.text("kind") {
        "Job" => object.items("status.conditions").iter().any(is_end),
        "Pod" => matches!(object.text("status.phase"), "Succeeded" | "Failed"),
        _ => false,
    }
}
