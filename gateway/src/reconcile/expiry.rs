//! Deletes a tenant at its `spec.expiresAt`, and holds that time to its template's `maxTTL`.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::json;

use super::Reconciler;
use crate::directory::TenantEntry;
use crate::host::Outcome;

/// Allows for the clock of whoever set the expiry.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// Zero once the expiry has passed. `None` if the tenant has none, is suspended or is deleted.
pub(super) fn time_left(tenant: &TenantEntry) -> Option<Duration> {
    if tenant.is_terminating() || tenant.spec().suspended {
        return None;
    }
    let end = SystemTime::from(tenant.spec().expires_at.as_ref()?.0);
    Some(end.duration_since(SystemTime::now()).unwrap_or_default())
}

impl Reconciler {
    /// The `maxTTL` of the tenant's template, if the tenant has more time left than that.
    pub(super) fn exceeded_ttl(
        &self,
        tenant: &TenantEntry,
        time_left: Option<Duration>,
    ) -> Option<Duration> {
        let template = tenant.spec().template.as_ref()?;
        let max_ttl = self.config.borrow().templates.get(template)?.max_ttl?;
        (time_left? > max_ttl + CLOCK_SKEW).then_some(max_ttl)
    }

    /// Deletes only the version that has expired, so an extension at the last moment wins.
    pub(super) async fn expire(&self, tenant: &TenantEntry) -> Result<()> {
        let name = tenant.name.as_str();
        let preconditions = json!({
            "uid": tenant.uid,
            "resourceVersion": tenant.object().resource_version(),
        });
        tracing::info!(tenant = name, "deleting a tenant that has expired");
        let tenants = self.client.tenants();
        tenants
            .delete_if(name, preconditions)
            .await
            .unless_raced()?;
        Ok(())
    }

    pub(super) async fn shorten(&self, tenant: &TenantEntry, ttl: Duration) -> Result<()> {
        let spec = json!({"expiresAt": Time((SystemTime::now() + ttl).try_into()?)});
        self.set_finalizer(tenant, tenant.object().has_finalizer(), spec)
            .await
            .unless_raced()?;
        Ok(())
    }
}
