//! Copies the host's Secrets and ConfigMaps into tenants' namespaces.
//!
//! The watches keep only a hash of each object. So a round in which nothing differs makes no call,
//! and no Secret stays in memory.

use anyhow::{Result, bail, ensure};
use kubeveil_controller::{Json, Resource, Scope};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::Provisioner;
use crate::directory::{Directory, Queue, TenantEntry};
use crate::host::resources::{CONFIG_MAPS, SECRETS};
use crate::host::{Cache, Client, HostError, Outcome};
use crate::model::admission::short_hash;
use crate::model::labels::GUARD_LABEL;
use crate::model::tenant::{CopyKind, CopySource};

/// Whoever can write an object offers it with this label. A Tenant's spec alone reads no Secret.
const COPYABLE_LABEL: &str = "kubeveil.dev/copyable";
/// The value of the guards' label on a copy.
const COPY: &str = "copy";
const MAPS: [&str; 2] = ["data", "binaryData"];

/// The originals and the copies of each kind.
#[derive(Clone)]
pub(super) struct Copies([Watched; 2]);

/// For each object of one kind, the hash of its content.
#[derive(Clone)]
struct Watched {
    kind: CopyKind,
    originals: Cache<String>,
    copies: Cache<String>,
}

impl Copies {
    /// Starts the watches in `tasks`, and returns once they have listed everything.
    pub(super) async fn start(
        client: &Client,
        directory: &Directory,
        queue: &Queue,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self> {
        let kinds = [CopyKind::ConfigMap, CopyKind::Secret].map(|kind| {
            let labelled = |key, value| {
                Cache::new(
                    client,
                    &resource(kind),
                    Scope::labelled(format!("{key}={value}")),
                )
            };
            let watched = Watched {
                kind,
                originals: labelled(COPYABLE_LABEL, "true"),
                copies: labelled(GUARD_LABEL, COPY),
            };
            let digest = |object: &Value| Some(hash(object));

            let dirty = queue.clone();
            tasks.spawn(
                watched
                    .copies
                    .follow(digest, move |key| dirty.push_owner_of(key)),
            );

            let directory = directory.clone();
            let dirty = queue.clone();
            tasks.spawn(watched.originals.follow(digest, move |key| {
                for tenant in directory.all_tenants() {
                    if tenant
                        .spec()
                        .copies
                        .iter()
                        .any(|source| key_of(source) == key)
                    {
                        dirty.push(tenant.name.clone());
                    }
                }
            }));
            watched
        });
        for watched in &kinds {
            tokio::try_join!(watched.originals.synced(), watched.copies.synced())?;
        }
        Ok(Self(kinds))
    }
}

impl Provisioner {
    /// Brings the copies in all of a tenant's namespaces up to date. Returns the first reason for
    /// which one could not be made; it holds up no other.
    pub(crate) async fn keep_copies(
        &self,
        tenant: &TenantEntry,
    ) -> Result<Option<String>, HostError> {
        let mut namespaces = self.directory.namespaces_of(&tenant.name);
        namespaces.retain(|(_, namespace)| !namespace.is_terminating());
        let names = Vec::from_iter(namespaces.into_iter().map(|(name, _)| name));

        let problem = self.make_copies(tenant, &names).await;
        for name in &names {
            self.remove_unwanted_copies(tenant, name).await?;
        }
        Ok(problem)
    }

    /// Returns the first reason for which a copy could not be made.
    pub(super) async fn make_copies(
        &self,
        tenant: &TenantEntry,
        namespaces: &[String],
    ) -> Option<String> {
        let mut problem = None;
        for watched in &self.copies.0 {
            let sources = tenant.spec().copies.iter();
            for source in sources.filter(|source| source.kind == watched.kind) {
                if let Err(error) = Box::pin(self.spread(watched, source, namespaces)).await {
                    problem.get_or_insert(format!(
                        "cannot copy the {:?} {}: {error:#}",
                        source.kind,
                        key_of(source)
                    ));
                }
            }
        }
        problem
    }

    async fn spread(
        &self,
        watched: &Watched,
        source: &CopySource,
        namespaces: &[String],
    ) -> Result<()> {
        ensure!(
            self.directory.namespace(&source.namespace).is_none(),
            "it is a tenant's, and only the host's own can be copied"
        );
        let wanted = watched.originals.get(&key_of(source));
        let outdated = Vec::from_iter(namespaces.iter().filter(|namespace| {
            wanted.is_none()
                || watched.copies.get(&format!("{namespace}/{}", source.name)) != wanted
        }));
        if outdated.is_empty() {
            return Ok(());
        }

        let api = self
            .client
            .api(&resource(source.kind))
            .within(&source.namespace);
        let original = api.get(&source.name).await?;
        let Some(original) = original.filter(|one| one.label(COPYABLE_LABEL) == "true") else {
            bail!("the host has none with the label {COPYABLE_LABEL}=true");
        };
        ensure!(
            original["type"] != "kubernetes.io/service-account-token",
            "a service account's token belongs to its own namespace"
        );

        let mut outcome = Ok(());
        for namespace in outdated {
            outcome = outcome.and(self.write_copy(source.kind, &original, namespace).await);
        }
        outcome
    }

    /// A write that loses a race is dropped, since the winner's starts another round.
    async fn write_copy(&self, kind: CopyKind, original: &Value, namespace: &str) -> Result<()> {
        let api = self.client.api(&resource(kind)).within(namespace);
        let name = original.name();
        let mut live = api.get(name).await?;
        if let Some(found) = &live {
            ensure!(
                is_copy(found),
                "the namespace {namespace} has one of that name, which is no copy"
            );
        }
        // A Secret's type cannot be changed.
        if let Some(old) = live.take_if(|live| live["type"] != original["type"]) {
            api.delete_if(name, json!({"uid": old.uid()}))
                .await
                .unless_raced()?;
        }

        let Some(live) = live else {
            let mut copy = json!({"metadata": {"name": name, "labels": {GUARD_LABEL: COPY}}});
            for field in MAPS.into_iter().chain(["type"]) {
                copy.set(field, original[field].clone());
            }
            api.create(&copy).await.unless_raced()?;
            return Ok(());
        };
        if hash(&live) != hash(original) {
            let mut patch = json!({"metadata": {"resourceVersion": live.resource_version()}});
            for map in MAPS {
                let dropped = live.entries(map).map(|(key, _)| (key, None));
                let kept = original.entries(map).map(|(key, value)| (key, Some(value)));
                patch.set(map, Value::from_iter(dropped.chain(kept)));
            }
            api.merge(name, &patch).await.unless_raced()?;
        }
        Ok(())
    }

    async fn remove_unwanted_copies(
        &self,
        tenant: &TenantEntry,
        namespace: &str,
    ) -> Result<(), HostError> {
        let prefix = format!("{namespace}/");
        for Watched { kind, copies, .. } in &self.copies.0 {
            for (key, _) in copies.with_prefix(&prefix) {
                let name = &key[prefix.len()..];
                let mut sources = tenant.spec().copies.iter();
                if sources.any(|source| source.kind == *kind && source.name == name) {
                    continue;
                }
                // The watch may lag, and the tenant may have an object of its own there by now.
                let api = self.client.api(&resource(*kind)).within(namespace);
                if let Some(copy) = api.get(name).await?.filter(is_copy) {
                    api.delete_if(name, json!({"uid": copy.uid()}))
                        .await
                        .unless_raced()?;
                }
            }
        }
        Ok(())
    }
}

fn is_copy(object: &Value) -> bool {
    object.label(GUARD_LABEL) == COPY
}

fn hash(object: &Value) -> String {
    short_hash(&json!([object["type"], MAPS.map(|map| &object[map])]).to_string())
}

fn key_of(source: &CopySource) -> String {
    format!("{}/{}", source.namespace, source.name)
}

fn resource(kind: CopyKind) -> Resource {
    match kind {
        CopyKind::ConfigMap => CONFIG_MAPS,
        CopyKind::Secret => SECRETS,
    }
}
