//! The life of a tenant on the host: admission, its first namespaces, repair, status and deletion.
//!
//! Every step can be repeated, and decides by what is there, so a kill at any point loses nothing, and a
//! replica that has lost the lead may finish the round that it is in.

mod queue;
mod rules;
mod run;
mod status;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ListParams, ObjectMeta, Patch};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

pub(crate) use self::queue::{Backlog, Queue};
pub(crate) use self::rules::publish_rules;
pub(crate) use self::status::CONFLICT_REASON;
use self::status::State;
use crate::directory::{Directory, Phase, TenantEntry};
use crate::host::{HostError, call};
use crate::provision::{Markers, Provisioner};
use crate::tenant::{DEFAULT_NAMESPACES, TENANT_FINALIZER, TENANT_LABEL, Tenant, TenantName};

pub(crate) struct Reconciler {
    pub(crate) client: Client,
    pub(crate) directory: Directory,
    pub(crate) provisioner: Provisioner,
}

/// A namespace of the host has a tenant's prefix, but was not made for it.
#[derive(Debug, thiserror::Error)]
#[error(
    "the host's namespace {namespace} would become the tenant's; pick another name, \
     or hand it over with the label {TENANT_LABEL}={tenant}"
)]
pub(crate) struct PrefixTaken {
    tenant: TenantName,
    namespace: String,
}

/// Asks the host itself: to adopt a stranger's namespace by mistake could end in its deletion.
pub(crate) async fn check_prefix(
    client: &Client,
    tenant: &TenantName,
) -> Result<Option<PrefixTaken>, HostError> {
    let (api, unlabelled) =
        (Api::<Namespace>::all(client.clone()), ListParams::default().labels(&format!("!{TENANT_LABEL}")));
    let names = call("list namespaces", api.list_metadata(&unlabelled))
        .await?
        .into_iter()
        .map(|item| item.name_any());
    let mut taken = names.filter(|name| name.starts_with(&tenant.namespace_prefix()));
    Ok(taken.next().map(|namespace| PrefixTaken { tenant: tenant.clone(), namespace }))
}

impl Reconciler {
    async fn reconcile(&self, name: TenantName) -> Result<(), HostError> {
        let Some(tenant) = self.directory.any_tenant(name.as_str()) else {
            return self.provisioner.release_orphans(&name).await;
        };
        let outcome = match (tenant.object().is_admitted(), tenant.is_terminating()) {
            (false, false) => self.admit(&tenant).await,
            (true, false) => self.provide(&tenant).await.map(Some),
            (true, true) => self.dismantle(&tenant).await,
            (false, true) if tenant.object().has_finalizer() => {
                self.set_finalizer(&tenant, false).await.map(|()| None)
            }
            (false, true) => Ok(None),
        };
        match outcome {
            Ok(Some(state)) => self.report(&tenant, state).await,
            Ok(None) => Ok(()),
            Err(error) => {
                self.report(&tenant, State::Failed(error.to_string())).await?;
                Err(error)
            }
        }
    }

    /// The watch event of each write starts the next step.
    async fn admit(&self, tenant: &TenantEntry) -> Result<Option<State>, HostError> {
        if let Some(taken) = check_prefix(&self.client, &tenant.name).await? {
            return Ok(Some(State::Conflict(taken.to_string())));
        }
        if !tenant.object().has_finalizer() {
            return self.set_finalizer(tenant, true).await.map(|()| None);
        }
        self.record_admission(tenant).await
    }

    async fn provide(&self, tenant: &TenantEntry) -> Result<State, HostError> {
        let defaults = DEFAULT_NAMESPACES.map(|name| tenant.name.namespace_prefix() + name);
        let mut created = Ok(());
        for name in defaults.iter().filter(|name| self.directory.namespace(name).is_none()) {
            created = created.and(self.create_namespace(tenant, name).await);
        }
        self.provisioner.repair(tenant).await.and(created)?;
        for name in &defaults {
            if self.directory.namespace(name).is_none_or(|namespace| namespace.is_terminating()) {
                return Ok(State::Provisioning(format!(
                    "the namespace {name} was deleted, and will be made again"
                )));
            }
            if !tenant.object().is_ready() {
                self.provisioner.await_access(tenant, name).await?;
            }
        }
        Ok(State::Ready)
    }

    async fn create_namespace(&self, tenant: &TenantEntry, name: &str) -> Result<(), HostError> {
        // If our copy is stale, another replica may just have deleted this namespace along with the tenant.
        let api = Api::<Tenant>::all(self.client.clone());
        let live =
            call(format!("read the tenant {}", tenant.name), api.get_metadata_opt(tenant.name.as_str()))
                .await?;
        if live.is_none_or(|live| {
            live.metadata.uid.as_ref() != Some(&tenant.uid) || live.metadata.deletion_timestamp.is_some()
        }) {
            return Ok(());
        }
        let Markers { labels, annotations } = Markers::of(tenant);
        let metadata = ObjectMeta {
            name: Some(name.into()),
            labels: Some(labels),
            annotations: Some(annotations),
            ..Default::default()
        };
        let namespace = Namespace { metadata, ..Default::default() };
        match call(
            format!("create the namespace {name}"),
            self.namespaces().create(&Default::default(), &namespace),
        )
        .await
        {
            Err(error) if !error.is(409) => Err(error),
            _ => self.directory.await_namespace(name).await,
        }
    }

    async fn dismantle(&self, tenant: &TenantEntry) -> Result<Option<State>, HostError> {
        let namespaces = self.directory.namespaces_of(&tenant.name);
        let mut deleted = Ok(());
        for (name, _) in namespaces.iter().filter(|(_, namespace)| !namespace.is_terminating()) {
            deleted = deleted.and(self.delete_namespace(name).await);
        }
        if deleted.is_err() || namespaces.iter().all(|(_, namespace)| namespace.is_terminating()) {
            self.provisioner.repair(tenant).await.and(deleted)?;
        }
        if let Some((name, namespace)) = namespaces.first() {
            let remaining = match &namespace.phase {
                Phase::Emptying { remaining: Some(remaining) } => format!(": {remaining}"),
                _ => String::new(),
            };
            return Ok(Some(State::Terminating(format!(
                "waiting for the namespace {name} to go{remaining}"
            ))));
        }
        // One that the watch has not shown yet will bring us back here when it does.
        let labelled = ListParams::default().labels(&format!("{TENANT_LABEL}={}", tenant.name));
        if call("list namespaces", self.namespaces().list_metadata(&labelled)).await?.items.is_empty() {
            self.set_finalizer(tenant, false).await?;
        }
        Ok(None)
    }

    async fn delete_namespace(&self, name: &str) -> Result<(), HostError> {
        match call(
            format!("delete the namespace {name}"),
            self.namespaces().delete(name, &Default::default()),
        )
        .await
        {
            Err(error) if !error.is(404) && !error.is(409) => Err(error),
            _ => Ok(()),
        }
    }

    async fn set_finalizer(&self, tenant: &TenantEntry, present: bool) -> Result<(), HostError> {
        let others =
            tenant.object().finalizers().iter().map(String::as_str).filter(|name| *name != TENANT_FINALIZER);
        let finalizers: Vec<_> = others.chain(present.then_some(TENANT_FINALIZER)).collect();
        let patch = json!({"metadata": {"resourceVersion": tenant.object().resource_version(), "finalizers": finalizers}});
        let (api, name) = (Api::<Tenant>::all(self.client.clone()), tenant.name.as_str());
        unless_stale(
            call(
                format!("update the tenant {name}"),
                api.patch(name, &Default::default(), &Patch::Merge(patch)),
            )
            .await,
        )
    }

    fn namespaces(&self) -> Api<Namespace> {
        Api::all(self.client.clone())
    }
}

/// If the Tenant has changed since our copy was made, that change is on its way and will bring us back.
fn unless_stale(result: Result<Tenant, HostError>) -> Result<(), HostError> {
    match result {
        Err(error) if !error.is(404) && !error.is(409) => Err(error),
        _ => Ok(()),
    }
}
