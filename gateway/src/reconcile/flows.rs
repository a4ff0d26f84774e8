//! Puts tenants' service accounts into tenants' share of the host's flow control. They have no
//! group in common, so the FlowSchema names the group of each namespace.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::directory::Directory;
use crate::host::{self, Client};

const INTERVAL: Duration = Duration::from_secs(15);

/// Runs for ever.
pub(crate) async fn keep_flows(client: Client, directory: Directory) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if let Err(error) = update(&client, &directory).await {
            tracing::warn!("cannot check the FlowSchema for tenants' service accounts: {error:#}");
        }
    }
}

async fn update(client: &Client, directory: &Directory) -> Result<()> {
    let namespaces = directory
        .tenant_names()
        .into_iter()
        .flat_map(|tenant| directory.namespaces_of(&tenant));
    let subjects: Vec<Value> = namespaces.map(|(name, _)| accounts_in(&name)).collect();

    let rule = json!({
        "subjects": subjects,
        "resourceRules": [{
            "verbs": ["*"],
            "apiGroups": ["*"],
            "resources": ["*"],
            "namespaces": ["*"],
            "clusterScope": true,
        }],
        "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
    });
    let mut schema = json!({
        "apiVersion": "flowcontrol.apiserver.k8s.io/v1",
        "kind": "FlowSchema",
        "metadata": {"name": "kubeveil-tenant-accounts"},
        "spec": {
            "priorityLevelConfiguration": {"name": "kubeveil-tenants"},
            "matchingPrecedence": 8600,
            "distinguisherMethod": {"type": "ByNamespace"},
        },
    });
    // The host refuses a rule without subjects.
    if !subjects.is_empty() {
        schema["spec"]["rules"] = json!([rule]);
    }

    host::repair(client, &schema).await
}

fn accounts_in(namespace: &str) -> Value {
    json!({"kind": "Group", "group": {"name": format!("system:serviceaccounts:{namespace}")}})
}
