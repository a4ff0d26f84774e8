//! Whether the gateway's account may do all that `serve` does.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kubeveil_controller::{Json, Key};
use serde_json::{Value, json};

use super::{Verdict, some_of};
use crate::host::{self, Client, objects};
use crate::model::host_names::SYSTEM_NAMESPACE;

const PARALLEL_REVIEWS: usize = 8;
/// What the gateway uses in its own namespace alone, so that a Role there is enough.
const OWN_RESOURCES: [&str; 3] = ["configmaps", "leases", "secrets"];

pub(super) async fn check(client: &Client, given: Option<Key>) -> Result<Verdict> {
    let account = match given {
        Some(account) => Some(account),
        None => objects::deployments(client).await?.first().map(account_of),
    };

    let rules = host::gateway_rights()?;
    let reviews = rules
        .iter()
        .flat_map(actions)
        .map(|action| denial(client, account.as_ref(), action));
    let answers: Vec<_> = stream::iter(reviews)
        .buffered(PARALLEL_REVIEWS)
        .try_collect()
        .await?;
    let denied: Vec<_> = answers.into_iter().flatten().collect();

    let (who, subject) = match account {
        Some(Key { namespace, name }) => (
            format!("the service account {namespace}/{name}"),
            format!("--serviceaccount {namespace}:{name}"),
        ),
        None => ("this kubeconfig's user".into(), "--user NAME".into()),
    };
    if denied.is_empty() {
        return Ok(Verdict::ok(format!("{who} may do all that `serve` does")));
    }
    Ok(Verdict::failed(
        format!("{who} may not {}", some_of(&denied)),
        format!(
            "run `kubectl create clusterrolebinding kubeveil-gateway --clusterrole \
             kubeveil-gateway {subject}`"
        ),
    ))
}

fn account_of(deployment: &Value) -> Key {
    let name = deployment
        .at("spec.template.spec.serviceAccountName")
        .as_str()
        .unwrap_or("default");
    Key::new(deployment.namespace(), name)
}

/// Each thing that a rule allows, as the attributes of an access review.
fn actions(rule: &PolicyRule) -> Vec<Value> {
    let names = rule
        .resource_names
        .clone()
        .unwrap_or_else(|| vec![String::new()]);
    let mut actions = Vec::new();
    for group in rule.api_groups.iter().flatten() {
        for resource in rule.resources.iter().flatten() {
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let namespace = if OWN_RESOURCES.contains(&resource) {
                SYSTEM_NAMESPACE
            } else {
                ""
            };
            for verb in &rule.verbs {
                for name in &names {
                    actions.push(json!({
                        "verb": verb,
                        "group": group,
                        "resource": resource,
                        "subresource": subresource,
                        "namespace": namespace,
                        "name": name,
                    }));
                }
            }
        }
    }
    actions
}

/// The action in words, if the host denies it.
async fn denial(client: &Client, account: Option<&Key>, action: Value) -> Result<Option<String>> {
    let mut review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": action},
    });
    if let Some(Key { namespace, name }) = account {
        let groups = [
            "system:authenticated",
            "system:serviceaccounts",
            &format!("system:serviceaccounts:{namespace}"),
        ];
        review.set("spec.groups", json!(groups));
        review.set(
            "spec.user",
            format!("system:serviceaccount:{namespace}:{name}"),
        );
        review.set("kind", "SubjectAccessReview");
    }

    let answer = client.api_of(&review).create(&review).await?;
    if answer["status"]["allowed"] == true {
        return Ok(None);
    }
    let resource = [action.text("resource"), action.text("subresource")].join("/");
    let resource = resource.trim_end_matches('/');
    Ok(Some(format!("{} {resource}", action.text("verb"))))
}
