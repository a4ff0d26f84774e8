//! Reads and writes guards on the host.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use kubeveil_controller::{Json, Scope};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::guard::{CONTENT_FIELDS, FINALIZERS, Guard, GuardKind, digest};
use super::room;
use crate::directory::Queue;
use crate::host::{Api, Cache, Client, HostError, Outcome, poll_until};
use crate::model::labels::{GUARD_FINALIZER, GUARD_LABEL};

/// What the watch has shown of a guard.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Observed {
    digest: u64,
    pub(super) is_deleted: bool,
}

/// An object with the guards' label, as the watches have shown it in one namespace.
pub(super) struct ObservedGuard {
    pub(super) kind: GuardKind,
    pub(super) name: String,
    pub(super) state: Observed,
}

impl Observed {
    fn of(guard: &Value) -> Self {
        Self {
            digest: digest(guard),
            is_deleted: guard.is_terminating(),
        }
    }
}

impl ObservedGuard {
    /// Whether this is the object that `guard` plans, whatever it says now.
    pub(super) fn is(&self, guard: &Guard) -> bool {
        self.kind == guard.kind && self.name == guard.name
    }
}

pub(super) struct GuardWriter {
    client: Client,
    caches: [Cache<Observed>; GuardKind::ALL.len()],
    /// The host stores some things otherwise than they were sent (`0.5` as `500m`). This maps the
    /// digest of what we sent to that of what was stored, so that the difference is not taken for
    /// drift.
    stored_as: Mutex<HashMap<u64, u64>>,
}

impl GuardWriter {
    pub(super) async fn start(
        client: &Client,
        queue: &Queue,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self> {
        let caches = GuardKind::ALL.map(|kind| {
            let cache = Cache::new(client, &kind.resource(), Scope::labelled(GUARD_LABEL));
            let observe = |guard: &Value| Some(Observed::of(guard));
            let queue = queue.clone();
            tasks.spawn(cache.follow(observe, move |key| queue.push_owner_of(key)));
            cache
        });
        futures_util::future::try_join_all(caches.iter().map(Cache::synced)).await?;
        Ok(Self {
            client: client.clone(),
            caches,
            stored_as: Mutex::default(),
        })
    }

    /// The guards that the watches have shown in a namespace.
    pub(super) fn observed(&self, namespace: &str) -> Vec<ObservedGuard> {
        let prefix = format!("{namespace}/");
        let mut observed = Vec::new();
        for (kind, cache) in GuardKind::ALL.into_iter().zip(&self.caches) {
            for (key, state) in cache.with_prefix(&prefix) {
                let name = key[prefix.len()..].to_owned();
                observed.push(ObservedGuard { kind, name, state });
            }
        }
        observed
    }

    pub(super) fn says_the_same(&self, guard: &Guard, observed: Observed) -> bool {
        observed.digest == guard.digest
            || self.stored_as().get(&guard.digest) == Some(&observed.digest)
    }

    /// Makes the guard be as it should, whoever else is writing it at the same time.
    pub(super) async fn ensure(&self, namespace: &str, guard: &Guard) -> Result<(), HostError> {
        let action = describe("settle", guard.kind, namespace, &guard.name);
        poll_until(action, || self.try_to_ensure(namespace, guard)).await
    }

    /// Returns false if another attempt is needed.
    async fn try_to_ensure(&self, namespace: &str, guard: &Guard) -> Result<bool, HostError> {
        if let Some(stored) = self.create(namespace, guard.kind, &guard.object).await? {
            self.remember(guard, &stored);
            return Ok(true);
        }
        let Some(live) = self.get(namespace, guard.kind, &guard.name).await? else {
            return Ok(false);
        };

        // A binding's role cannot be changed, and a deletion cannot be undone.
        if live.is_terminating() || live["roleRef"] != guard.object["roleRef"] {
            self.remove(namespace, guard.kind, &guard.name).await?;
            return Ok(false);
        }
        self.overwrite(namespace, guard, live).await
    }

    /// Like [`ensure`](Self::ensure), for a namespace in which nothing can be created any more.
    pub(super) async fn update(&self, namespace: &str, guard: &Guard) -> Result<(), HostError> {
        let action = describe("update", guard.kind, namespace, &guard.name);
        poll_until(action, || async {
            match self.get(namespace, guard.kind, &guard.name).await? {
                Some(live) => self.overwrite(namespace, guard, live).await,
                None => Ok(true),
            }
        })
        .await
    }

    /// Takes our finalizer off a guard, and deletes it.
    pub(super) async fn remove(
        &self,
        namespace: &str,
        kind: GuardKind,
        name: &str,
    ) -> Result<(), HostError> {
        let api = self.api(namespace, kind);
        let action = describe("remove", kind, namespace, name);
        poll_until(&action, || async {
            let Some(mut live) = self.get(namespace, kind, name).await? else {
                return Ok(true);
            };
            live.retain(FINALIZERS, |finalizer| finalizer != GUARD_FINALIZER);
            let removal = async {
                api.replace(&live).await?;
                if !live.is_terminating() {
                    api.delete_if(name, json!({"uid": live.uid()})).await?;
                }
                Ok(())
            };
            Ok(removal.await.unless_raced()?.is_some())
        })
        .await
    }

    /// Returns `None` if the object exists already.
    pub(super) async fn create(
        &self,
        namespace: &str,
        kind: GuardKind,
        object: &Value,
    ) -> Result<Option<Value>, HostError> {
        Box::pin(room::create(&self.client, namespace, kind, object)).await
    }

    pub(super) async fn get(
        &self,
        namespace: &str,
        kind: GuardKind,
        name: &str,
    ) -> Result<Option<Value>, HostError> {
        self.api(namespace, kind).get(name).await
    }

    /// A server-side apply would keep what others have added, such as a further term in a selector.
    /// Returns whether the write went through.
    async fn overwrite(
        &self,
        namespace: &str,
        guard: &Guard,
        mut live: Value,
    ) -> Result<bool, HostError> {
        if self.says_the_same(guard, Observed::of(&live)) {
            return Ok(true);
        }

        for field in CONTENT_FIELDS {
            if let Some(content) = guard.object.get(field) {
                live[field] = content.clone();
            }
        }
        for map in ["metadata.labels", "metadata.annotations"] {
            let entries = live.entries(map).chain(guard.object.entries(map));
            live.set(map, entries.collect::<Value>());
        }
        // The host takes no new finalizer on an object that is being deleted.
        if !live.is_terminating() {
            live.retain(FINALIZERS, |finalizer| finalizer != GUARD_FINALIZER);
            for finalizer in guard.object.items(FINALIZERS) {
                live.push(FINALIZERS, finalizer.clone());
            }
        }

        let api = self.api(namespace, guard.kind);
        let Some(stored) = api.replace(&live).await.unless_raced()? else {
            return Ok(false);
        };
        self.remember(guard, &stored);
        Ok(true)
    }

    fn remember(&self, guard: &Guard, stored: &Value) {
        if digest(stored) != guard.digest && !stored.is_terminating() {
            self.stored_as().insert(guard.digest, digest(stored));
        }
    }

    fn stored_as(&self) -> MutexGuard<'_, HashMap<u64, u64>> {
        self.stored_as
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn api(&self, namespace: &str, kind: GuardKind) -> Api {
        self.client.api(&kind.resource()).within(namespace)
    }
}

fn describe(verb: &str, kind: GuardKind, namespace: &str, name: &str) -> String {
    format!("{verb} the {kind:?} {namespace}/{name}")
}
