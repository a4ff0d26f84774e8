//! Keeps the ClusterRoles that are derived from a tenant's own.

use std::collections::BTreeSet;

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use kube::api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use kubeveil_translate::NameMap;
use serde_json::json;

use super::Provisioner;
use crate::directory::TenantEntry;
use crate::host::objects::FIELD_MANAGER;
use crate::host::{ADMIN_CLUSTER_ROLE, HostError, call};
use crate::roles::{self, Kind, OWNER_LABEL, SHARED_ROLES};
use crate::tenant::TenantName;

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
        wanted.extend(self.directory.own_names(&tenant.name, Kind::Role));

        let (api, mut outcome) = (Api::<ClusterRole>::all(self.client.clone()), Ok(()));
        let mut existing = self.directory.derived_roles(&tenant.name);
        for role in wanted
            .iter()
            .filter(|role| !SHARED_ROLES.contains(&role.as_str()))
        {
            let name = tenant.names.cluster_role_to_host(role);
            let rules = roles::clip(
                self.directory.declared_rules(&tenant.name, role).iter(),
                &ceiling,
            );
            if existing
                .remove(&name)
                .is_some_and(|existing| *existing == *rules)
            {
                continue;
            }
            let manifest = Patch::Apply(json!({
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "ClusterRole",
                "metadata": {"name": name, "labels": {OWNER_LABEL: tenant.name.as_str()}},
                "rules": rules,
            }));
            let params = PatchParams::apply(FIELD_MANAGER).force();
            match call(
                format!("apply the ClusterRole {name}"),
                api.patch(&name, &params, &manifest),
            )
            .await
            {
                Ok(_) => self.directory.await_derived(&name, &rules).await,
                Err(error) => outcome = Err(error),
            }
        }
        for name in existing.keys() {
            let deleted = call(
                format!("delete the ClusterRole {name}"),
                api.delete(name, &Default::default()),
            )
            .await;
            outcome = outcome.and(unless_gone(deleted));
        }
        outcome
    }

    /// Deletes a tenant's own roles and bindings, and what was derived from them. Whatever would
    /// have seen to their finalizers has gone with its namespaces.
    pub(crate) async fn remove_roles(&self, tenant: &TenantName) -> Result<(), HostError> {
        let owned = ListParams::default().labels(&format!("{OWNER_LABEL}={tenant}"));
        for resource in [
            ApiResource::erase::<ClusterRoleBinding>(&()),
            ApiResource::erase::<ClusterRole>(&()),
        ] {
            let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
            for object in call(
                format!("list {}", resource.plural),
                api.list_metadata(&owned),
            )
            .await?
            {
                let name = object.name_any();
                let removal = async {
                    if !object.finalizers().is_empty() {
                        let released = Patch::Merge(json!({"metadata": {"finalizers": null}}));
                        api.patch(&name, &Default::default(), &released).await?;
                    }
                    api.delete(&name, &Default::default()).await
                };
                unless_gone(call(format!("delete the {} {name}", resource.kind), removal).await)?;
            }
        }
        Ok(())
    }
}

fn unless_gone<T>(result: Result<T, HostError>) -> Result<(), HostError> {
    match result {
        Err(error) if !error.is(404) => Err(error),
        _ => Ok(()),
    }
}
