//! What confines a tenant on the host: the objects in each of its namespaces, the roles that its
//! bindings refer to, and the registration of our webhooks. The [`Provisioner`] makes and
//! keeps them.

pub(crate) mod adoption;
mod bindings;
mod copies;
mod definitions;
mod egress;
mod endpoints;
mod guard;
mod long_names;
mod namespaced_roles;
mod narrowing;
mod network;
mod repair;
mod reservation;
mod revocation;
mod roles;
mod room;
mod selectors;
mod starter;
mod suspension;
mod webhooks;
mod writer;

use std::sync::Arc;

use kubeveil_translate::NameMap;
use serde_json::json;
use tokio::task::JoinSet;

use self::bindings::Bindings;
use self::copies::Copies;
use self::definitions::DefinitionState;
pub(crate) use self::definitions::{CLEANUP_FINALIZER, HostConversion, remove_definitions};
pub(crate) use self::egress::{NARROWED, Reach};
use self::endpoints::EndpointWatch;
pub(crate) use self::guard::RESERVED_PREFIX;
use self::guard::{Guard, GuardKind};
use self::namespaced_roles::NamespacedRoles;
pub(crate) use self::network::STARTER_NAME;
use self::reservation::Reservations;
pub(crate) use self::reservation::{LimitReached, MAX_COPIES, Reservation};
use self::selectors::HostSelectors;
pub(crate) use self::selectors::Term;
use self::starter::PolicyWatch;
pub(crate) use self::webhooks::{
    Address, Hook, Origin, PROBE_ANSWER, PROBED, Paths, Registrar, is_registration, origin,
};
use self::writer::GuardWriter;
use crate::directory::{Directory, Queue, TenantEntry};
use crate::host::record::RecordedNetwork;
use crate::host::resources::ACCESS_REVIEWS;
use crate::host::{Client, HostError, Outcome, poll_until};
use crate::model::config::{InForce, Network};
use crate::model::markers::is_reserved;
use crate::model::tenant::{ADMIN_GROUP, ADMIN_USER};

/// Prepares and repairs tenants' namespaces, with the gateway's own account. Clones are cheap.
///
/// To create a namespace: [`reserve`](Self::reserve) it, create it with its [`Markers`],
/// [`prepare`](Self::prepare) it, and drop the reservation. If that is cut short at any point, the
/// reconciler finishes the work.
#[derive(Clone)]
pub(crate) struct Provisioner {
    client: Client,
    directory: Directory,
    config: InForce,
    recorded_network: RecordedNetwork,
    endpoints: EndpointWatch,
    host_selectors: HostSelectors,
    policies: PolicyWatch,
    guards: Arc<GuardWriter>,
    reservations: Reservations,
    registrar: Registrar,
    bindings: Bindings,
    copies: Copies,
    namespaced_roles: NamespacedRoles,
    definitions: Arc<DefinitionState>,
}

impl Provisioner {
    /// Starts the watches of the guards in `tasks`, and returns once they have listed everything.
    pub(crate) async fn start(
        registrar: Registrar,
        directory: Directory,
        config: InForce,
        queue: &Queue,
        tasks: &mut JoinSet<()>,
    ) -> anyhow::Result<Self> {
        let client = &registrar.client.clone();
        let guards = Arc::new(GuardWriter::start(client, queue, tasks).await?);

        // Every tenant's NetworkPolicies depend on the network settings and on the endpoints.
        let known = directory.clone();
        let dirty = queue.clone();
        let revisit_all = move || {
            for tenant in known.tenant_names() {
                dirty.push(tenant);
            }
        };
        let recorded_network = RecordedNetwork::start(client, tasks, revisit_all.clone()).await?;
        let endpoints = EndpointWatch::start(client, tasks, move |_| revisit_all()).await?;

        let host_selectors = HostSelectors::start(client, directory.clone(), tasks).await?;
        let copies = Copies::start(client, &directory, queue, tasks).await?;
        Ok(Self {
            client: client.clone(),
            copies,
            directory,
            config,
            recorded_network,
            endpoints,
            host_selectors,
            policies: PolicyWatch::start(client, queue, tasks).await?,
            guards,
            reservations: Reservations::new(queue.clone()),
            registrar,
            bindings: Bindings::start(client, queue, tasks).await?,
            namespaced_roles: NamespacedRoles::start(client, queue, tasks).await?,
            definitions: Arc::default(),
        })
    }

    /// Whether `tenant` is barred from setting, changing or removing this label or annotation on a
    /// Namespace.
    pub(crate) fn is_reserved_key(&self, tenant: &TenantEntry, key: &str) -> bool {
        tenant.spec().namespace_labels.contains_key(key)
            || is_reserved(
                key,
                &self.config.borrow().reserved_namespace_keys,
                &tenant.spec().allow,
            )
    }

    /// Whether `tenant` is barred from setting or removing this label, because the host selects
    /// namespaces by it.
    pub(crate) fn is_selected_label(&self, tenant: &TenantEntry, key: &str, value: &str) -> bool {
        let allowed = &tenant.spec().allow.namespace_labels;
        let is_allowed = allowed.iter().any(|allowed| allowed == key);
        !is_allowed && self.host_selectors.select_by(key, value)
    }

    pub(crate) fn registrar(&self) -> &Registrar {
        &self.registrar
    }

    pub(crate) fn reach(&self, tenant: &TenantEntry) -> Reach {
        Reach::new(&tenant.name, &tenant.spec().allow, &self.network())
    }

    /// Checks the tenant's namespace limit. Within one replica the check is exact.
    pub(crate) fn reserve(
        &self,
        tenant: &TenantEntry,
        host_namespace: &str,
    ) -> Result<Reservation, LimitReached> {
        self.reservations
            .reserve(&self.directory, tenant, host_namespace)
    }

    /// Makes the guards and then the bindings of a namespace that has just been created. It returns
    /// once the host's authorizer honours them and the directory shows the namespace.
    pub(crate) async fn prepare(
        &self,
        tenant: &TenantEntry,
        host_namespace: &str,
    ) -> Result<(), HostError> {
        self.create_starter_policy(tenant, host_namespace).await?;
        // Before the bindings, so that the tenant cannot take a copy's name. The reconciler reports
        // what is missing.
        self.make_copies(tenant, &[host_namespace.into()]).await;
        for guard in self.plan(tenant) {
            self.put_in_force(host_namespace, &guard).await?;
        }
        self.await_access(tenant, host_namespace).await?;
        self.directory.await_namespace(host_namespace).await
    }

    /// Waits until the admins' binding counts, or for a suspended tenant no longer does. The
    /// authorizer sees bindings in order, so the earlier ones do too.
    pub(crate) async fn await_access(
        &self,
        tenant: &TenantEntry,
        host_namespace: &str,
    ) -> Result<(), HostError> {
        let review = json!({"spec": {
            "user": tenant.names.subject_to_host(ADMIN_USER),
            "groups": [tenant.names.subject_to_host(ADMIN_GROUP)],
            "resourceAttributes": {
                "namespace": host_namespace,
                "verb": "create",
                "resource": "configmaps",
            },
        }});

        let api = self.client.api(&ACCESS_REVIEWS);
        let action = format!("confirm the admins' access to {host_namespace}");
        poll_until(&action, || async {
            let answer = api.create(&review).await.trying_to(&action)?;
            Ok(answer["status"]["allowed"] == !tenant.spec().suspended)
        })
        .await
    }

    fn plan(&self, tenant: &TenantEntry) -> Vec<Guard> {
        Guard::plan(
            tenant,
            &self.directory.own_bindings(tenant),
            &self.network(),
            &self.endpoints.get(),
        )
    }

    /// The settings that are recorded on the host. If each replica went by its own, old and new
    /// ones would undo each other's policies all through a rollout.
    fn network(&self) -> Network {
        self.recorded_network
            .get()
            .unwrap_or_else(|| self.config.borrow().network.clone())
    }

    /// Writes a guard, and for a ResourceQuota waits until the host enforces it.
    async fn put_in_force(&self, namespace: &str, guard: &Guard) -> Result<(), HostError> {
        self.guards.ensure(namespace, guard).await?;
        if guard.kind != GuardKind::ResourceQuota {
            return Ok(());
        }

        // Admission goes by the limits in a quota's status, which the host's quota controller fills
        // in.
        let action = format!("see the host count the quota of {namespace}");
        poll_until(action, || async {
            let quota = self.guards.get(namespace, guard.kind, &guard.name).await?;
            Ok(quota.is_none_or(|quota| quota["status"]["hard"] == quota["spec"]["hard"]))
        })
        .await
    }
}
