//! Takes rights away, in all of a tenant's namespaces, before any are added.

use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::Provisioner;
use super::guard::{Guard, GuardKind};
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
            for (kind, name, seen) in self.guards.observed(&namespace) {
                let planned = plan
                    .iter()
                    .find(|guard| guard.kind == kind && guard.name == name);
                let is_right = planned.is_some_and(|guard| self.guards.says_the_same(guard, seen));
                if kind == GuardKind::RoleBinding && name.starts_with("kubeveil-") && !is_right {
                    writes.push(self.correct(
                        tenant,
                        namespace.clone(),
                        name,
                        planned,
                        entry.phase == Phase::Active,
                    ));
                }
            }
        }
        let outcomes: Vec<_> = stream::iter(writes)
            .buffer_unordered(WRITES_AT_A_TIME)
            .collect()
            .await;
        outcomes
            .into_iter()
            .collect::<Result<Vec<()>, _>>()
            .map(|done| done.len())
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
        match Guard::bindings(&now, &self.directory.own_bindings(&now), |name| {
            name == stale.name
        })
        .first()
        {
            Some(guard) => self.guards.ensure(namespace, guard).await,
            None => {
                self.guards
                    .remove(namespace, GuardKind::RoleBinding, &stale.name)
                    .await
            }
        }
    }

    /// A round over many namespaces takes long. It must not hand out what was revoked since it
    /// began.
    pub(super) fn is_current(&self, tenant: &TenantEntry, guard: &Guard) -> bool {
        self.directory
            .any_tenant(tenant.name.as_str())
            .is_some_and(|now| {
                Guard::bindings(&now, &self.directory.own_bindings(&now), |name| {
                    name == guard.name
                })
                .iter()
                .any(|planned| planned.digest == guard.digest)
            })
    }
}
