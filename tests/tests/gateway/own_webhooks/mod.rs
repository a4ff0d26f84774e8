//! A tenant's own admission webhooks.

mod calls;
mod hostile;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kubeveil_tests::{Response, Tenant, Value, Webhook, json, wait_until};

use crate::parity::assert_parity;

const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

fn with_loopback() -> Value {
    json!({"allow": {"webhookHosts": ["127.0.0.1"]}})
}

/// A webhook for every call on these resources, with the further `fields`.
fn hook(name: &str, webhook: &Webhook, resources: &[&str], fields: Value) -> Value {
    let mut hook = json!({
        "name": format!("{name}.example.com"),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": webhook.by_url(),
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": resources}],
    });
    hook.as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    hook
}

fn configuration(name: &str, hooks: &[Value]) -> Value {
    json!({"metadata": {"name": name}, "webhooks": hooks})
}

fn allow() -> Option<Value> {
    Some(json!({"allowed": true}))
}

fn deny(message: &str) -> Option<Value> {
    Some(json!({"allowed": false, "status": {"code": 403, "message": message}}))
}

fn change(patch: Value) -> Option<Value> {
    Some(
        json!({"allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(patch.to_string())}),
    )
}

fn create_dry(tenant: &Tenant, namespace: &str, metadata: Value) -> Response {
    let path = format!("/api/v1/namespaces/{namespace}/configmaps?dryRun=All");
    tenant.admin.post(&path, &json!({"metadata": metadata}))
}

/// The host's admission follows a configuration a moment later.
#[track_caller]
fn await_call(tenant: &Tenant, webhook: &Webhook, metadata: &Value) {
    let before = webhook.requests().len();
    wait_until("the webhook to be called", || {
        let _any_verdict = create_dry(tenant, "default", metadata.clone());
        webhook.requests().len() > before
    });
}

#[test]
fn parity() {
    assert_parity(&Tenant::create(), "webhooks");
}
