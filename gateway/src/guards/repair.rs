//! Brings existing namespaces back to what their tenant's spec says. Where nothing differs, it
//! calls nobody.

use futures_util::{StreamExt, stream};
use kubeveil_controller::Json;
use serde_json::json;

use super::Provisioner;
use super::guard::{ADMINS_BINDING, Guard, GuardKind, ISOLATION, RESERVED_PREFIX};
use super::writer::{Observed, ObservedGuard};
use crate::directory::{NamespaceEntry, Phase, TenantEntry};
use crate::host::resources::NAMESPACES;
use crate::host::{HostError, Outcome, poll_until};
use crate::model::markers::{ASKED_LEVEL_LABEL, Markers, POD_SECURITY_LABEL};
use crate::model::tenant::{DEFAULT_NAMESPACES, TenantName};

/// Enough to prepare all of a new tenant's namespaces at once.
const NAMESPACES_AT_A_TIME: usize = DEFAULT_NAMESPACES.len();

impl Provisioner {
    /// Repairs all of a tenant's namespaces. One that fails does not hold up the rest.
    pub(crate) async fn repair(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        let revoked = self.revoke(tenant).await.map(drop);
        let derived = if tenant.is_terminating() {
            Ok(())
        } else {
            Box::pin(self.derive(tenant)).await
        };

        let plan = &self.plan(tenant);
        let markers = &tenant.markers();
        let mut repairs = Vec::new();
        for (name, namespace) in self.directory.namespaces_of(&tenant.name) {
            repairs.push(async move {
                match namespace.phase {
                    // The request that is creating the namespace also prepares it.
                    Phase::Active if self.reservations.contains(&name) => Ok(()),
                    // The directory may still show the label that a release has taken off.
                    Phase::Active
                        if namespace.adopted.is_some()
                            && !tenant.object().held_namespaces().contains(&name.as_str()) =>
                    {
                        Ok(())
                    }
                    Phase::Active => {
                        Box::pin(self.repair_active(tenant, &name, &namespace, markers, plan)).await
                    }
                    Phase::Emptying { .. } => Box::pin(self.repair_emptying(&name, plan)).await,
                    // The guards hold its name until the tenant has let go of that, which releases it.
                    Phase::Emptied if namespace.adopted.is_some() => Ok(()),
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

    /// All that follows from the tenant's roles and CRDs. One part that fails holds up no other.
    async fn derive(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        let outcomes = [
            self.derive_roles(tenant).await,
            self.keep_companions(tenant).await,
            self.keep_kinds_role(tenant).await,
            self.derive_namespaced_roles(tenant).await,
            self.record_taken_groups(tenant).await,
        ];
        outcomes.into_iter().collect()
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
        let markers = markers.tightened_to(&namespace.asked_level);
        if namespace.markers != markers {
            outcome = outcome.and(self.mark(name, &markers, &namespace.markers).await);
        }

        let observed = self.guards.observed(name);
        // The starter policy is made only once, since the tenant may remove it.
        if observed.is_empty() && !self.was_handed_over(name).await? {
            self.create_starter_policy(tenant, name).await?;
        }

        let restored = self
            .restore_guards(tenant, name, plan, &observed, outcome)
            .await;
        restored.and(Box::pin(self.fit_starter_policy(tenant, name)).await)
    }

    /// Asks the host, since the watches may lag.
    async fn was_handed_over(&self, namespace: &str) -> Result<bool, HostError> {
        let admins = self
            .guards
            .get(namespace, GuardKind::RoleBinding, ADMINS_BINDING);
        Ok(admins.await?.is_some())
    }

    /// Writes the guards that are missing or differ. `outcome` is that of the repair so far.
    async fn restore_guards(
        &self,
        tenant: &TenantEntry,
        namespace: &str,
        plan: &[Guard],
        observed: &[ObservedGuard],
        mut outcome: Result<(), HostError>,
    ) -> Result<(), HostError> {
        let mut has_bound = false;
        for guard in plan {
            let seen = find(observed, guard);
            if seen.is_some_and(|seen| !seen.is_deleted && self.guards.says_the_same(guard, seen)) {
                continue;
            }

            let is_binding = guard.kind == GuardKind::RoleBinding;
            // After a failure no new right is handed out, but existing ones can still be narrowed.
            if is_binding && seen.is_none() && outcome.is_err() {
                continue;
            }
            if is_binding && !self.is_current(tenant, guard) {
                return outcome;
            }

            // The isolation policy records what the others are narrowed to, so they go first.
            if guard.name == ISOLATION
                && let Err(error) = self.narrow_policies(tenant, namespace).await
            {
                outcome = Err(error);
                if seen.is_some() {
                    continue;
                }
            }

            has_bound |= is_binding;
            outcome = outcome.and(self.put_in_force(namespace, guard).await);
            // The right may have been revoked while the write was on its way.
            if is_binding && !self.is_current(tenant, guard) {
                return outcome.and(self.withdraw(tenant, namespace, guard).await);
            }
        }
        outcome?;

        if has_bound {
            self.await_access(tenant, namespace).await?;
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
        for found in self.guards.observed(namespace) {
            let is_planned = plan.iter().any(|guard| found.is(guard));
            if found.name.starts_with(RESERVED_PREFIX) && !is_planned {
                self.guards
                    .remove(namespace, found.kind, &found.name)
                    .await?;
            }
        }
        Ok(())
    }

    /// Puts the level that the tenant has asked for in one namespace in force, without waiting for
    /// the reconciler.
    pub(crate) async fn enforce_level(
        &self,
        tenant: &TenantEntry,
        name: &str,
    ) -> Result<(), HostError> {
        let api = self.client.api(&NAMESPACES);
        poll_until(format!("set the Pod Security level of {name}"), || async {
            let Some(live) = api.get(name).await? else {
                return Ok(true);
            };
            // The operator may have tightened the tenant since the request began.
            let current = self.directory.tenant(tenant.name.as_str());
            let tenant = current.as_deref().unwrap_or(tenant);
            let markers = tenant.markers().tightened_to(live.label(ASKED_LEVEL_LABEL));
            let patch = json!({"metadata": {
                "resourceVersion": live.resource_version(),
                "labels": {POD_SECURITY_LABEL: markers.level()},
            }});
            Ok(api.merge(name, &patch).await.unless_raced()?.is_some())
        })
        .await
    }

    async fn mark(&self, name: &str, markers: &Markers, found: &Markers) -> Result<(), HostError> {
        self.client
            .api(&NAMESPACES)
            .merge(name, &markers.patch(found))
            .await
            .map(drop)
    }
}

fn find(observed: &[ObservedGuard], guard: &Guard) -> Option<Observed> {
    let found = observed.iter().find(|found| found.is(guard))?;
    Some(found.state)
}
