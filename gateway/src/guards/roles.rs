//! Keeps the ClusterRoles that are derived from a tenant's own.

use std::collections::BTreeSet;

use kubeveil_controller::{Json, Resource, Scope};

use serde_json::json;

use super::Provisioner;
use super::guard::FINALIZERS;
use crate::directory::TenantEntry;
use crate::host::resources::CLUSTER_ROLES;
use crate::host::{HostError, Outcome};
use crate::model::host_names::{CLUSTER_ADMIN, HOSTS_ROLES, derived_prefix};
use crate::model::labels::OWNER_LABEL;
use crate::model::rbac::{RbacKind, clip, in_host_names};
use crate::model::tenant::TenantName;

impl Provisioner {
    /// Writes a ClusterRole for each of [`roles_to_derive`](Self::roles_to_derive), cut down to
    /// what the tenant's admins hold, and deletes those that are no longer needed.
    pub(super) async fn derive_roles(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        let resources = tenant.resources();
        let ceiling = resources.schema.ceiling().unwrap_or_default();
        let wanted = self.roles_to_derive(tenant);
        let mut existing = self.directory.derived_roles(&tenant.name);

        let api = self.client.api(&CLUSTER_ROLES);
        let mut outcome = Ok(());
        for role in &wanted {
            let name = derived_prefix(&tenant.name) + role;
            let declared = self.directory.declared_rules(&tenant.name, role);
            let rules = in_host_names(resources.translator.names(), clip(declared.iter(), ceiling));
            if existing
                .remove(&name)
                .is_some_and(|existing| *existing == *rules)
            {
                continue;
            }

            let manifest = json!({
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "ClusterRole",
                "metadata": {"name": name, "labels": {OWNER_LABEL: tenant.name.as_str()}},
                "rules": rules,
            });
            match api.apply(&manifest).await {
                Ok(_) => self.directory.await_derived(&name, &rules).await,
                Err(error) => outcome = Err(error),
            }
        }

        for name in existing.keys() {
            outcome = outcome.and(api.delete(name).await);
        }
        outcome
    }

    /// The tenant's own roles and the built-in ones that it binds, except those that a RoleBinding
    /// can refer to as they are.
    fn roles_to_derive(&self, tenant: &TenantEntry) -> Vec<String> {
        let mut roles = BTreeSet::new();
        for (_, binding) in self.directory.own_bindings(tenant) {
            if self.directory.is_built_in_role(&binding.role) {
                roles.insert(binding.role.clone());
            }
        }
        roles.extend(self.directory.own_names(&tenant.name, RbacKind::Role));
        if tenant.resources().schema.exceeds_admin_role() {
            roles.insert(CLUSTER_ADMIN.into());
        }
        roles.retain(|role| !HOSTS_ROLES.contains(&role.as_str()));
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
