//! Reads and writes guards on the host.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use kube::api::{DeleteParams, DynamicObject, Preconditions};
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use tokio::task::JoinSet;

use super::guard::{CONTENT_FIELDS, GUARD_FINALIZER, GUARD_LABEL, Guard, Kind, digest};
use crate::host::{HostError, Mirror, call, poll_until};
use crate::reconcile::Queue;

/// What the watch has shown of a guard.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Observed {
    digest: u64,
    pub(super) is_deleted: bool,
}

pub(super) struct GuardStore {
    client: Client,
    mirrors: [Mirror<Observed>; Kind::ALL.len()],
    /// The host stores some things otherwise than they were sent (`0.5` as `500m`). This maps the
    /// digest of what we sent to that of what was stored, so that the difference is not taken for
    /// drift.
    stored_as: Mutex<HashMap<u64, u64>>,
}

impl GuardStore {
    pub(super) async fn start(
        client: &Client,
        queue: &Queue,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self> {
        let mirrors = Kind::ALL.map(|kind| {
            let (mirror, queue) = (
                Mirror::new("the guards in tenants' namespaces"),
                queue.clone(),
            );
            tasks.spawn(mirror.clone().follow(
                Api::all_with(client.clone(), &kind.resource()),
                watcher::Config::default().labels(GUARD_LABEL),
                |object| {
                    Some(Observed {
                        digest: digest(&object),
                        is_deleted: is_deleted(&object),
                    })
                },
                move |key| queue.push_owner_of(key),
            ));
            mirror
        });
        futures_util::future::try_join_all(mirrors.iter().map(Mirror::synced)).await?;
        Ok(Self {
            client: client.clone(),
            mirrors,
            stored_as: Mutex::default(),
        })
    }

    /// The guards that the watches have shown in a namespace.
    pub(super) fn observed(&self, namespace: &str) -> Vec<(Kind, String, Observed)> {
        let prefix = format!("{namespace}/");
        let of_kind = |(kind, mirror): (Kind, &Mirror<Observed>)| {
            let start = prefix.len();
            mirror
                .with_prefix(&prefix)
                .into_iter()
                .map(move |(key, seen)| (kind, key[start..].to_owned(), seen))
        };
        Kind::ALL
            .into_iter()
            .zip(&self.mirrors)
            .flat_map(of_kind)
            .collect()
    }

    pub(super) fn says_the_same(&self, guard: &Guard, observed: Observed) -> bool {
        observed.digest == guard.digest
            || self.stored_as().get(&guard.digest) == Some(&observed.digest)
    }

    /// Makes the guard be as it should, whoever else is writing it at the same time.
    pub(super) async fn ensure(&self, namespace: &str, guard: &Guard) -> Result<(), HostError> {
        poll_until(
            describe("settle", guard.kind, namespace, &guard.name),
            || async {
                if let Some(stored) = self.create(namespace, guard.kind, &guard.object).await? {
                    self.remember(guard, &stored);
                    return Ok(true);
                }
                match self.get(namespace, guard.kind, &guard.name).await? {
                    // A binding's role cannot be changed, and a deletion cannot be undone.
                    Some(live)
                        if is_deleted(&live)
                            || live.data["roleRef"] != guard.object.data["roleRef"] =>
                    {
                        self.remove(namespace, guard.kind, &guard.name)
                            .await
                            .map(|()| false)
                    }
                    Some(live) => self.overwrite(namespace, guard, live).await,
                    None => Ok(false),
                }
            },
        )
        .await
    }

    /// Like [`ensure`](Self::ensure), for a namespace in which nothing can be created any more.
    pub(super) async fn update(&self, namespace: &str, guard: &Guard) -> Result<(), HostError> {
        poll_until(
            describe("update", guard.kind, namespace, &guard.name),
            || async {
                match self.get(namespace, guard.kind, &guard.name).await? {
                    Some(live) => self.overwrite(namespace, guard, live).await,
                    None => Ok(true),
                }
            },
        )
        .await
    }

    /// Takes our finalizer off a guard, and deletes it.
    pub(super) async fn remove(
        &self,
        namespace: &str,
        kind: Kind,
        name: &str,
    ) -> Result<(), HostError> {
        let (api, action) = (
            self.api(namespace, kind),
            describe("remove", kind, namespace, name),
        );
        poll_until(&action, || async {
            let Some(mut live) = self.get(namespace, kind, name).await? else {
                return Ok(true);
            };
            live.finalizers_mut()
                .retain(|finalizer| finalizer != GUARD_FINALIZER);
            let preconditions = Some(Preconditions {
                uid: live.uid(),
                resource_version: None,
            });
            let removal = async {
                api.replace(name, &Default::default(), &live).await?;
                if !is_deleted(&live) {
                    api.delete(
                        name,
                        &DeleteParams {
                            preconditions,
                            ..Default::default()
                        },
                    )
                    .await?;
                }
                Ok(())
            };
            Ok(unless_raced(call(&action, removal).await)?.is_some())
        })
        .await
    }

    /// Returns `None` if the object exists already.
    pub(super) async fn create(
        &self,
        namespace: &str,
        kind: Kind,
        object: &DynamicObject,
    ) -> Result<Option<DynamicObject>, HostError> {
        let action = describe("create", kind, namespace, &object.name_any());
        match call(
            action,
            self.api(namespace, kind)
                .create(&Default::default(), object),
        )
        .await
        {
            Err(error) if error.is(409) => Ok(None),
            other => other.map(Some),
        }
    }

    pub(super) async fn get(
        &self,
        namespace: &str,
        kind: Kind,
        name: &str,
    ) -> Result<Option<DynamicObject>, HostError> {
        call(
            describe("read", kind, namespace, name),
            self.api(namespace, kind).get_opt(name),
        )
        .await
    }

    /// A server-side apply would keep what others have added, such as a further term in a selector.
    /// Returns whether the write went through.
    async fn overwrite(
        &self,
        namespace: &str,
        guard: &Guard,
        mut live: DynamicObject,
    ) -> Result<bool, HostError> {
        if self.says_the_same(
            guard,
            Observed {
                digest: digest(&live),
                is_deleted: false,
            },
        ) {
            return Ok(true);
        }
        for field in CONTENT_FIELDS {
            if let Some(content) = guard.object.data.get(field) {
                live.data[field] = content.clone();
            }
        }
        live.labels_mut().extend(guard.object.labels().clone());
        live.annotations_mut()
            .extend(guard.object.annotations().clone());
        if !is_deleted(&live) {
            live.finalizers_mut()
                .retain(|finalizer| finalizer != GUARD_FINALIZER);
            live.finalizers_mut()
                .extend_from_slice(guard.object.finalizers());
        }
        let (api, action) = (
            self.api(namespace, guard.kind),
            describe("update", guard.kind, namespace, &guard.name),
        );
        let stored =
            unless_raced(call(action, api.replace(&guard.name, &Default::default(), &live)).await)?;
        Ok(stored
            .inspect(|stored| self.remember(guard, stored))
            .is_some())
    }

    fn remember(&self, guard: &Guard, stored: &DynamicObject) {
        if digest(stored) != guard.digest && !is_deleted(stored) {
            self.stored_as().insert(guard.digest, digest(stored));
        }
    }

    fn stored_as(&self) -> std::sync::MutexGuard<'_, HashMap<u64, u64>> {
        self.stored_as
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn api(&self, namespace: &str, kind: Kind) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &kind.resource())
    }
}

/// `None` if the object was changed or deleted after we had read it.
fn unless_raced<T>(result: Result<T, HostError>) -> Result<Option<T>, HostError> {
    match result {
        Err(error) if error.is(404) || error.is(409) => Ok(None),
        other => other.map(Some),
    }
}

fn is_deleted(object: &DynamicObject) -> bool {
    object.metadata.deletion_timestamp.is_some()
}

fn describe(verb: &str, kind: Kind, namespace: &str, name: &str) -> String {
    format!("{verb} the {kind:?} {namespace}/{name}")
}
