//! The parts of an object that all kinds have in common, from protobuf to JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_pb::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use serde_json::{Value, json};

pub(super) fn selector(selector: &LabelSelector) -> Value {
    let terms = selector
        .match_expressions
        .iter()
        .map(|term| json!({"key": term.key, "operator": term.operator, "values": term.values}));
    json!({"matchLabels": selector.match_labels, "matchExpressions": Value::from_iter(terms)})
}

/// The fields that a client can set.
pub(super) fn metadata(metadata: ObjectMeta) -> Value {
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
    compact(json!({
        "name": metadata.name,
        "generateName": metadata.generate_name,
        "uid": metadata.uid,
        "resourceVersion": metadata.resource_version,
        "labels": metadata.labels,
        "annotations": metadata.annotations,
        "ownerReferences": Value::from_iter(owners),
        "finalizers": metadata.finalizers,
    }))
}

/// Bytes, as JSON spells them.
pub(super) fn bytes(bytes: Option<Vec<u8>>) -> Value {
    bytes.map(|bytes| STANDARD.encode(bytes)).into()
}

/// Drops the members of one object that Go writes in protobuf and leaves out of JSON.
pub(super) fn compact(mut object: Value) -> Value {
    if let Value::Object(members) = &mut object {
        members.retain(|_, member| {
            !(member.is_null() || *member == "" || member.as_array().is_some_and(Vec::is_empty))
        });
    }
    object
}
