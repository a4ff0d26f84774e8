//! Refuses another reclaim policy on a fake volume. The change would not reach the host, and the
//! tenant would think its data safe.

use std::sync::Arc;

use kubeveil_controller::{Key, Resource};
use serde_json::{Value, json};

use crate::{
    context::Context,
    engine::{MirrorController, Task},
    names::markers,
};

const NAME: &str = "kubeveil-made-up-volumes";
const GROUP: &str = "admissionregistration.k8s.io/v1";
const POLICIES: Resource = Resource::cluster(
    GROUP,
    "ValidatingAdmissionPolicy",
    "validatingadmissionpolicies",
);
const BINDINGS: Resource = Resource::cluster(
    GROUP,
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
);
const REFUSAL: &str = "this volume only stands in for one on the host cluster, whose reclaim \
    policy decides whether the data outlives the claim: ask the host's admin to change that";

/// Every default is spelled out, so that the policy equals what is stored.
pub(super) fn policy(context: &Arc<Context>) -> Task {
    let rule = json!({
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["persistentvolumes"],
        "operations": ["UPDATE"],
        "scope": "*",
    });

    let label = format!("object.metadata.labels[?'{}']", markers::RECLAIM_POLICY);
    let expression = format!(
        "object.spec.persistentVolumeReclaimPolicy == \
         {label}.orValue('Unknown').replace('Unknown', 'Delete')"
    );
    let spec = json!({
        "failurePolicy": "Fail",
        "matchConstraints": {
            "matchPolicy": "Equivalent",
            "namespaceSelector": {},
            "objectSelector": {"matchLabels": {markers::MIRROR: "true"}},
            "resourceRules": [rule],
        },
        "validations": [{"expression": expression, "message": REFUSAL}],
    });
    keep(context, &POLICIES, spec)
}

pub(super) fn binding(context: &Arc<Context>) -> Task {
    keep(
        context,
        &BINDINGS,
        json!({"policyName": NAME, "validationActions": ["Deny"]}),
    )
}

fn keep(context: &Arc<Context>, resource: &Resource, spec: Value) -> Task {
    MirrorController::start(context, resource, |queue| {
        queue.add(Key::cluster(NAME));
        move |key: &Key| (key.name == NAME).then(|| json!({"spec": spec}))
    })
}
