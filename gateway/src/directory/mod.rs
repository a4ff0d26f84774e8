//! What the gateway knows of tenants, their namespaces and their roles, without asking the host.

mod entry;
mod namespace;
mod roles;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::core::DeserializeGuard;
use kube::runtime::watcher;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub(crate) use self::entry::{Grant, Subjects, TenantEntry};
pub(crate) use self::namespace::{NamespaceEntry, Phase};
pub(crate) use self::roles::BindingEntry;
use self::roles::RoleEntry;
use crate::host::{HostError, Mirror, call};
use crate::reconcile::Queue;
use crate::roles::{OWNER_LABEL, owner};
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
    roles: Mirror<Arc<RoleEntry>>,
    bindings: Mirror<Arc<BindingEntry>>,
    /// Each serves a share of the tenants, so that a change of one wakes few streams of others.
    changes: [watch::Sender<()>; 64],
    shares: RandomState,
}

impl Directory {
    /// Starts the watches in `tasks`, and returns once they have listed everything. Each tenant
    /// that is touched by a change, now or later, is put on `queue`.
    pub(crate) async fn start(
        client: &Client,
        queue: &Queue,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self> {
        let directory = Self(Arc::new(Shared {
            client: client.clone(),
            tenants: Mirror::new("tenants"),
            namespaces: Mirror::new("namespaces"),
            roles: Mirror::new("cluster roles"),
            bindings: Mirror::new("tenants' cluster role bindings"),
            changes: std::array::from_fn(|_| watch::Sender::new(())),
            shares: RandomState::new(),
        }));
        let Shared {
            tenants,
            namespaces,
            roles,
            bindings,
            ..
        } = &*directory.0;

        let (this, dirty) = (directory.clone(), queue.clone());
        tasks.spawn(tenants.clone().follow(
            Api::all(client.clone()),
            Default::default(),
            read_tenant,
            move |name| {
                this.signal_of(name).send_replace(());
                name.parse().into_iter().for_each(|name| dirty.push(name));
            },
        ));

        let (api, dirty) = (Api::<Namespace>::all(client.clone()), queue.clone());
        tasks.spawn(namespaces.clone().follow(
            api,
            Default::default(),
            NamespaceEntry::of,
            move |name| {
                dirty.push_owner_of(name);
            },
        ));

        let (this, dirty) = (directory.clone(), queue.clone());
        tasks.spawn(roles.clone().follow(
            Api::all(client.clone()),
            Default::default(),
            RoleEntry::of,
            move |role| {
                if let Some(tenant) = owner(role) {
                    return this.touch(tenant, &dirty);
                }
                this.0
                    .changes
                    .iter()
                    .for_each(|signal| signal.send_replace(()));
                for (_, tenant) in this.0.tenants.with_prefix("") {
                    let is_bound = this
                        .own_bindings(&tenant)
                        .iter()
                        .any(|(_, binding)| binding.role == role);
                    if is_bound
                        || tenant
                            .grants()
                            .iter()
                            .any(|grant| grant.cluster_role() == role)
                    {
                        dirty.push(tenant.name.clone());
                    }
                }
            },
        ));

        let (this, dirty, owned) = (
            directory.clone(),
            queue.clone(),
            watcher::Config::default().labels(OWNER_LABEL),
        );
        tasks.spawn(bindings.clone().follow(
            Api::all(client.clone()),
            owned,
            BindingEntry::of,
            move |binding| {
                owner(binding)
                    .into_iter()
                    .for_each(|tenant| this.touch(tenant, &dirty));
            },
        ));

        tokio::try_join!(
            tenants.synced(),
            namespaces.synced(),
            roles.synced(),
            bindings.synced()
        )?;
        Ok(directory)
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
        let api = Api::all(self.0.client.clone());
        let found = call(
            format!("read the tenant {name}"),
            api.get_opt(name.as_str()),
        )
        .await?;
        Ok(found
            .and_then(read_tenant)
            .filter(|tenant| tenant.object().is_admitted()))
    }

    /// A tenant, admitted or not.
    pub(crate) fn any_tenant(&self, name: &str) -> Option<Arc<TenantEntry>> {
        self.0.tenants.get(name)
    }

    /// Every tenant, admitted or not.
    pub(crate) fn all_tenants(&self) -> Vec<Arc<TenantEntry>> {
        self.tenant_names()
            .iter()
            .filter_map(|name| self.any_tenant(name.as_str()))
            .collect()
    }

    pub(crate) fn tenant_names(&self) -> Vec<TenantName> {
        self.0
            .tenants
            .with_prefix("")
            .into_iter()
            .map(|(_, tenant)| tenant.name.clone())
            .collect()
    }

    /// A tenant's namespace, by the host's name for it.
    ///
    /// The tenant's bindings are missing for a moment at the start of its life, and for a few
    /// seconds at the end.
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
            self.0
                .namespaces
                .until(host_name, |namespace| namespace.is_some())
                .await;
            Ok(())
        };
        call(format!("see the new namespace {host_name}"), appearance).await
    }

    /// The rules of a ClusterRole of the host, aggregated ones included. See
    /// [`Grant::cluster_role`].
    pub(crate) fn cluster_role_rules(&self, name: &str) -> Option<Arc<[PolicyRule]>> {
        self.0.roles.get(name).map(|role| role.rules.clone())
    }

    /// Why changes on the host go unseen, if a watch has been failing for a while.
    pub(crate) fn staleness(&self) -> Option<String> {
        let Shared {
            tenants,
            namespaces,
            roles,
            bindings,
            ..
        } = &*self.0;
        tenants
            .staleness()
            .or_else(|| namespaces.staleness())
            .or_else(|| roles.staleness())
            .or_else(|| bindings.staleness())
    }

    /// Ticks after the tenant, a role or a binding has changed: whoever holds a stream open should
    /// check its right again.
    pub(crate) fn changes(&self, tenant: &TenantName) -> watch::Receiver<()> {
        self.signal_of(tenant.as_str()).subscribe()
    }

    fn signal_of(&self, tenant: &str) -> &watch::Sender<()> {
        &self.0.changes[self.0.shares.hash_one(tenant) as usize % self.0.changes.len()]
    }

    fn touch(&self, tenant: TenantName, queue: &Queue) {
        self.signal_of(tenant.as_str()).send_replace(());
        queue.push(tenant);
    }
}

/// One Tenant that cannot be read must not stop the watch of all the others.
fn read_tenant(object: DeserializeGuard<Tenant>) -> Option<Arc<TenantEntry>> {
    let tenant = object.0.inspect_err(|invalid| {
        tracing::error!(
            tenant = invalid.metadata.name,
            "refusing a tenant that cannot be read: {invalid}"
        );
    });
    let tenant = tenant.ok()?;
    // To take a tenant apart, its spec is not needed.
    if let Some(cause) = tenant
        .spec
        .unreadable()
        .filter(|_| tenant.metadata.deletion_timestamp.is_none())
    {
        tracing::error!(
            tenant = tenant.metadata.name,
            "refusing a tenant that cannot be read: {cause}"
        );
        return None;
    }
    TenantEntry::new(tenant).map(Arc::new)
}
