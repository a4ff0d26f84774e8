//! The two kinds as client-go sends them, turned into JSON.

use k8s_pb::api::rbac::v1::{ClusterRole, ClusterRoleBinding};

use prost::Message;
use serde_json::{Value, json};

use super::content::canonical;
use crate::kinds::protobuf::{metadata, selector};

pub(crate) fn role(message: &[u8]) -> Option<Value> {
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

pub(crate) fn binding(message: &[u8]) -> Option<Value> {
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
