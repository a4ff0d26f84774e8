//! The two kinds as client-go sends them, turned into JSON.

use k8s_pb::api::admissionregistration::v1::{
    MutatingWebhook, MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_pb::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use prost::Message;
use serde_json::{Value, json};

use crate::kinds::protobuf::{bytes, compact, metadata, selector};

pub(super) fn mutating(message: &[u8]) -> Option<Value> {
    let decoded = MutatingWebhookConfiguration::decode(message).ok()?;
    Some(configuration(decoded.metadata, decoded.webhooks))
}

/// A validating webhook has the same fields but one, under other numbers.
pub(super) fn validating(message: &[u8]) -> Option<Value> {
    let decoded = ValidatingWebhookConfiguration::decode(message).ok()?;
    let webhooks = decoded.webhooks.into_iter().map(|one| MutatingWebhook {
        name: one.name,
        client_config: one.client_config,
        rules: one.rules,
        failure_policy: one.failure_policy,
        match_policy: one.match_policy,
        namespace_selector: one.namespace_selector,
        object_selector: one.object_selector,
        side_effects: one.side_effects,
        timeout_seconds: one.timeout_seconds,
        admission_review_versions: one.admission_review_versions,
        reinvocation_policy: None,
        match_conditions: one.match_conditions,
    });
    Some(configuration(decoded.metadata, webhooks.collect()))
}

fn configuration(meta: Option<ObjectMeta>, webhooks: Vec<MutatingWebhook>) -> Value {
    compact(
        json!({"metadata": meta.map(metadata), "webhooks": Value::from_iter(webhooks.into_iter().map(webhook))}),
    )
}

fn webhook(webhook: MutatingWebhook) -> Value {
    let config = webhook.client_config.map(|config| {
        let service = config.service.map(|service| {
            compact(json!({"namespace": service.namespace, "name": service.name, "path": service.path, "port": service.port}))
        });
        compact(json!({"url": config.url, "service": service, "caBundle": bytes(config.ca_bundle)}))
    });
    let rules = webhook.rules.into_iter().map(|one| {
        let rule = one.rule.unwrap_or_default();
        compact(json!({
            "operations": one.operations,
            "apiGroups": rule.api_groups,
            "apiVersions": rule.api_versions,
            "resources": rule.resources,
            "scope": rule.scope,
        }))
    });
    let conditions = webhook.match_conditions.into_iter();
    let conditions = conditions.map(|one| json!({"name": one.name, "expression": one.expression}));
    compact(json!({
        "name": webhook.name,
        "clientConfig": config,
        "rules": Value::from_iter(rules),
        "failurePolicy": webhook.failure_policy,
        "matchPolicy": webhook.match_policy,
        "namespaceSelector": webhook.namespace_selector.as_ref().map(selector),
        "objectSelector": webhook.object_selector.as_ref().map(selector),
        "sideEffects": webhook.side_effects,
        "timeoutSeconds": webhook.timeout_seconds,
        "admissionReviewVersions": webhook.admission_review_versions,
        "reinvocationPolicy": webhook.reinvocation_policy,
        "matchConditions": Value::from_iter(conditions),
    }))
}
