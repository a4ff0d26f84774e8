//! Brings a change of the configuration to the host, though replicas see it at different times.
//!
//! Files carry no order, but each replica sees their versions in order. So a replica that finds
//! on the host a version that it has itself moved on from is ahead, and writes. A replica that
//! finds any other version may be behind, and waits.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use crate::host::{self, Client, record};
use crate::model::config::InForce;
use crate::model::host_rules::HostRules;

/// Longer than kubelets take to update a mounted ConfigMap.
const CATCH_UP: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// Runs for ever. The host has been given the rules that are in force now.
pub(crate) async fn publish_rules(client: Client, mut config: InForce) {
    // The versions that this replica has seen since it last wrote to the host, oldest first.
    let mut versions = vec![HostRules::from(&**config.borrow_and_update())];
    loop {
        let newest = &versions[versions.len() - 1];
        let earlier = &versions[..versions.len() - 1];
        tokio::select! {
            next = next_change(&mut config, newest) => versions.push(next),
            () = publish(&client, newest, earlier), if !earlier.is_empty() => {
                versions.drain(..versions.len() - 1);
            }
        }
    }
}

async fn next_change(config: &mut InForce, from: &HostRules) -> HostRules {
    let changed = config
        .wait_for(|config| HostRules::from(&**config) != *from)
        .await;
    match changed.map(|config| HostRules::from(&**config)) {
        Ok(rules) => rules,
        Err(_) => std::future::pending().await,
    }
}

async fn publish(client: &Client, newest: &HostRules, earlier: &[HostRules]) {
    while let Err(error) = try_publish(client, newest, earlier).await {
        tracing::warn!("cannot give the host the new rules yet: {error:#}");
        sleep(RETRY_PAUSE).await;
    }
    tracing::info!("the host enforces the new rules");
}

async fn try_publish(client: &Client, newest: &HostRules, earlier: &[HostRules]) -> Result<()> {
    let recorded = record::rules(client).await?;
    if recorded.is_some_and(|recorded| recorded != *newest && !earlier.contains(&recorded)) {
        let wait = humantime::format_duration(CATCH_UP);
        tracing::warn!(
            "the host has rules that may be newer; replacing them in {wait}, \
             unless the file changes again"
        );
        sleep(CATCH_UP).await;
    }
    host::apply_rules(client, newest).await
}
