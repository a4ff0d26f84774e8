//! A new Tenant gets its template's settings, and its prefix if that is free.

use anyhow::Result;
use kubeveil_controller::{Json, Scope};
use serde_json::{Value, json};

use super::Reconciler;
use super::status::State;
use crate::directory::TenantEntry;
use crate::host::resources::{NAMESPACES, TENANTS};
use crate::host::{Client, HostError, Outcome};
use crate::model::config::Template;
use crate::model::labels::TENANT_LABEL;
use crate::model::tenant::TenantName;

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
    let taken = first_with_prefix(client, tenant, &format!("!{TENANT_LABEL}")).await?;
    Ok(taken.map(|namespace| PrefixTaken {
        tenant: tenant.clone(),
        namespace,
    }))
}

async fn first_with_prefix(
    client: &Client,
    tenant: &TenantName,
    selector: &str,
) -> Result<Option<String>, HostError> {
    let api = client.api(&NAMESPACES).metadata_only();
    let namespaces = api.select(Scope::labelled(selector)).await?;
    let mut names = namespaces
        .iter()
        .map(|namespace| namespace.name().to_owned());
    Ok(names.find(|name| name.starts_with(&tenant.namespace_prefix())))
}

impl Reconciler {
    /// Both writes are in one round: soon after any write, the host can take 100 ms to list
    /// namespaces again.
    pub(super) async fn admit(&self, tenant: &TenantEntry) -> Result<Option<State>> {
        let name = &tenant.name;
        if let Some(taken) = check_prefix(&self.client, name).await? {
            return Ok(Some(State::Conflict(taken.to_string())));
        }
        if tenant.object().has_finalizer() {
            return Ok(self.record_admission(tenant.object()).await?);
        }
        // A pipeline must not come by the data of an earlier tenant through its choice of a name.
        if tenant.spec().owner.is_some()
            && let Some(left) =
                first_with_prefix(&self.client, name, &format!("{TENANT_LABEL}={name}")).await?
        {
            let why =
                format!("the namespace {left} is left from an earlier tenant; pick another name");
            return Ok(Some(State::Conflict(why)));
        }
        // The host refuses further ones too, but learns of the count a moment late.
        let limit = self.config.borrow().tenants_per_owner();
        if let Some(owner) = &tenant.spec().owner
            && self
                .tenants_by_owner(true)
                .get(owner)
                .is_some_and(|count| *count >= limit)
        {
            let why = format!("exceeded quota: {owner} may own {limit} tenants");
            return Ok(Some(State::TemplateRefused(why)));
        }
        self.remove_orphaned_roles(name).await?;
        let mut spec = json!({});
        if let Some(template) = &tenant.spec().template {
            let config = self.config.borrow().clone();
            let settings = match config.templates.get(template) {
                Some(found) if name.as_str().starts_with(&found.name_prefix) => json!(found.spec),
                Some(Template { name_prefix, .. }) => {
                    let why = format!(
                        "the template {template:?} is for names that start with {name_prefix:?}"
                    );
                    return Ok(Some(State::TemplateRefused(why)));
                }
                None => {
                    let why = format!("the gateway's configuration has no template {template:?}");
                    return Ok(Some(State::TemplateRefused(why)));
                }
            };
            spec = self.not_set_yet(name, settings).await?;
        }
        match self
            .set_finalizer(tenant, true, spec)
            .await
            .unless_raced()?
        {
            Some(stored) => Ok(self.record_admission(&stored).await?),
            None => Ok(None),
        }
    }

    /// Our own copy of the Tenant cannot tell a field that has its default from one that is absent.
    async fn not_set_yet(&self, tenant: &TenantName, mut settings: Value) -> Result<Value> {
        let stored = self
            .client
            .api(&TENANTS)
            .get(tenant.as_str())
            .await?
            .unwrap_or_default();
        for field in stored
            .at("spec")
            .as_object()
            .into_iter()
            .flat_map(|spec| spec.keys())
        {
            settings.remove(field);
        }
        Ok(settings)
    }
}
