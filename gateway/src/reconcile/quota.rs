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

/// Each reservation changes the Tenant, and so starts a round. Most rounds must therefore call
/// nobody.
#[derive(Default)]
pub(crate) struct QuotaChecks(Mutex<HashMap<TenantName, (Basis, Instant)>>);

/// The Tenant's UID and generation, and the certificates.
type Basis = (String, Option<i64>, Arc<Issuer>);

impl QuotaChecks {
    pub(super) fn forget(&self, tenant: &TenantName) -> bool {
        self.all().remove(tenant).is_some()
    }

    fn all(&self) -> MutexGuard<'_, HashMap<TenantName, (Basis, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Reconciler {
    pub(super) async fn keep_quota(&self, tenant: &TenantEntry) -> Result<()> {
        let name = &tenant.name;
        let object = tenant.object();
        if object.spec.quota.is_empty() {
            let has_ledger = object
                .status
                .as_ref()
                .is_some_and(|status| status.quota.is_some());
            if self.quota_checks.forget(name) || has_ledger {
                self.registrar.withdraw_quota(name).await?;
                self.patch_status(object, json!({"quota": null}))
                    .await
                    .unless_raced()?;
            }
            return Ok(());
        }
        let basis = (
            tenant.uid.clone(),
            object.metadata.generation,
            self.registrar.published.borrow().clone(),
        );
        let is_fresh =
            |(last, at): &(Basis, Instant)| *last == basis && at.elapsed() < RECHECK_INTERVAL / 2;
        if !self.quota_checks.all().get(name).is_some_and(is_fresh) {
            self.registrar.register_quota(name, object).await?;
            self.quotas.count(name).await?;
            self.quota_checks
                .all()
                .insert(name.clone(), (basis, Instant::now()));
        }
        Ok(())
    }
}
