//! A new Tenant gets its template's settings, and its prefix if that is free.

use anyhow::Result;
use kubeveil_controller::{Json, Scope};
use serde_json::{Value, json};

use super::Reconciler;
use super::status::State;
use crate::directory::TenantEntry;
use crate::host::resources::{NAMESPACES, TENANTS};
use crate::host::{Client, HostError, Outcome, objects};
use crate::model::labels::TENANT_LABEL;
use crate::model::tenant::{Tenant, TenantName};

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
    let taken = first_namespace_of(client, tenant, &format!("!{TENANT_LABEL}")).await?;
    Ok(taken.map(|namespace| PrefixTaken {
        tenant: tenant.clone(),
        namespace,
    }))
}

async fn first_namespace_of(
    client: &Client,
    tenant: &TenantName,
    selector: &str,
) -> Result<Option<String>, HostError> {
    let api = client.api(&NAMESPACES).metadata_only();
    let namespaces = api.select(Scope::labelled(selector)).await?;
    let is_its = |namespace: &&Value| objects::owner_of(namespace).as_ref() == Some(tenant);
    Ok(namespaces
        .iter()
        .find(is_its)
        .map(|namespace| namespace.name().into()))
}

impl Reconciler {
    /// Writes the finalizer and the status in one round: soon after any write, the host can take
    /// 100 ms to list namespaces again.
    pub(super) async fn admit(&self, tenant: &TenantEntry) -> Result<Option<State>> {
        let name = &tenant.name;
        if let Some(taken) = check_prefix(&self.client, name).await? {
            return Ok(Some(State::Conflict(taken.to_string())));
        }
        if tenant.object().has_finalizer() {
            return Ok(self.record_admission(tenant.object()).await?);
        }
        if let Some(refusal) = self.check_owner(tenant).await? {
            return Ok(Some(refusal));
        }
        if let Some(crd) = self.remove_orphans(name).await? {
            let why = format!("waiting for the CRD {crd} of an earlier tenant to go");
            return Ok(Some(State::Provisioning(why)));
        }

        let mut spec = json!({});
        if let Some(template) = &tenant.spec().template {
            match self.template_settings(name, template) {
                Ok(settings) => spec = self.not_set_yet(name, settings).await?,
                Err(why) => return Ok(Some(State::TemplateRefused(why))),
            }
        }

        let written = self.set_finalizer(tenant, true, spec).await;
        match written.unless_raced()? {
            Some(stored) => Ok(self.record_admission(&stored).await?),
            None => Ok(None),
        }
    }

    /// Why the tenant's `spec.owner` cannot have it, if it cannot.
    async fn check_owner(&self, tenant: &TenantEntry) -> Result<Option<State>, HostError> {
        let Some(owner) = &tenant.spec().owner else {
            return Ok(None);
        };

        // A pipeline must not come by the data of an earlier tenant through its choice of a name.
        let selector = format!("{TENANT_LABEL}={}", tenant.name);
        if let Some(left) = first_namespace_of(&self.client, &tenant.name, &selector).await? {
            let why =
                format!("the namespace {left} is left from an earlier tenant; pick another name");
            return Ok(Some(State::Conflict(why)));
        }

        // The host refuses further tenants too, but learns of the count a moment late.
        let limit = self.config.borrow().tenants_per_owner();
        let admitted = self.tenants_by_owner(Tenant::has_finalizer);
        if admitted.get(owner).is_some_and(|count| *count >= limit) {
            let why = format!("exceeded quota: {owner} may own {limit} tenants");
            return Ok(Some(State::TemplateRefused(why)));
        }
        Ok(None)
    }

    /// The spec of a template, or why this tenant cannot use it.
    pub(super) fn template_settings(
        &self,
        tenant: &TenantName,
        template: &str,
    ) -> Result<Value, String> {
        let config = self.config.borrow();
        let Some(found) = config.templates.get(template) else {
            return Err(format!(
                "the gateway's configuration has no template {template:?}"
            ));
        };
        let prefix = &found.name_prefix;
        if !tenant.as_str().starts_with(prefix) {
            return Err(format!(
                "the template {template:?} is for names that start with {prefix:?}"
            ));
        }
        Ok(json!(found.spec))
    }

    /// Those of `settings` that the Tenant leaves open. The host is asked, because our typed copy
    /// cannot tell a field that has its default from one that is absent.
    async fn not_set_yet(&self, tenant: &TenantName, mut settings: Value) -> Result<Value> {
        let stored = self.client.api(&TENANTS).get(tenant.as_str()).await?;
        if let Some(spec) = stored.unwrap_or_default().at("spec").as_object() {
            // A follower gets its values in the next round, before it has any namespace.
            let follows = spec
                .get("followTemplate")
                .unwrap_or(&settings["followTemplate"])
                == true;
            if follows {
                settings = json!({"followTemplate": true, "suspended": settings["suspended"]});
            }
            for field in spec.keys() {
                settings.remove(field);
            }
        }
        Ok(settings)
    }
}
