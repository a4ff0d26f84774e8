//! What the gateway knows of tenants, their namespaces and their roles, without asking the host.

mod entry;
mod namespace;

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use kube::core::DeserializeGuard;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub(crate) use self::entry::{Grant, TenantEntry};
pub(crate) use self::namespace::{NamespaceEntry, Phase};
use crate::host::{HostError, Mirror, call};
use crate::reconcile::Queue;
use crate::tenant::{Tenant, TenantName};

/// Tenants, their namespaces and the host's ClusterRoles, fed by watches. Clones are cheap.
///
/// It lags the host by the time that a watch event takes, usually a few milliseconds.
#[derive(Clone)]
pub(crate) struct Directory(Arc<Shared>);

struct Shared {
    client: Client,
    tenants: Mirror<Arc<TenantEntry>>,
    namespaces: Mirror<Arc<NamespaceEntry>>,
    roles: Mirror<Arc<[PolicyRule]>>,
    changes: watch::Sender<()>,
}

impl Directory {
    /// Starts the watches in `tasks`, and returns once they have listed everything. Each tenant that is
    /// touched by a change, now or later, is put on `queue`.
    pub(crate) async fn start(client: &Client, queue: &Queue, tasks: &mut JoinSet<()>) -> Result<Self> {
        let directory = Self(Arc::new(Shared {
            client: client.clone(),
            tenants: Mirror::new("tenants"),
            namespaces: Mirror::new("namespaces"),
            roles: Mirror::new("cluster roles"),
            changes: watch::Sender::new(()),
        }));
        let Shared { tenants, namespaces, roles, .. } = &*directory.0;

        let (this, dirty) = (directory.clone(), queue.clone());
        tasks.spawn(tenants.clone().follow(
            Api::all(client.clone()),
            Default::default(),
            read_tenant,
            move |name| {
                this.0.changes.send_replace(());
                name.parse().into_iter().for_each(|name| dirty.push(name));
            },
        ));

        let (api, dirty) = (Api::<Namespace>::all(client.clone()), queue.clone());
        tasks.spawn(namespaces.clone().follow(api, Default::default(), NamespaceEntry::of, move |name| {
            dirty.push_owner_of(name);
        }));

        let (this, dirty) = (directory.clone(), queue.clone());
        let rules = |role: ClusterRole| Some(role.rules.unwrap_or_default().into());
        tasks.spawn(roles.clone().follow(Api::all(client.clone()), Default::default(), rules, move |role| {
            this.0.changes.send_replace(());
            for (_, tenant) in this.0.tenants.with_prefix("") {
                if tenant.grants().iter().any(|grant| grant.cluster_role() == role) {
                    dirty.push(tenant.name.clone());
                }
            }
        }));

        tokio::try_join!(tenants.synced(), namespaces.synced(), roles.synced())?;
        Ok(directory)
    }

    /// A tenant whose callers may be served. One whose prefix has not been found free is left out.
    pub(crate) fn tenant(&self, name: &str) -> Option<Arc<TenantEntry>> {
        self.any_tenant(name).filter(|tenant| tenant.object().is_admitted())
    }

    /// Like [`tenant`](Self::tenant), but asks the host on a miss. Call it only for a verified credential.
    pub(crate) async fn fetch_tenant(&self, name: &str) -> Result<Option<Arc<TenantEntry>>, HostError> {
        if let Some(tenant) = self.tenant(name) {
            return Ok(Some(tenant));
        }
        let Ok(name) = name.parse::<TenantName>() else { return Ok(None) };
        let api = Api::all(self.0.client.clone());
        let found = call(format!("read the tenant {name}"), api.get_opt(name.as_str())).await?;
        Ok(found.and_then(read_tenant).filter(|tenant| tenant.object().is_admitted()))
    }

    /// A tenant, admitted or not.
    pub(crate) fn any_tenant(&self, name: &str) -> Option<Arc<TenantEntry>> {
        self.0.tenants.get(name)
    }

    /// Every tenant, admitted or not.
    pub(crate) fn tenant_names(&self) -> Vec<TenantName> {
        self.0.tenants.with_prefix("").into_iter().map(|(_, tenant)| tenant.name.clone()).collect()
    }

    /// A tenant's namespace, by the host's name for it.
    ///
    /// The tenant's bindings are missing for a moment at the start of its life, and for a few seconds at the end.
    pub(crate) fn namespace(&self, host_name: &str) -> Option<Arc<NamespaceEntry>> {
        self.0.namespaces.get(host_name)
    }

    /// A tenant's namespaces with their host names, in order.
    pub(crate) fn namespaces_of(&self, tenant: &TenantName) -> Vec<(String, Arc<NamespaceEntry>)> {
        self.0.namespaces.with_prefix(&tenant.namespace_prefix())
    }

    /// Waits until a namespace that exists on the host is known here too.
    pub(crate) async fn await_namespace(&self, host_name: &str) -> Result<(), HostError> {
        let appearance = async {
            self.0.namespaces.appearance(host_name).await;
            Ok(())
        };
        call(format!("see the new namespace {host_name}"), appearance).await
    }

    /// The rules of a ClusterRole of the host, aggregated ones included. See [`Grant::cluster_role`].
    pub(crate) fn cluster_role_rules(&self, name: &str) -> Option<Arc<[PolicyRule]>> {
        self.0.roles.get(name)
    }

    /// Why changes on the host go unseen, if a watch has been failing for a while.
    pub(crate) fn staleness(&self) -> Option<String> {
        let Shared { tenants, namespaces, roles, .. } = &*self.0;
        tenants.staleness().or_else(|| namespaces.staleness()).or_else(|| roles.staleness())
    }

    /// Ticks after a tenant or a ClusterRole has changed: whoever holds a stream open should check its right again.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }
}

/// One Tenant that cannot be read must not stop the watch of all the others.
fn read_tenant(object: DeserializeGuard<Tenant>) -> Option<Arc<TenantEntry>> {
    let tenant = object.0.inspect_err(|invalid| {
        tracing::error!(tenant = invalid.metadata.name, "refusing a tenant that cannot be read: {invalid}");
    });
    TenantEntry::new(tenant.ok()?).map(Arc::new)
}
