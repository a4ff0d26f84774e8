//! Keeps the webhook and the count of each tenant that has a quota.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use serde_json::json;
use tokio::time::Instant;

use super::{RECHECK_INTERVAL, Reconciler};
use crate::directory::TenantEntry;
use crate::host::Outcome;
use crate::model::tenant::TenantName;
use crate::pki::Issuer;

/// When each tenant's webhook was last written and its usage counted.
///
/// Each reservation changes the Tenant, and so starts a round. Most rounds must therefore make no
/// call to the host.
#[derive(Default)]
pub(crate) struct QuotaChecks(Mutex<HashMap<TenantName, Check>>);

struct Check {
    basis: Basis,
    at: Instant,
}

/// What a tenant's webhook configuration is made from.
#[derive(PartialEq)]
struct Basis {
    uid: String,
    generation: Option<i64>,
    issuer: Arc<Issuer>,
}

impl QuotaChecks {
    /// Returns whether the tenant had been checked.
    pub(super) fn forget(&self, tenant: &TenantName) -> bool {
        self.all().remove(tenant).is_some()
    }

    fn is_fresh(&self, tenant: &TenantName, basis: &Basis) -> bool {
        self.all()
            .get(tenant)
            .is_some_and(|last| last.basis == *basis && last.at.elapsed() < RECHECK_INTERVAL / 2)
    }

    fn record(&self, tenant: &TenantName, basis: Basis) {
        let at = Instant::now();
        self.all().insert(tenant.clone(), Check { basis, at });
    }

    fn all(&self) -> MutexGuard<'_, HashMap<TenantName, Check>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Reconciler {
    pub(super) async fn keep_quota(&self, tenant: &TenantEntry) -> Result<()> {
        let name = &tenant.name;
        let object = tenant.object();
        if object.spec.quota.is_empty() {
            return self.remove_quota(tenant).await;
        }

        let basis = Basis {
            uid: tenant.uid.clone(),
            generation: object.metadata.generation,
            issuer: self.registrar.published.borrow().clone(),
        };
        if !self.quota_checks.is_fresh(name, &basis) {
            self.registrar.register_quota(name, object).await?;
            self.quotas.count(name).await?;
            self.quota_checks.record(name, basis);
        }
        Ok(())
    }

    /// Makes no call for a tenant that shows no sign of having had a quota.
    async fn remove_quota(&self, tenant: &TenantEntry) -> Result<()> {
        let status = tenant.object().status.as_ref();
        let has_ledger = status.is_some_and(|status| status.quota.is_some());
        if self.quota_checks.forget(&tenant.name) || has_ledger {
            self.registrar.withdraw_quota(&tenant.name).await?;
            self.patch_status(tenant.object(), json!({"quota": null}))
                .await
                .unless_raced()?;
        }
        Ok(())
    }
}
