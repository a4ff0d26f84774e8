//! Narrows a NetworkPolicy as it is written, where the admission policies could only refuse it.

use kubeveil_controller::Json;
use serde_json::{Value, json};

use crate::directory::Directory;
use crate::provision::{NARROWED, Provisioner};

pub(crate) struct Egress {
    pub(crate) directory: Directory,
    pub(crate) provisioner: Provisioner,
}

impl Egress {
    pub(super) fn patch(&self, request: &Value) -> Vec<Value> {
        let owner = request
            .text("namespace")
            .split_once("--")
            .map(|(tenant, _)| tenant);
        let mut policy = request["object"].clone();
        match owner.and_then(|name| self.directory.tenant(name)) {
            Some(tenant) if self.provisioner.reach(&tenant).narrow(&mut policy) => vec![
                json!({"op": "add", "path": "/metadata/annotations", "value": Value::from_iter(policy.entries("metadata.annotations"))}),
                json!({"op": "add", "path": "/spec/egress", "value": policy.at("spec.egress")}),
            ],
            _ => Vec::new(),
        }
    }
}

pub(super) fn warning(patch: &[Value]) -> Option<&'static str> {
    (patch.iter().any(|step| step["value"].get(NARROWED).is_some()))
        .then_some("spec.egress was narrowed: it leaves out the private and blocked addresses that the tenant may not reach")
}
