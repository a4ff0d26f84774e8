//! Keeps the ClusterRoles that are derived from a tenant's own.

use std::collections::BTreeSet;

use kubeveil_controller::{Json, Resource, Scope};
use kubeveil_translate::NameMap;
use serde_json::json;

use super::Provisioner;
use crate::directory::TenantEntry;
use crate::host::resources::CLUSTER_ROLES;
use crate::host::{HostError, Outcome};
use crate::model::host_names::{ADMIN_CLUSTER_ROLE, SHARED_ROLES};
use crate::model::labels::OWNER_LABEL;
use crate::model::rbac::{RbacKind, clip};
use crate::model::tenant::TenantName;

impl Provisioner {
    /// One for each of its own roles, and for each built-in one that it binds and the host does not
    /// share.
    pub(super) async fn derive_roles(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        let ceiling = self
            .directory
            .cluster_role_rules(ADMIN_CLUSTER_ROLE)
            .unwrap_or_default();
        let bound = self
            .directory
            .own_bindings(tenant)
            .into_iter()
            .map(|(_, binding)| binding.role.clone());
        let mut wanted =
            BTreeSet::from_iter(bound.filter(|role| self.directory.is_built_in_role(role)));
        wanted.extend(self.directory.own_names(&tenant.name, RbacKind::Role));

        let api = self.client.api(&CLUSTER_ROLES);
        let mut outcome = Ok(());
        let mut existing = self.directory.derived_roles(&tenant.name);
        for role in wanted
            .iter()
            .filter(|role| !SHARED_ROLES.contains(&role.as_str()))
        {
            let name = tenant.names.cluster_role_to_host(role);
            let rules = clip(
                self.directory.declared_rules(&tenant.name, role).iter(),
                &ceiling,
            );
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

    /// Deletes a tenant's stored objects of these resources, and what was derived from them.
    /// Whatever would have seen to their finalizers has gone with its namespaces.
    pub(crate) async fn remove_stored(
        &self,
        tenant: &TenantName,
        resources: &[Resource],
    ) -> Result<(), HostError> {
        for resource in resources {
            let api = self.client.api(resource).metadata_only();
            for object in api
                .select(Scope::labelled(format!("{OWNER_LABEL}={tenant}")))
                .await?
            {
                if object.has("metadata.finalizers") {
                    let released = json!({"metadata": {"finalizers": null}});
                    api.merge(object.name(), &released).await.unless(404)?;
                }
                api.delete(object.name()).await?;
            }
        }
        Ok(())
    }
}
