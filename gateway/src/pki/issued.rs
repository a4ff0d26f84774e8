//! Writes down in the Tenant to whom a kubeconfig was issued.

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Map, Value, json};

use crate::host::Client;
use crate::model::admission::short_hash;
use crate::model::tenant::{IssuedCredential, Tenant};

/// Each write of the Tenant carries the list. This is room for about 1,500 users.
const MAX_BYTES: usize = 256 << 10;

/// Also drops the entries that have expired. Each has a key of its own, so writers need no turns.
pub(crate) async fn record_issue(
    client: &Client,
    tenant: &Tenant,
    mut new: IssuedCredential,
) -> Result<()> {
    new.groups.sort();
    let new_key = short_hash(&json!([new.user, new.groups]).to_string());
    let mut changes = Map::new();
    let mut bytes = json!(new).to_string().len();
    for (key, known) in tenant.credentials() {
        if *key == new_key {
            if !tenant.has_revoked(known) {
                new.expires_at = new.expires_at.max(known.expires_at.clone());
            }
        } else if known.expires_at.0 < Timestamp::now() {
            changes.insert(key.clone(), Value::Null);
        } else {
            bytes += key.len() + json!(known).to_string().len();
        }
    }
    let name = tenant.name_any();
    ensure!(
        bytes <= MAX_BYTES,
        "the list of the credentials of {name} is full at {} KiB; let some expire, or use OIDC",
        MAX_BYTES >> 10
    );
    changes.insert(new_key, json!(new));
    let patch = json!({"status": {"credentials": changes}});
    client.tenants().merge_status(&name, &patch).await?;
    Ok(())
}
