//! Keeps the ClusterRoles that are derived from a tenant's own.

use std::collections::BTreeSet;

use kubeveil_controller::{Json, Resource, Scope};
use serde_json::json;

use super::Provisioner;
use super::guard::FINALIZERS;
use crate::directory::TenantEntry;
use crate::host::resources::CLUSTER_ROLES;
use crate::host::{HostError, Outcome};
use crate::model::host_names::{AGGREGATING_ROLES, CLUSTER_ADMIN, HOSTS_ROLES, derived_prefix};
use crate::model::labels::OWNER_LABEL;
use crate::model::rbac::{RbacKind, clip, in_host_names};
use crate::model::tenant::TenantName;

impl Provisioner {
    /// Writes a ClusterRole for each of [`roles_to_derive`](Self::roles_to_derive), and deletes those
    /// that are no longer needed.
    pub(super) async fn derive_roles(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        let mut unneeded = self.directory.derived_roles(&tenant.name);
        let mut outcome = Ok(());
        for role in self.roles_to_derive(tenant) {
            unneeded.remove(&(derived_prefix(&tenant.name) + &role));
            outcome = outcome.and(self.derive_role(tenant, &role).await.map(drop));
        }
        for name in unneeded.keys() {
            outcome = outcome.and(self.client.api(&CLUSTER_ROLES).delete(name).await);
        }
        outcome
    }

    /// Makes the role for a RoleBinding that is about to be written. False if it was there already.
    pub(crate) async fn derive_for_binding(
        &self,
        tenant: &TenantEntry,
        role: &str,
    ) -> Result<bool, HostError> {
        self.bindings.expect(&tenant.name, role);
        self.derive_role(tenant, role).await
    }

    /// Cuts a role down to what the tenant's admins hold. Returns whether it had to be written.
    async fn derive_role(&self, tenant: &TenantEntry, role: &str) -> Result<bool, HostError> {
        let resources = tenant.resources();
        // A binding to one of these refers to the host's, beside which ours holds what the tenant adds.
        let declared = if AGGREGATING_ROLES.contains(&role) {
            self.directory.aggregated_into(&tenant.name, role).into()
        } else {
            self.directory.declared_rules(&tenant.name, role)
        };
        let ceiling = resources.schema.ceiling().unwrap_or_default();
        let rules = in_host_names(resources.translator.names(), clip(declared.iter(), ceiling));

        let name = derived_prefix(&tenant.name) + role;
        if self
            .directory
            .cluster_role_rules(&name)
            .is_some_and(|existing| *existing == *rules)
        {
            return Ok(false);
        }
        let manifest = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": name, "labels": {OWNER_LABEL: tenant.name.as_str()}},
            "rules": rules,
        });
        self.client.api(&CLUSTER_ROLES).apply(&manifest).await?;
        self.directory.await_derived(&name, &rules).await;
        Ok(true)
    }

    /// The tenant's own roles, and the others that its bindings need.
    fn roles_to_derive(&self, tenant: &TenantEntry) -> Vec<String> {
        let mut roles = BTreeSet::new();
        for (_, binding) in self.directory.own_bindings(tenant) {
            if self.directory.is_built_in_role(&binding.role)
                && !HOSTS_ROLES.contains(&&*binding.role)
            {
                roles.insert(binding.role.clone());
            }
        }
        roles.extend(self.directory.own_names(&tenant.name, RbacKind::Role));
        roles.extend(self.bindings.derived_roles(&self.directory, &tenant.name));
        roles.extend(self.widened_roles(tenant).into_iter().map(String::from));
        if tenant.resources().schema.exceeds_admin_role() {
            roles.insert(CLUSTER_ADMIN.into());
        }
        // The admins' own comes first, since they can bind no role that says more.
        let mut roles = Vec::from_iter(roles);
        roles.sort_by_key(|role| role != CLUSTER_ADMIN);
        roles
    }

    /// Deletes a tenant's stored objects of these resources, and what was derived from them.
    /// Whatever would have seen to their finalizers has gone with its namespaces.
    pub(crate) async fn remove_stored(
        &self,
        tenant: &TenantName,
        resources: &[Resource],
    ) -> Result<(), HostError> {
        for resource in resources {
            let api = self.client.api(resource).metadata_only();
            let owned = Scope::labelled(format!("{OWNER_LABEL}={tenant}"));
            for object in api.select(owned).await? {
                if object.has(FINALIZERS) {
                    let released = json!({"metadata": {"finalizers": null}});
                    api.merge(object.name(), &released).await.unless(404)?;
                }
                api.delete(object.name()).await?;
            }
        }
        Ok(())
    }
}
