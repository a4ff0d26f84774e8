//! Keeps the ClusterRoles that are derived from a tenant's own.

use std::collections::BTreeSet;

use kubeveil_controller::{Json, Resource, Scope};
use kubeveil_translate::NameMap;
use serde_json::json;

use super::Provisioner;
use super::guard::FINALIZERS;
use crate::directory::TenantEntry;
use crate::host::resources::CLUSTER_ROLES;
use crate::host::{HostError, Outcome};
use crate::model::host_names::{ADMIN_CLUSTER_ROLE, SHARED_ROLES};
use crate::model::labels::OWNER_LABEL;
use crate::model::rbac::{RbacKind, clip};
use crate::model::tenant::TenantName;

impl Provisioner {
    /// Writes a ClusterRole for each of [`roles_to_derive`](Self::roles_to_derive), cut down to
    /// what the tenant's admins hold, and deletes those that are no longer needed.
    pub(super) async fn derive_roles(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        let ceiling = self
            .directory
            .cluster_role_rules(ADMIN_CLUSTER_ROLE)
            .unwrap_or_default();
        let wanted = self.roles_to_derive(tenant);
        let mut existing = self.directory.derived_roles(&tenant.name);

        let api = self.client.api(&CLUSTER_ROLES);
        let mut outcome = Ok(());
        for role in &wanted {
            let name = tenant.names.cluster_role_to_host(role);
            let declared = self.directory.declared_rules(&tenant.name, role);
            let rules = clip(declared.iter(), &ceiling);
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
    fn roles_to_derive(&self, tenant: &TenantEntry) -> BTreeSet<String> {
        let mut roles = BTreeSet::new();
        for (_, binding) in self.directory.own_bindings(tenant) {
            if self.directory.is_built_in_role(&binding.role) {
                roles.insert(binding.role.clone());
            }
        }
        roles.extend(self.directory.own_names(&tenant.name, RbacKind::Role));
        roles.retain(|role| !SHARED_ROLES.contains(&role.as_str()));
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
