//! The MutatingWebhookConfiguration by which the virtual API server calls us.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_certs::CertificateAuthority;
use serde_json::{Value, json};

use super::{EARLY, NAME, WEBHOOKS};
use crate::{
    kinds::{self, pods::placement},
    names::markers,
};

pub(super) fn build(url: &str, ca: &CertificateAuthority) -> Value {
    let not_the_api = json!({
        "name": "not-the-api",
        "expression": "!has(request.name) || request.name != 'kubernetes' \
            || request.namespace != 'default'",
    });

    let not_derived = json!({
        "name": "not-derived",
        "expression":
            "!request.userInfo.username.startsWith('system:serviceaccount:kube-system:endpoint')",
    });
    let chosen = placement::CHOSEN_BY_HOST;
    let not_from_the_host = json!({
        "name": "not-from-the-host",
        "expression": format!("object.?target.?fieldPath.orValue('') != '{chosen}'"),
    });

    // The copiers enforce the guards, so a write may go on when this webhook is down.
    let mut guards = webhook("guards.kubeveil.dev", &format!("{url}{EARLY}"), ca);
    guards["rules"] = rules_of_kinds();
    guards["matchConditions"] = json!([not_the_api, not_derived, not_from_the_host]);
    guards["failurePolicy"] = "Ignore".into();

    let mut services = webhook("services.kubeveil.dev", url, ca);
    services["rules"] = json!([rule("", ["services"].into(), &["CREATE", "UPDATE"])]);
    services["matchConditions"] = json!([not_the_api]);

    json!({
        "apiVersion": WEBHOOKS.api_version,
        "kind": WEBHOOKS.kind,
        "metadata": {"name": NAME, "labels": {markers::MIRROR: "true"}},
        "webhooks": [guards, services],
    })
}

/// What the kinds ask to have reviewed, with one rule for each group and set of operations.
fn rules_of_kinds() -> Value {
    let mut rules = BTreeMap::<_, BTreeSet<_>>::new();
    for reviewed in kinds::ALL.iter().flat_map(|kind| kind.behaviour.reviewed) {
        let resources = rules
            .entry((reviewed.group, reviewed.operations))
            .or_default();
        resources.insert(reviewed.resource);
    }
    rules
        .into_iter()
        .map(|((group, operations), resources)| rule(group, resources, operations))
        .collect()
}

fn rule(group: &str, resources: BTreeSet<&str>, operations: &[&str]) -> Value {
    json!({
        "apiGroups": [group],
        "apiVersions": ["v1"],
        "resources": resources,
        "operations": operations,
        "scope": "*",
    })
}

/// Every default is spelled out, so that the webhook equals what is stored.
fn webhook(name: &str, url: &str, ca: &CertificateAuthority) -> Value {
    json!({
        "name": name,
        "clientConfig": {"url": url, "caBundle": STANDARD.encode(ca.certificate_pem())},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "NoneOnDryRun",
        "failurePolicy": "Fail",
        "matchPolicy": "Equivalent",
        "reinvocationPolicy": "Never",
        "namespaceSelector": {},
        // What the syncer has made inside does not go to the host.
        "objectSelector": {"matchExpressions": [{"key": markers::MIRROR, "operator": "DoesNotExist"}]},
        "timeoutSeconds": 30,
    })
}
