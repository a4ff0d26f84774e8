//! The hosts of the Ingresses that are stored, as a watch has shown them.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use kubeveil_controller::{Json, Scope};
use kubeveil_proxy::Status;
use serde_json::Value;
use tokio::task::JoinSet;

use super::ledger::HOLD;
use crate::host::resources::INGRESSES;
use crate::host::{Cache, Client};
use crate::model::ingress_hosts::hosts_of;

#[derive(PartialEq)]
pub(super) struct Ingress {
    pub(super) namespace: String,
    pub(super) hosts: BTreeSet<String>,
    uid: String,
    version: u64,
}

pub(super) struct StoredHosts {
    cache: Cache<Arc<Ingress>>,
    /// The writes that were shown while a claim for them could still hold, oldest first. With
    /// these, the host of a deleted Ingress is free at once.
    recent: Arc<Mutex<VecDeque<Write>>>,
}

struct Write {
    shown: Instant,
    uid: String,
    version: u64,
}

impl StoredHosts {
    pub(super) async fn start(client: &Client, tasks: &mut JoinSet<()>) -> anyhow::Result<Self> {
        let stored = Self {
            cache: Cache::new(client, &INGRESSES, Scope::default()),
            recent: Arc::default(),
        };
        let digest = |ingress: &Value| {
            Some(Arc::new(Ingress {
                namespace: ingress.namespace().into(),
                hosts: hosts_of(ingress),
                uid: ingress.uid().into(),
                version: ingress.version(),
            }))
        };
        let cache = stored.cache.clone();
        let recent = stored.recent.clone();
        tasks.spawn(stored.cache.follow(digest, move |key| {
            let mut recent = recent.lock().unwrap_or_else(PoisonError::into_inner);
            let expired = recent.partition_point(|write| write.shown.elapsed() > HOLD);
            recent.drain(..expired);
            recent.extend(cache.get(key).map(|ingress| Write {
                shown: Instant::now(),
                uid: ingress.uid.clone(),
                version: ingress.version,
            }));
        }));
        stored.cache.synced().await?;
        Ok(stored)
    }

    pub(super) fn all(&self) -> Result<Vec<Arc<Ingress>>, Status> {
        match self.cache.staleness() {
            Some(why) => Err(Status::unavailable(format!(
                "cannot check the Ingress's hosts: {why}"
            ))),
            None => Ok(self.cache.values()),
        }
    }

    /// By UID, the last resourceVersion of each Ingress that has changed lately.
    pub(super) fn recent_versions(&self) -> HashMap<String, u64> {
        let recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        recent
            .iter()
            .map(|write| (write.uid.clone(), write.version))
            .collect()
    }
}
