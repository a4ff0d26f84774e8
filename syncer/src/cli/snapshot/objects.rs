//! What is read of a snapshot's objects: their UIDs, and what the binding of a claim needs. etcd
//! holds built-in kinds in protobuf, but for an object that a first start has rewritten.

use std::{collections::BTreeMap, io};

use kubeveil_controller::Json;
use prost::Message;
use serde_json::{Value, json};

use super::format::Entry;

const PROTOBUF: &[u8] = b"k8s\0";

#[derive(Message)]
struct AnyEnvelope {
    #[prost(message, required, tag = 2)]
    object: AnyObject,
}

#[derive(Message)]
struct AnyObject {
    #[prost(message, required, tag = 1)]
    metadata: Metadata,
}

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

pub(crate) fn uid(entry: &Entry) -> io::Result<String> {
    let Some(encoded) = entry.value.strip_prefix(PROTOBUF) else {
        return Ok(serde_json::from_slice::<Value>(&entry.value)?
            .uid()
            .to_owned());
    };
    Ok(AnyEnvelope::decode(encoded)
        .map_err(io::Error::other)?
        .object
        .metadata
        .uid)
}

/// The entry as JSON, if it is a bound claim.
pub(crate) fn bound(entry: &Entry) -> io::Result<Option<Value>> {
    if !entry.key.starts_with(b"/persistentvolumeclaims/") {
        return Ok(None);
    }
    let Some(encoded) = entry.value.strip_prefix(PROTOBUF) else {
        let claim: Value = serde_json::from_slice(&entry.value)?;
        return Ok((claim["status"]["phase"] == "Bound").then_some(claim));
    };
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
