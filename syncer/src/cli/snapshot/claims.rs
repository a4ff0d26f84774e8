//! The bound claims in a snapshot. etcd holds them in protobuf, of which these are the fields that
//! a binding needs.

use std::{collections::BTreeMap, io};

use prost::Message;
use serde_json::{Value, json};

use super::format::Entry;

#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = 2)]
    claim: Claim,
}

#[derive(Message)]
struct Claim {
    #[prost(message, required, tag = 1)]
    metadata: Metadata,
    #[prost(message, required, tag = 2)]
    spec: Spec,
    #[prost(message, required, tag = 3)]
    status: Text,
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 3)]
    namespace: String,
    #[prost(string, tag = 5)]
    uid: String,
}

#[derive(Message)]
struct Spec {
    #[prost(string, repeated, tag = 1)]
    access_modes: Vec<String>,
    #[prost(message, required, tag = 2)]
    resources: Resources,
    #[prost(string, tag = 3)]
    volume_name: String,
}

#[derive(Message)]
struct Resources {
    #[prost(btree_map = "string, message", tag = 2)]
    requests: BTreeMap<String, Text>,
}

/// A quantity, or the phase of a status.
#[derive(Message, PartialEq)]
struct Text {
    #[prost(string, tag = 1)]
    text: String,
}

/// The entry as JSON, if it is a bound claim.
pub(super) fn bound(entry: &Entry) -> io::Result<Option<Value>> {
    if !entry.key.starts_with(b"/persistentvolumeclaims/") {
        return Ok(None);
    }
    let encoded = entry
        .value
        .strip_prefix(b"k8s\0")
        .ok_or_else(|| io::Error::other("a claim is not in protobuf"))?;
    let Claim {
        metadata,
        spec,
        status,
    } = Envelope::decode(encoded).map_err(io::Error::other)?.claim;

    let size = spec
        .resources
        .requests
        .get("storage")
        .map(|quantity| &quantity.text);
    Ok((status.text == "Bound").then(|| {
        json!({
            "metadata": {
                "name": metadata.name,
                "namespace": metadata.namespace,
                "uid": metadata.uid,
            },
            "spec": {
                "accessModes": spec.access_modes,
                "resources": {"requests": {"storage": size}},
                "volumeName": spec.volume_name,
            },
        })
    }))
}
