//! Takes a deleted tenant apart: its namespaces and CRDs, then its stored objects, then our
//! finalizer.

use anyhow::Result;
use kubeveil_controller::{Json, Scope};
use serde_json::json;

use super::status::State;
use super::{Reconciler, Step};
use crate::directory::{NamespaceEntry, Phase, TenantEntry};
use crate::guards::remove_definitions;
use crate::host::resources::{DEFINITIONS, NAMESPACES};
use crate::host::{HostError, Outcome, revocations};
use crate::kinds;
use crate::model::labels::TENANT_LABEL;
use crate::model::tenant::{AdoptionPhase, TenantName};

impl Reconciler {
    pub(super) async fn next_step_of_deletion(
        &self,
        tenant: &TenantEntry,
    ) -> Result<Step, HostError> {
        let object = tenant.object();
        if !object.is_admitted() {
            return Ok(if object.has_finalizer() {
                Step::Release
            } else {
                Step::Nothing
            });
        }

        // Deleting the CRD deletes every Tenant, and asks no admission policy.
        if tenant.spec().protected {
            return Ok(Step::KeepNamespaces(
                "the tenant is protected, so its namespaces stay",
            ));
        }
        let definitions = self.client.api(&DEFINITIONS);
        let definition = definitions.get("tenants.kubeveil.dev").await?;
        if definition.is_none_or(|definition| definition.is_terminating()) {
            return Ok(Step::KeepNamespaces(
                "the CRD tenants.kubeveil.dev is being deleted, so the tenant's namespaces stay",
            ));
        }
        Ok(Step::Dismantle)
    }

    pub(super) async fn dismantle(&self, tenant: &TenantEntry) -> Result<Option<State>> {
        // Before anything is deleted, since the tenant's objects may own those in adopted namespaces.
        if self.review_adoptions(tenant).await? {
            return Ok(None);
        }
        let mut adoptions = tenant.object().adoptions().iter();
        if let Some((name, _)) = adoptions.find(|(_, one)| one.phase == AdoptionPhase::Leaving) {
            if let Err(error) = self.provisioner.repair(tenant).await {
                self.finish_releases(tenant).await?;
                return Err(error.into());
            }
            Box::pin(self.advance_adoptions(tenant)).await?;
            return Ok(Some(State::Terminating(format!(
                "releasing the namespace {name}"
            ))));
        }

        let api = self.client.api(&NAMESPACES);
        let namespaces = self.directory.namespaces_of(&tenant.name);
        let mut has_active = false;
        let mut deleted = Ok(());
        for (name, namespace) in &namespaces {
            // An adopted one is here only if someone has deleted it, which the directory may not show yet.
            if !namespace.is_terminating() && namespace.adopted.is_none() {
                has_active = true;
                deleted = deleted.and(api.delete(name).await.unless_raced().map(drop));
            }
        }

        // A repair lets the last guards of emptied namespaces go. Right after a deletion it would
        // work from a stale phase, so it is left to the round that the deletion starts.
        if deleted.is_err() || !has_active {
            self.provisioner.repair(tenant).await.and(deleted)?;
        }
        // Its operators are going, and nobody else would take their finalizers off.
        let definition = self.remove_definitions(&tenant.name).await?;
        if let Some((name, namespace)) = namespaces.first() {
            return Ok(Some(waiting_for(name, namespace)));
        }

        if let Some(name) = definition {
            return Ok(Some(State::Terminating(format!(
                "waiting for the CRD {name} to go"
            ))));
        }

        // A namespace that the watch has not shown yet starts another round when it appears.
        let labelled = Scope::labelled(format!("{TENANT_LABEL}={}", tenant.name));
        if api.metadata_only().select(labelled).await?.is_empty()
            && remove_definitions(&self.client, &tenant.name)
                .await?
                .is_none()
        {
            self.remove_stored(&tenant.name).await?;
            self.registrar.withdraw_quota(&tenant.name).await?;
            revocations::keep(&self.client, &tenant.name, tenant.object()).await?;
            self.release(tenant).await?;
        }
        Ok(None)
    }

    pub(super) async fn release(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        self.set_finalizer(tenant, false, json!({}))
            .await
            .unless_raced()?;
        Ok(())
    }

    /// For a Tenant that is gone. If it was removed by force, it has left things behind.
    pub(super) async fn clean_up_after(&self, name: &TenantName) -> Result<(), HostError> {
        self.quota_checks.forget(name);
        self.remove_orphans(name).await?;
        self.provisioner.release_orphans(name).await
    }

    /// The roles and CRDs of a tenant that was removed by force must not pass to the next one of its
    /// name, unless its namespaces do. Returns a CRD that is not gone yet.
    pub(super) async fn remove_orphans(
        &self,
        name: &TenantName,
    ) -> Result<Option<String>, HostError> {
        if !self.directory.namespaces_of(name).is_empty() {
            return Ok(None);
        }
        if let Some(definition) = self.remove_definitions(name).await? {
            return Ok(Some(definition));
        }
        if self.directory.has_leftovers(name) {
            self.remove_stored(name).await?;
        }
        Ok(None)
    }

    /// Makes no call for a tenant that is not known to have any.
    async fn remove_definitions(&self, name: &TenantName) -> Result<Option<String>, HostError> {
        if self.directory.definitions_of(name).is_empty() {
            return Ok(None);
        }
        remove_definitions(&self.client, name).await
    }

    async fn remove_stored(&self, name: &TenantName) -> Result<(), HostError> {
        let resources = kinds::stored_resources();
        self.provisioner.remove_stored(name, &resources).await
    }
}

fn waiting_for(name: &str, namespace: &NamespaceEntry) -> State {
    let remaining = match &namespace.phase {
        Phase::Emptying {
            remaining: Some(remaining),
        } => format!(": {remaining}"),
        _ => String::new(),
    };
    State::Terminating(format!("waiting for the namespace {name} to go{remaining}"))
}
