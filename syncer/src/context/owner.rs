//! What owns the virtual cluster's host objects.

use kubeveil_controller::{Json, Key};
use serde_json::{Value, json};

use crate::resources::paths;

/// The host Service that is named after the virtual cluster: the address of its API, and the owner
/// of its objects. It does not own claims, which hold data that nothing could bring back.
#[derive(Clone, Debug)]
pub(crate) struct OwnerService {
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) ip: String,
    /// With `--delete-claims-with`, the owner reference to that ConfigMap.
    pub(crate) co_owner_of_claims: Option<Value>,
}

impl OwnerService {
    pub(crate) fn of(service: &Value) -> Self {
        Self {
            name: service.name().to_owned(),
            uid: service.uid().to_owned(),
            ip: service.text(paths::CLUSTER_IP).to_owned(),
            co_owner_of_claims: None,
        }
    }

    /// An empty host object that goes when the Service does.
    pub(crate) fn owned(&self, key: &Key) -> Value {
        json!({"metadata": {
            "namespace": key.namespace,
            "name": key.name,
            "ownerReferences": self.owner_references(),
        }})
    }

    pub(crate) fn owner_references(&self) -> Value {
        json!([self.reference()])
    }

    /// The host collects an object only when all its owners are gone, so no one deletion takes a
    /// claim.
    pub(crate) fn owners_of_claims(&self) -> Vec<Value> {
        match &self.co_owner_of_claims {
            Some(config_map) => vec![self.reference(), config_map.clone()],
            None => Vec::new(),
        }
    }

    /// The Service counts as a controller, because `kubectl drain` refuses pods that have none.
    fn reference(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "name": self.name,
            "uid": self.uid,
            "controller": true,
        })
    }
}
