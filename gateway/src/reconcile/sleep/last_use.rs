//! Takes people's use of tenants to the host, where the leader and the commands read it.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::directory::{Directory, TenantEntry};
use crate::host::{Client, HostError, Outcome};
use crate::model::tenant::SleepCause;

const INTERVAL: Duration = Duration::from_secs(2);

/// Runs for ever, in every replica. A tenant that is in use costs one write in five minutes.
pub(crate) async fn record_last_uses(client: Client, directory: Directory) {
    // By the Tenant's UID, the uses that the host has not been told of.
    let mut unrecorded = HashMap::new();
    loop {
        tokio::time::sleep(INTERVAL).await;
        let mut earlier = std::mem::take(&mut unrecorded);
        for tenant in directory.all_tenants() {
            let is_used = tenant.presence.take_use() || tenant.presence.has_sessions();
            let Some(used) = is_used.then(Timestamp::now).or(earlier.remove(&tenant.uid)) else {
                continue;
            };
            let is_recorded = record(&client, &tenant, used)
                .await
                .unwrap_or_else(|error| {
                    tracing::warn!("{error}");
                    false
                });
            if !is_recorded {
                unrecorded.insert(tenant.uid.clone(), used);
            }
        }
    }
}

/// Returns false while the last record is too fresh for another write.
async fn record(client: &Client, tenant: &TenantEntry, used: Timestamp) -> Result<bool, HostError> {
    let object = tenant.object();
    if let Some(Time(recorded)) = object.last_used() {
        if recorded.as_second() >= used.as_second() {
            return Ok(true);
        }
        if Timestamp::now() < *recorded + tenant.spec().sleep.record_lag() {
            return Ok(false);
        }
    }
    let patch = json!({"status": {"lastUsed": Time(used)}});
    client
        .tenants()
        .merge_status(tenant.name.as_str(), &patch)
        .await
        .unless(404)?;

    // The leader may have found the tenant idle in the moment before it could know of this use.
    let is_mistaken = object.sleep().is_some_and(|sleep| {
        sleep.is_wanted() && sleep.cause != SleepCause::Command && used >= sleep.since.0
    });
    if is_mistaken {
        client.ask_to_wake(object).await?;
    }
    Ok(true)
}
