//! Takes rights away, in all of a tenant's namespaces, before any are added.

use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::Provisioner;
use super::guard::{Guard, GuardKind, RESERVED_PREFIX};
use crate::directory::{Phase, TenantEntry};
use crate::host::HostError;
use crate::model::tenant::TenantName;

const WRITES_AT_A_TIME: usize = 16;
const WATCH_LAG: Duration = Duration::from_millis(50);

impl Provisioner {
    /// Removes the bindings that the tenant no longer has, and rewrites those that have changed.
    /// Returns how many.
    pub(super) async fn revoke(&self, tenant: &TenantEntry) -> Result<usize, HostError> {
        let plan = &self.plan(tenant);
        let mut writes = Vec::new();
        for (namespace, entry) in self.directory.namespaces_of(&tenant.name) {
            let is_active = entry.phase == Phase::Active;
            for found in self.guards.observed(&namespace) {
                if found.kind != GuardKind::RoleBinding || !found.name.starts_with(RESERVED_PREFIX)
                {
                    continue;
                }
                let planned = plan.iter().find(|guard| found.is(guard));
                if planned.is_some_and(|guard| self.guards.says_the_same(guard, found.state)) {
                    continue;
                }
                writes.push(self.correct(
                    tenant,
                    namespace.clone(),
                    found.name,
                    planned,
                    is_active,
                ));
            }
        }

        // All writes are tried before any failure is reported.
        let count = writes.len();
        let outcomes: Vec<_> = stream::iter(writes)
            .buffer_unordered(WRITES_AT_A_TIME)
            .collect()
            .await;
        outcomes.into_iter().collect::<Result<(), _>>()?;
        Ok(count)
    }

    /// Like [`revoke`](Self::revoke), until the watches show that nothing is left to do.
    pub(crate) async fn revoke_fully(&self, tenant: &TenantName) -> Result<(), HostError> {
        while let Some(now) = self.directory.tenant(tenant.as_str()) {
            if self.revoke(&now).await? == 0 {
                break;
            }
            tokio::time::sleep(WATCH_LAG).await;
        }
        Ok(())
    }

    async fn correct(
        &self,
        tenant: &TenantEntry,
        namespace: String,
        name: String,
        planned: Option<&Guard>,
        is_active: bool,
    ) -> Result<(), HostError> {
        match planned {
            None => {
                self.guards
                    .remove(&namespace, GuardKind::RoleBinding, &name)
                    .await
            }
            Some(guard) if !self.is_current(tenant, guard) => Ok(()),
            Some(guard) if is_active => self.guards.ensure(&namespace, guard).await,
            Some(guard) => self.guards.update(&namespace, guard).await,
        }
    }

    /// Undoes a write that a revocation has overtaken, and so could not see.
    pub(super) async fn withdraw(
        &self,
        tenant: &TenantEntry,
        namespace: &str,
        stale: &Guard,
    ) -> Result<(), HostError> {
        let Some(now) = self.directory.any_tenant(tenant.name.as_str()) else {
            return Ok(());
        };
        match self.planned_binding(&now, &stale.name).first() {
            Some(guard) => self.guards.ensure(namespace, guard).await,
            None => {
                self.guards
                    .remove(namespace, GuardKind::RoleBinding, &stale.name)
                    .await
            }
        }
    }

    /// Whether the tenant's latest version still has this binding. A round over many namespaces
    /// takes long, and must not hand out what was revoked since it began.
    pub(super) fn is_current(&self, tenant: &TenantEntry, guard: &Guard) -> bool {
        let Some(now) = self.directory.any_tenant(tenant.name.as_str()) else {
            return false;
        };
        self.planned_binding(&now, &guard.name)
            .iter()
            .any(|planned| planned.digest == guard.digest)
    }

    fn planned_binding(&self, tenant: &TenantEntry, name: &str) -> Vec<Guard> {
        let own = self.directory.own_bindings(tenant);
        Guard::bindings(tenant, &own, |planned| planned == name)
    }
}
