//! Puts tenants' service accounts into tenants' share of the host's flow control. They have no
//! group in common, so the FlowSchema names the group of each namespace.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::flowcontrol::v1::{
    FlowSchemaSpec, GroupSubject, PolicyRulesWithSubjects, Subject,
};
use serde_json::json;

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
    let subjects = Vec::from_iter(namespaces.map(|(name, _)| accounts_in(&name)));

    let mut spec: FlowSchemaSpec = serde_json::from_value(json!({
        "priorityLevelConfiguration": {"name": "kubeveil-tenants"},
        "matchingPrecedence": 8600,
        "distinguisherMethod": {"type": "ByNamespace"},
    }))?;
    // The host refuses a rule without subjects.
    if !subjects.is_empty() {
        let all_calls = serde_json::from_value(json!({
            "subjects": [],
            "resourceRules": [{
                "verbs": ["*"],
                "apiGroups": ["*"],
                "resources": ["*"],
                "namespaces": ["*"],
                "clusterScope": true,
            }],
            "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
        }))?;
        spec.rules = Some(vec![PolicyRulesWithSubjects {
            subjects,
            ..all_calls
        }]);
    }
    host::repair_flow_schema(client, "kubeveil-tenant-accounts", spec).await
}

fn accounts_in(namespace: &str) -> Subject {
    Subject {
        kind: "Group".into(),
        group: Some(GroupSubject {
            name: format!("system:serviceaccounts:{namespace}"),
        }),
        ..Subject::default()
    }
}
