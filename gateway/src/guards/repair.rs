//! Brings existing namespaces back to what their tenant's spec says. Where nothing differs, it
//! calls nobody.

use futures_util::{StreamExt, stream};

use super::Provisioner;
use super::guard::{ADMINS_BINDING, Guard, GuardKind, ISOLATION};
use super::writer::Observed;
use crate::directory::{NamespaceEntry, Phase, TenantEntry};
use crate::host::HostError;
use crate::host::resources::NAMESPACES;
use crate::model::markers::Markers;
use crate::model::tenant::{DEFAULT_NAMESPACES, TenantName};

/// As many as a new tenant has.
const NAMESPACES_AT_A_TIME: usize = DEFAULT_NAMESPACES.len();

impl Provisioner {
    /// Repairs all of a tenant's namespaces. One that fails does not hold up the rest.
    pub(crate) async fn repair(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        let revoked = self.revoke(tenant).await.map(drop);
        let derived = if tenant.is_terminating() {
            Ok(())
        } else {
            self.derive_roles(tenant).await
        };
        let plan = &self.plan(tenant);
        let markers = &tenant.markers();
        let mut repairs = Vec::new();
        for (name, namespace) in self.directory.namespaces_of(&tenant.name) {
            repairs.push(async move {
                match namespace.phase {
                    Phase::Active if self.reservations.contains(&name) => Ok(()),
                    Phase::Active => {
                        Box::pin(self.repair_active(tenant, &name, &namespace, markers, plan)).await
                    }
                    Phase::Emptying { .. } => Box::pin(self.repair_emptying(&name, plan)).await,
                    Phase::Emptied => Box::pin(self.remove_unplanned(&name, &[])).await,
                }
            });
        }
        let outcomes: Vec<_> = stream::iter(repairs)
            .buffered(NAMESPACES_AT_A_TIME)
            .collect()
            .await;
        outcomes.into_iter().chain([revoked, derived]).collect()
    }

    /// Lets deleted namespaces go, though their tenant was removed by force.
    pub(crate) async fn release_orphans(&self, tenant: &TenantName) -> Result<(), HostError> {
        for (name, namespace) in self.directory.namespaces_of(tenant) {
            if namespace.phase == Phase::Emptied {
                self.remove_unplanned(&name, &[]).await?;
            }
        }
        Ok(())
    }

    async fn repair_active(
        &self,
        tenant: &TenantEntry,
        name: &str,
        namespace: &NamespaceEntry,
        markers: &Markers,
        plan: &[Guard],
    ) -> Result<(), HostError> {
        let mut outcome = self.remove_unplanned(name, plan).await;
        if namespace.markers != *markers {
            outcome = outcome.and(self.mark(name, markers).await);
        }
        let observed = self.guards.observed(name);
        // The starter policy is made once. The watches may lag, and the tenant may have removed it
        // since.
        if observed.is_empty()
            && self
                .guards
                .get(name, GuardKind::RoleBinding, ADMINS_BINDING)
                .await?
                .is_none()
        {
            self.create_starter_policy(tenant, name).await?;
        }
        let mut has_bound = false;
        for guard in plan {
            let seen = find(&observed, guard);
            let is_intact =
                seen.is_some_and(|seen| !seen.is_deleted && self.guards.says_the_same(guard, seen));
            // After a failure no new right is handed out, but existing ones can still be narrowed.
            if is_intact
                || (outcome.is_err() && seen.is_none() && guard.kind == GuardKind::RoleBinding)
            {
                continue;
            }
            if guard.kind == GuardKind::RoleBinding && !self.is_current(tenant, guard) {
                return outcome;
            }
            // The guard is written second, so that it vouches for the others.
            if guard.name == ISOLATION
                && let Err(error) = self.narrow_policies(tenant, name).await
            {
                outcome = Err(error);
                if seen.is_some() {
                    continue;
                }
            }
            has_bound |= guard.kind == GuardKind::RoleBinding;
            outcome = outcome.and(self.put_in_force(name, guard).await);
            if guard.kind == GuardKind::RoleBinding && !self.is_current(tenant, guard) {
                return outcome.and(self.withdraw(tenant, name, guard).await);
            }
        }
        outcome?;
        if has_bound {
            self.await_access(tenant, name).await?;
        }
        Ok(())
    }

    /// Access that is taken away must end here too, however long the tenant's finalizers hold the
    /// namespace.
    async fn repair_emptying(&self, name: &str, plan: &[Guard]) -> Result<(), HostError> {
        self.remove_unplanned(name, plan).await?;
        let observed = self.guards.observed(name);
        for guard in plan {
            if find(&observed, guard).is_some_and(|seen| !self.guards.says_the_same(guard, seen)) {
                self.guards.update(name, guard).await?;
            }
        }
        Ok(())
    }

    async fn remove_unplanned(&self, namespace: &str, plan: &[Guard]) -> Result<(), HostError> {
        for (kind, name, _) in self.guards.observed(namespace) {
            if name.starts_with("kubeveil-")
                && !plan
                    .iter()
                    .any(|guard| guard.kind == kind && guard.name == name)
            {
                self.guards.remove(namespace, kind, &name).await?;
            }
        }
        Ok(())
    }

    async fn mark(&self, name: &str, markers: &Markers) -> Result<(), HostError> {
        self.client
            .api(&NAMESPACES)
            .merge(name, &markers.patch())
            .await
            .map(drop)
    }
}

fn find(observed: &[(GuardKind, String, Observed)], guard: &Guard) -> Option<Observed> {
    observed
        .iter()
        .find(|(kind, name, _)| *kind == guard.kind && *name == guard.name)
        .map(|(.., seen)| *seen)
}
