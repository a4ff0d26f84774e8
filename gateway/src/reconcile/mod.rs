//! The life of a tenant on the host: admission, its first namespaces, repair, status and deletion.
//!
//! Every step can be repeated, and decides by what is there, so a kill at any point loses nothing,
//! and a replica that has lost the lead may finish the round that it is in. A write that fails because the Tenant has changed is dropped: that change is on
//! its way, and starts another round.

mod admit;
mod flows;
mod object_limit;
mod owner;

mod quota;
mod register;
mod rules;
mod run;
mod status;

use std::time::{Duration, SystemTime};

use anyhow::Result;
use futures_util::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kubeveil_controller::{Json, Scope};
use serde_json::{Value, json};

pub(crate) use self::admit::check_prefix;
pub(crate) use self::flows::keep_flows;
pub(crate) use self::object_limit::ObjectCounter;
use self::quota::QuotaChecks;
use self::register::Register;
pub(crate) use self::rules::publish_rules;
use self::status::State;
use crate::directory::{Directory, Phase, TenantEntry};
use crate::guards::{Provisioner, Registrar};
use crate::host::resources::{DEFINITIONS, NAMESPACES};
use crate::host::{Api, Client, HostError, Outcome};
use crate::kinds;
use crate::model::config::InForce;
use crate::model::labels::{TENANT_FINALIZER, TENANT_LABEL};
use crate::model::markers::Markers;
use crate::model::rbac::RbacKind;
use crate::model::tenant::{DEFAULT_NAMESPACES, Tenant, TenantName};
use crate::quota::Quotas;

const RECHECK_INTERVAL: Duration = Duration::from_secs(30);
const CLOCK_SKEW: Duration = Duration::from_secs(60);
/// A timer stands still while the machine does, and an expiry does not.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

pub(crate) struct Reconciler {
    pub(crate) client: Client,
    pub(crate) directory: Directory,
    pub(crate) provisioner: Provisioner,
    pub(crate) config: InForce,
    pub(crate) registrar: Registrar,
    pub(crate) quotas: Quotas,
    pub(crate) quota_checks: QuotaChecks,
    pub(crate) register: Register,
}

impl Reconciler {
    /// Returns when the tenant needs another look, even if nothing changes.
    async fn reconcile(&self, name: TenantName) -> Result<Option<Duration>> {
        let registered = self.update_register().await;
        let Some(tenant) = self.directory.any_tenant(name.as_str()) else {
            registered?;
            self.quota_checks.forget(&name);
            self.remove_orphaned_roles(&name).await?;
            return Ok(self
                .provisioner
                .release_orphans(&name)
                .await
                .map(|()| None)?);
        };
        let spec = tenant.spec();
        let is_admitted = tenant.object().is_admitted();
        let time_left = spec
            .expires_at
            .as_ref()
            .filter(|_| !tenant.is_terminating() && !spec.suspended);
        let time_left = time_left.map(|end| {
            SystemTime::from(end.0)
                .duration_since(SystemTime::now())
                .unwrap_or_default()
        });
        let longest = spec
            .template
            .as_ref()
            .and_then(|name| self.config.borrow().templates.get(name)?.max_ttl);
        let excess = longest.filter(|longest| time_left > Some(*longest + CLOCK_SKEW));
        let outcome = match (excess, is_admitted, tenant.is_terminating()) {
            _ if time_left == Some(Duration::ZERO) => self.expire(&tenant).await.map(|()| None),
            (Some(longest), ..) => self.shorten(&tenant, longest).await.map(|()| None),
            (_, false, false) if registered.is_err() => Ok(None),
            (_, false, false) => self.admit(&tenant).await,
            (_, true, false) => self.provide(&tenant).await,
            // Deleting the CRD deletes every Tenant, and asks no admission policy.
            (_, true, true) if spec.protected => Ok(Some(State::Terminating(
                "the tenant is protected, so its namespaces stay".into(),
            ))),
            (_, true, true) if self.is_definition_going().await? => Ok(Some(State::Terminating(
                "the CRD tenants.kubeveil.dev is being deleted, so the tenant's namespaces stay"
                    .into(),
            ))),
            (_, true, true) => self.dismantle(&tenant).await,
            (_, false, true) if tenant.object().has_finalizer() => self
                .release(&tenant)
                .await
                .map(|()| None)
                .map_err(Into::into),
            (_, false, true) => Ok(None),
        };
        match registered.map_err(Into::into).and(outcome) {
            Ok(Some(state)) => self.report(&tenant, state).await?,
            Ok(None) => {}
            Err(error) => {
                self.report(&tenant, State::Failed(format!("{error:#}")))
                    .await?;
                return Err(error);
            }
        }
        // No watch tells of a new template, of what is deleted from a quota, or of a binding that a
        // host's operator makes.
        let is_unwatched =
            (!is_admitted && spec.template.is_some()) || !spec.quota.is_empty() || spec.suspended;
        let time_left = time_left
            .filter(|left| !left.is_zero())
            .map(|left| left.min(LONGEST_SLEEP));
        Ok(time_left
            .into_iter()
            .chain(is_unwatched.then_some(RECHECK_INTERVAL))
            .min())
    }

    async fn is_definition_going(&self) -> Result<bool, HostError> {
        let definition = self
            .client
            .api(&DEFINITIONS)
            .get("tenants.kubeveil.dev")
            .await?;
        Ok(definition.is_none_or(|definition| definition.is_terminating()))
    }

    /// Only this version of it, so an extension at the last moment wins.
    async fn expire(&self, tenant: &TenantEntry) -> Result<()> {
        let name = tenant.name.as_str();
        let version =
            json!({"uid": tenant.uid, "resourceVersion": tenant.object().resource_version()});
        tracing::info!(tenant = name, "deleting a tenant that has expired");
        self.client
            .tenants()
            .delete_if(name, version)
            .await
            .unless_raced()?;
        Ok(())
    }

    async fn shorten(&self, tenant: &TenantEntry, ttl: Duration) -> Result<()> {
        let spec = json!({"expiresAt": Time((SystemTime::now() + ttl).try_into()?)});
        self.set_finalizer(tenant, tenant.object().has_finalizer(), spec)
            .await
            .unless_raced()?;
        Ok(())
    }

    /// Those of a tenant that was removed by force must not pass to the next one of its name.
    async fn remove_orphaned_roles(&self, name: &TenantName) -> Result<(), HostError> {
        let has_any = [RbacKind::Role, RbacKind::Binding]
            .iter()
            .any(|&kind| !self.directory.own_names(name, kind).is_empty());
        if has_any && self.directory.namespaces_of(name).is_empty() {
            self.provisioner
                .remove_stored(name, &kinds::stored_resources())
                .await?;
        }
        Ok(())
    }

    async fn provide(&self, tenant: &TenantEntry) -> Result<Option<State>> {
        let is_suspended = tenant.spec().suspended;
        let was_suspended = tenant
            .object()
            .status
            .as_ref()
            .is_some_and(|status| status.bindings_suspended);
        if is_suspended && !was_suspended {
            self.patch_status(tenant.object(), json!({"bindingsSuspended": true}))
                .await
                .unless_raced()?;
            return Ok(None);
        }
        let defaults = DEFAULT_NAMESPACES.map(|name| tenant.name.namespace_prefix() + name);
        let mut outcome = self.keep_quota(tenant).await;
        if outcome.is_ok() {
            let missing = defaults
                .iter()
                .filter(|name| self.directory.namespace(name).is_none());
            let made = join_all(missing.map(|name| self.create_namespace(tenant, name))).await;
            outcome = made
                .into_iter()
                .collect::<Result<(), _>>()
                .map_err(Into::into);
        }
        // This also labels the namespaces, after which a suspended tenant can make no new binding.
        outcome = self
            .provisioner
            .repair(tenant)
            .await
            .map_err(Into::into)
            .and(outcome);
        outcome = outcome.and(self.show_to_owner(tenant).await);
        if was_suspended {
            self.provisioner.settle_suspension(tenant).await?;
            if !is_suspended {
                self.patch_status(tenant.object(), json!({"bindingsSuspended": null}))
                    .await
                    .unless_raced()?;
                return Ok(None);
            }
        }
        outcome?;
        for name in &defaults {
            if self
                .directory
                .namespace(name)
                .is_none_or(|namespace| namespace.is_terminating())
            {
                return Ok(Some(State::Provisioning(format!(
                    "the namespace {name} was deleted, and will be made again"
                ))));
            }
            if !tenant.object().is_ready() {
                self.provisioner.await_access(tenant, name).await?;
            }
        }
        if !tenant.object().is_ready() && !is_suspended && !tenant.spec().quota.is_empty() {
            // In this order, nothing can be made between the count and the first reservation.
            self.registrar.await_quota(&tenant.name).await?;
            self.quotas.count(&tenant.name).await?;
        }
        Ok(Some(if is_suspended {
            State::Suspended
        } else {
            State::Ready
        }))
    }

    async fn create_namespace(&self, tenant: &TenantEntry, name: &str) -> Result<(), HostError> {
        // If our copy is stale, another replica may just have deleted this namespace along with the
        // tenant.
        let live = self.client.tenants().get(tenant.name.as_str()).await?;
        if live.is_none_or(|live| {
            live.metadata.uid.as_ref() != Some(&tenant.uid)
                || live.metadata.deletion_timestamp.is_some()
        }) {
            return Ok(());
        }
        let Markers {
            labels,
            annotations,
        } = tenant.markers();
        let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
        self.namespaces()
            .create(&json!({"metadata": metadata}))
            .await
            .unless(409)?;
        self.directory.await_namespace(name).await
    }

    async fn dismantle(&self, tenant: &TenantEntry) -> Result<Option<State>> {
        let namespaces = self.directory.namespaces_of(&tenant.name);
        let mut deleted = Ok(());
        for (name, _) in namespaces
            .iter()
            .filter(|(_, namespace)| !namespace.is_terminating())
        {
            deleted = deleted.and(self.delete_namespace(name).await);
        }
        if deleted.is_err()
            || namespaces
                .iter()
                .all(|(_, namespace)| namespace.is_terminating())
        {
            self.provisioner.repair(tenant).await.and(deleted)?;
        }
        if let Some((name, namespace)) = namespaces.first() {
            let remaining = match &namespace.phase {
                Phase::Emptying {
                    remaining: Some(remaining),
                } => format!(": {remaining}"),
                _ => String::new(),
            };
            return Ok(Some(State::Terminating(format!(
                "waiting for the namespace {name} to go{remaining}"
            ))));
        }
        // One that the watch has not shown yet will bring us back here when it does.
        let labelled = Scope::labelled(format!("{TENANT_LABEL}={}", tenant.name));
        if self
            .namespaces()
            .metadata_only()
            .select(labelled)
            .await?
            .is_empty()
        {
            self.provisioner
                .remove_stored(&tenant.name, &kinds::stored_resources())
                .await?;
            self.registrar.withdraw_quota(&tenant.name).await?;
            self.release(tenant).await?;
        }
        Ok(None)
    }

    async fn delete_namespace(&self, name: &str) -> Result<(), HostError> {
        self.namespaces()
            .delete(name)
            .await
            .unless_raced()
            .map(drop)
    }

    async fn release(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        self.set_finalizer(tenant, false, json!({}))
            .await
            .unless_raced()
            .map(drop)
    }

    /// `spec` is merged in by the same write.
    async fn set_finalizer(
        &self,
        tenant: &TenantEntry,
        present: bool,
        spec: Value,
    ) -> Result<Tenant, HostError> {
        let others = tenant
            .object()
            .finalizers()
            .iter()
            .map(String::as_str)
            .filter(|name| *name != TENANT_FINALIZER);
        let finalizers: Vec<_> = others.chain(present.then_some(TENANT_FINALIZER)).collect();
        let patch = json!({"metadata": {"resourceVersion": tenant.object().resource_version(), "finalizers": finalizers}, "spec": spec});
        self.client
            .tenants()
            .merge(tenant.name.as_str(), &patch)
            .await
    }

    fn namespaces(&self) -> Api {
        self.client.api(&NAMESPACES)
    }
}
