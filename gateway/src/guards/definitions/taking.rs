//! A tenant that makes a CRD in a group which the host shares with it takes that group's name.

use std::sync::PoisonError;

use futures_util::{StreamExt, TryStreamExt, stream};
use kube::api::ApiResource;
use kube::discovery::{Scope as ResourceScope, verbs};
use kubeveil_controller::{Json, Scope};
use serde_json::{Value, json};

use crate::directory::TenantEntry;
use crate::guards::Provisioner;
use crate::host::{HostError, Outcome};
use crate::model::api_groups::group_prefix;

const LISTS_AT_A_TIME: usize = 4;

impl Provisioner {
    /// Says what of the tenant's is in a shared group, or has an owner there, if anything is. The
    /// tenant would lose sight of the one, and its next write would give the other a false owner.
    pub(crate) async fn user_of_shared_group(
        &self,
        tenant: &TenantEntry,
        group: &str,
    ) -> Result<Option<String>, HostError> {
        // This reads all that the tenant has, so one tenant does it once at a time.
        let lock = {
            let mut locks = self
                .definitions
                .taking
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            locks.retain(|name, _| self.directory.any_tenant(name).is_some());
            locks.entry(tenant.name.to_string()).or_default().clone()
        };
        let _alone = lock.lock().await;

        let namespaces = self.directory.namespaces_of(&tenant.name);
        let mut searches = Vec::new();
        for (resource, is_namespaced) in self.listable_resources(tenant, group).await? {
            // Nobody else has objects of the tenant's own kinds.
            if resource.group.starts_with(&group_prefix(&tenant.name)) {
                searches.push(self.search(resource, String::new(), group));
            } else if is_namespaced {
                let each = namespaces
                    .iter()
                    .map(|(name, _)| self.search(resource.clone(), name.clone(), group));
                searches.extend(each);
            }
        }
        let mut found = stream::iter(searches).buffer_unordered(LISTS_AT_A_TIME);
        while let Some(outcome) = found.try_next().await? {
            if outcome.is_some() {
                return Ok(outcome);
            }
        }
        Ok(None)
    }

    /// Records the shared groups in which the tenant has CRDs, so that they stay its own without any.
    pub(in crate::guards) async fn record_taken_groups(
        &self,
        tenant: &TenantEntry,
    ) -> Result<(), HostError> {
        let mut recorded = tenant.object().taken_groups().to_vec();
        let resources = tenant.resources();
        let new = resources.schema.taken_groups().iter();
        let new = Vec::from_iter(new.filter(|group| !recorded.contains(group)).cloned());
        if new.is_empty() {
            return Ok(());
        }
        recorded.extend(new);
        let patch = json!({
            "metadata": {"resourceVersion": tenant.object().metadata.resource_version},
            "status": {"takenGroups": recorded},
        });
        // A change of the Tenant starts another round.
        self.client
            .tenants()
            .merge_status(tenant.name.as_str(), &patch)
            .await
            .unless_raced()
            .map(drop)
    }

    /// Those in `group` first, since they are the likely ones. Each comes with whether it is namespaced.
    async fn listable_resources(
        &self,
        tenant: &TenantEntry,
        group: &str,
    ) -> Result<Vec<(ApiResource, bool)>, HostError> {
        let resources = tenant.resources();
        let schema = &resources.schema;
        let ceiling = schema.ceiling().unwrap_or_default();
        let groups = ceiling
            .iter()
            .flat_map(|rule| rule.api_groups.iter().flatten());
        let mut groups = Vec::from_iter(groups.map(String::as_str));
        groups.sort_by_key(|name| (*name != group, *name));
        groups.dedup();

        let mut listable = Vec::new();
        for name in groups.into_iter().filter(|name| *name != "metrics.k8s.io") {
            let on_host = resources.translator.names().api_group_to_host(name);
            let Some(served) = self.client.discover_group(&on_host).await? else {
                continue;
            };
            for (resource, facts) in served.resources_by_stability() {
                let is_had = schema
                    .way(name, &resource.plural)
                    .is_ok_and(|way| way.is_some());
                if is_had && facts.supports_operation(verbs::LIST) {
                    listable.push((resource, facts.scope == ResourceScope::Namespaced));
                }
            }
        }
        Ok(listable)
    }

    async fn search(
        &self,
        resource: ApiResource,
        namespace: String,
        group: &str,
    ) -> Result<Option<String>, HostError> {
        let is_in_group = resource.group == group;
        let mut found = None;
        let look_at = |object: Value| {
            let owners = object.items("metadata.ownerReferences").iter();
            let mut owners = owners.filter_map(|owner| owner.text("apiVersion").split_once('/'));
            let named = || format!("{} {}", object.text("kind"), object.name());
            if is_in_group {
                found.get_or_insert_with(|| format!("the tenant has the {}", named()));
            } else if owners.any(|(of_owner, _)| of_owner == group) {
                found.get_or_insert_with(|| format!("the {} has an owner there", named()));
            }
        };
        let api = self
            .client
            .discovered(resource)
            .within(&namespace)
            .metadata_only();
        api.for_each(Scope::default(), look_at).await?;
        Ok(found)
    }
}
