//! The two kinds as client-go sends them, turned into JSON.

use k8s_pb::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use k8s_pb::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use prost::Message;
use serde_json::{Value, json};

use super::content::canonical;

pub(super) fn role(message: &[u8]) -> Option<Value> {
    let role = ClusterRole::decode(message).ok()?;
    let rules = role.rules.iter().map(|rule| {
        json!({
            "verbs": rule.verbs,
            "apiGroups": rule.api_groups,
            "resources": rule.resources,
            "resourceNames": rule.resource_names,
            "nonResourceURLs": rule.non_resource_ur_ls,
        })
    });
    let aggregation = role.aggregation_rule.map(|rule| {
        let selectors: Value = rule.cluster_role_selectors.iter().map(selector).collect();
        json!({"clusterRoleSelectors": selectors})
    });
    Some(canonical(&json!({
        "metadata": role.metadata.map(metadata),
        "rules": Value::from_iter(rules),
        "aggregationRule": aggregation,
    })))
}

pub(super) fn binding(message: &[u8]) -> Option<Value> {
    let binding = ClusterRoleBinding::decode(message).ok()?;
    let subjects = binding.subjects.iter().map(|subject| {
        json!({
            "kind": subject.kind,
            "apiGroup": subject.api_group,
            "name": subject.name,
            "namespace": subject.namespace,
        })
    });
    let role = binding
        .role_ref
        .map(|role| json!({"apiGroup": role.api_group, "kind": role.kind, "name": role.name}));
    Some(canonical(&json!({
        "metadata": binding.metadata.map(metadata),
        "subjects": Value::from_iter(subjects),
        "roleRef": role,
    })))
}

fn selector(selector: &LabelSelector) -> Value {
    let terms = selector
        .match_expressions
        .iter()
        .map(|term| json!({"key": term.key, "operator": term.operator, "values": term.values}));
    json!({"matchLabels": selector.match_labels, "matchExpressions": Value::from_iter(terms)})
}

/// The fields that a client can set.
fn metadata(metadata: ObjectMeta) -> Value {
    let owners = metadata.owner_references.iter().map(|owner| {
        json!({
            "apiVersion": owner.api_version,
            "kind": owner.kind,
            "name": owner.name,
            "uid": owner.uid,
            "controller": owner.controller,
            "blockOwnerDeletion": owner.block_owner_deletion,
        })
    });
    json!({
        "name": metadata.name,
        "generateName": metadata.generate_name,
        "uid": metadata.uid,
        "resourceVersion": metadata.resource_version,
        "labels": metadata.labels,
        "annotations": metadata.annotations,
        "ownerReferences": Value::from_iter(owners),
        "finalizers": metadata.finalizers,
    })
}
