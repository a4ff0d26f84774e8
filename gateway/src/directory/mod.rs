//! What the gateway knows of tenants, their namespaces and their roles, without asking the host.

mod classes;
mod definitions;
mod entry;
mod namespace;
mod owners;
mod presence;
mod queue;
mod roles;
mod schema;
mod uses;
mod watches;
mod webhooks;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kubeveil_controller::Store;
use tokio::sync::watch;

use self::classes::Classes;
pub(crate) use self::entry::{Grant, Subjects, TenantEntry};
pub(crate) use self::namespace::{NamespaceEntry, Phase};
pub(crate) use self::owners::Owners;
pub(crate) use self::presence::Session;
pub(crate) use self::queue::{Backlog, Queue};
pub(crate) use self::roles::BindingEntry;
use self::roles::RoleEntry;
pub(crate) use self::schema::Resources;
use self::schema::Schemas;
use self::uses::Uses;
use crate::host::{Cache, Client, HostError, with_deadline};
use crate::model::admission::Configuration;
use crate::model::host_names::ADMIN_CLUSTER_ROLE;
use crate::model::schema::{Definition, Schema};
use crate::model::tenant::{AdoptionPhase, Tenant, TenantName};

/// Tenants, their namespaces and the host's ClusterRoles, fed by watches. Clones are cheap.
///
/// It lags the host by the time that a watch event takes, usually a few milliseconds.
#[derive(Clone)]
pub(crate) struct Directory(Arc<Caches>);

struct Caches {
    client: Client,
    tenants: Cache<Arc<TenantEntry>>,
    namespaces: Cache<Arc<NamespaceEntry>>,
    owners: Owners,
    roles: Cache<Arc<RoleEntry>>,
    bindings: Cache<Arc<BindingEntry>>,
    definitions: Cache<Arc<Definition>>,
    /// One for each stage.
    webhooks: [Cache<Arc<Configuration>>; 2],
    schemas: Arc<Schemas>,
    nodes: Uses,
    volumes: Uses,
    classes: Arc<Classes>,
    /// Tenants are spread over these by `shard_hasher`, so that a change of one tenant wakes few
    /// streams of others.
    changes: [watch::Sender<()>; 64],
    shard_hasher: RandomState,
}

impl Directory {
    /// Gives tenants the schema of another configuration.
    pub(crate) fn set_shared_schema(&self, schema: &Schema) {
        self.0
            .schemas
            .update_shared(|_| schema.granting(self.cluster_role_rules(ADMIN_CLUSTER_ROLE)));
    }

    /// A tenant whose callers may be served. One whose prefix has not been found free is left out.
    pub(crate) fn tenant(&self, name: &str) -> Option<Arc<TenantEntry>> {
        self.any_tenant(name)
            .filter(|tenant| tenant.object().is_admitted())
    }

    /// Like [`tenant`](Self::tenant), but asks the host on a miss. Call it only for a verified
    /// credential.
    pub(crate) async fn fetch_tenant(
        &self,
        name: &str,
    ) -> Result<Option<Arc<TenantEntry>>, HostError> {
        if let Some(tenant) = self.tenant(name) {
            return Ok(Some(tenant));
        }
        let Ok(name) = name.parse::<TenantName>() else {
            return Ok(None);
        };
        let found = self.0.client.tenants().get(name.as_str()).await?;
        let entry = found.and_then(|tenant| self.entry_of(tenant));
        Ok(entry.filter(|tenant| tenant.object().is_admitted()))
    }

    pub(crate) fn classes(&self) -> &Classes {
        &self.0.classes
    }

    /// A tenant, admitted or not.
    pub(crate) fn any_tenant(&self, name: &str) -> Option<Arc<TenantEntry>> {
        self.0.tenants.get(name)
    }

    /// Every tenant, admitted or not.
    pub(crate) fn all_tenants(&self) -> Vec<Arc<TenantEntry>> {
        self.0.tenants.values()
    }

    pub(crate) fn tenant_names(&self) -> Vec<TenantName> {
        self.all_tenants()
            .iter()
            .map(|tenant| tenant.name.clone())
            .collect()
    }

    /// A tenant's namespace, by the host's name for it.
    ///
    /// The tenant's bindings are missing for a moment at the start of its life, and for a few
    /// seconds at the end.
    pub(crate) fn namespace(&self, host_name: &str) -> Option<Arc<NamespaceEntry>> {
        self.0.namespaces.get(host_name)
    }

    pub(crate) fn owners(&self) -> &Owners {
        &self.0.owners
    }

    /// A tenant's namespaces with their host names: those with its prefix in order, and then the
    /// adopted ones. One that is being released is left out, so that nothing more is made in it.
    pub(crate) fn namespaces_of(&self, tenant: &TenantName) -> Vec<(String, Arc<NamespaceEntry>)> {
        let mut all = self.0.namespaces.with_prefix(&tenant.namespace_prefix());
        for name in self.0.owners.adopted_by(tenant) {
            let entry = self.any_tenant(tenant.as_str());
            let phase = entry.and_then(|entry| entry.object().adoption_phase(&name));
            if phase != Some(AdoptionPhase::Leaving)
                && let Some(namespace) = self.namespace(&name)
            {
                all.push((name, namespace));
            }
        }
        all
    }

    /// What a cache of namespaced objects holds in a tenant's namespaces.
    pub(crate) fn entries_of<V: Clone>(
        &self,
        tenant: &TenantName,
        cache: &Store<V>,
    ) -> Vec<(String, V)> {
        let mut entries = cache.with_prefix(&tenant.namespace_prefix());
        for name in self.0.owners.adopted_by(tenant) {
            entries.extend(cache.with_prefix(&format!("{name}/")));
        }
        entries
    }

    /// Waits until this replica maps a long name that the host's Tenant lists.
    pub(crate) async fn await_long_name(
        &self,
        tenant: &TenantName,
        name: &str,
    ) -> Result<(), HostError> {
        let is_listed = |entry: Option<&Arc<TenantEntry>>| {
            entry.is_some_and(|entry| entry.object().long_names().any(|listed| listed == name))
        };
        let appearance = async {
            self.0.tenants.until(tenant.as_str(), is_listed).await;
            Ok::<_, kube::Error>(())
        };
        with_deadline(
            format!("see the tenant {tenant} list the name {name}"),
            appearance,
        )
        .await
    }

    /// Waits until a namespace that exists on the host is known here too.
    pub(crate) async fn await_namespace(&self, host_name: &str) -> Result<(), HostError> {
        let appearance = async {
            self.0
                .namespaces
                .until(host_name, |namespace| namespace.is_some())
                .await;
            Ok::<_, kube::Error>(())
        };
        with_deadline(format!("see the new namespace {host_name}"), appearance).await
    }

    /// The rules of a ClusterRole of the host, aggregated ones included. See
    /// [`Grant::cluster_role`].
    pub(crate) fn cluster_role_rules(&self, name: &str) -> Option<Arc<[PolicyRule]>> {
        self.0.roles.get(name).map(|role| role.rules.clone())
    }

    /// Which nodes have each tenant's pods.
    pub(crate) fn nodes(&self) -> &Uses {
        &self.0.nodes
    }

    /// Which volumes belong to each tenant's claims.
    pub(crate) fn volumes(&self) -> &Uses {
        &self.0.volumes
    }

    /// Why changes on the host go unseen, if a watch has been failing for a while.
    pub(crate) fn staleness(&self) -> Option<String> {
        let Caches {
            tenants,
            namespaces,
            roles,
            bindings,
            definitions,
            webhooks,
            ..
        } = &*self.0;
        tenants
            .staleness()
            .or_else(|| namespaces.staleness())
            .or_else(|| roles.staleness())
            .or_else(|| bindings.staleness())
            .or_else(|| definitions.staleness())
            .or_else(|| webhooks.iter().find_map(Cache::staleness))
    }

    /// Ticks after the tenant, a role, a binding or a CRD has changed: whoever holds a stream open
    /// should check its right again.
    pub(crate) fn changes(&self, tenant: &TenantName) -> watch::Receiver<()> {
        self.signal_of(tenant.as_str()).subscribe()
    }

    fn signal_of(&self, tenant: &str) -> &watch::Sender<()> {
        let shard = self.0.shard_hasher.hash_one(tenant) as usize % self.0.changes.len();
        &self.0.changes[shard]
    }

    /// `None` for a Tenant that this release cannot read, and so must not serve.
    fn entry_of(&self, tenant: Tenant) -> Option<Arc<TenantEntry>> {
        // To take a tenant apart, its spec is not needed.
        let is_going = tenant.metadata.deletion_timestamp.is_some();
        if let Some(cause) = tenant.spec.unreadable().filter(|_| !is_going) {
            tracing::error!(
                tenant = tenant.metadata.name,
                "refusing a tenant that cannot be read: {cause}"
            );
            return None;
        }
        let mut entry = TenantEntry::new(tenant, self.0.schemas.clone(), self.0.classes.clone())?;
        let earlier = self.any_tenant(entry.name.as_str());
        if let Some(earlier) = earlier.filter(|earlier| earlier.uid == entry.uid) {
            entry.presence = earlier.presence.clone();
        }
        Some(Arc::new(entry))
    }
}
