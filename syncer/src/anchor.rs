//! What owns the virtual cluster's host objects.

use kubeveil_controller::{Json, Key};
use serde_json::{Value, json};

/// The host Service that is named after the virtual cluster: the address of its API, and the owner
/// of its objects. It does not own claims, which hold data that nothing could bring back.
#[derive(Clone, Debug)]
pub(crate) struct Anchor {
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) ip: String,
    /// With `--delete-claims-with`, the reference to that ConfigMap.
    pub(crate) installation: Option<Value>,
}

impl Anchor {
    pub(crate) fn of(service: &Value) -> Self {
        let [name, uid, ip] = ["metadata.name", "metadata.uid", "spec.clusterIP"]
            .map(|path| service.text(path).to_owned());
        Self {
            name,
            uid,
            ip,
            installation: None,
        }
    }

    /// An empty host object that goes when the Service does.
    pub(crate) fn owned(&self, key: &Key) -> Value {
        json!({"metadata": {"namespace": key.namespace, "name": key.name, "ownerReferences": self.owner_references()}})
    }

    /// As a controller, because `kubectl drain` refuses pods that have none.
    pub(crate) fn owner_references(&self) -> Value {
        json!([{"apiVersion": "v1", "kind": "Service", "name": self.name, "uid": self.uid, "controller": true}])
    }

    /// The host collects an object only when all its owners are gone, so no one deletion takes a
    /// claim.
    pub(crate) fn owners_of_claims(&self) -> Vec<Value> {
        let both = self
            .installation
            .iter()
            .flat_map(|other| [self.owner_references()[0].take(), other.clone()]);
        both.collect()
    }
}
