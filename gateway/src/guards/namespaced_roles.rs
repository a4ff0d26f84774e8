//! Keeps what tenants' Roles grant in step with what they say, as CRDs and shared groups come and go.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use k8s_openapi::api::rbac::v1::PolicyRule;
use kubeveil_controller::{Json, Scope};
use kubeveil_translate::WrittenRules;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::Provisioner;
use crate::directory::{Queue, Resources, TenantEntry};
use crate::host::resources::ROLES;
use crate::host::{Cache, Client, HostError, Outcome};
use crate::model::api_groups::{group_prefix, is_reserved_group};
use crate::model::rbac::{in_host_names, narrowed, written_rules};
use crate::model::tenant::TenantName;

/// The Roles whose effect depends on their tenant's API groups.
#[derive(Clone)]
pub(super) struct NamespacedRoles {
    /// A hash of each one's rules, which may be large.
    digests: Cache<u64>,
    /// For each, a hash of the rules and of the ceiling that were last found to agree.
    checked: Arc<Mutex<HashMap<String, u64>>>,
}

impl NamespacedRoles {
    /// Starts the watch in `tasks`, and returns once it has caught up.
    pub(super) async fn start(
        client: &Client,
        queue: &Queue,
        tasks: &mut JoinSet<()>,
    ) -> anyhow::Result<Self> {
        let roles = Self {
            digests: Cache::new(client, &ROLES, Scope::default()),
            checked: Arc::default(),
        };
        let queue = queue.clone();
        let known = roles.clone();
        tasks.spawn(roles.digests.follow(digest, move |key| {
            known.checked().remove(key);
            queue.push_owner_of(key);
        }));
        roles.digests.synced().await?;
        Ok(roles)
    }

    fn checked(&self) -> MutexGuard<'_, HashMap<String, u64>> {
        self.checked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Provisioner {
    pub(super) async fn derive_namespaced_roles(
        &self,
        tenant: &TenantEntry,
    ) -> Result<(), HostError> {
        let roles = self
            .directory
            .entries_of(&tenant.name, &self.namespaced_roles.digests);
        if roles.is_empty() {
            return Ok(());
        }
        let resources = tenant.resources();
        let schema = &resources.schema;
        let ceiling = hash(json!([
            schema.ceiling().ok(),
            **schema.shared_groups(),
            schema.taken_groups()
        ]));

        let mut outcome = Ok(());
        for (key, rules) in roles {
            let basis = hash((rules, ceiling));
            let is_checked = self.namespaced_roles.checked().get(&key) == Some(&basis);
            let Some((namespace, name)) = key.split_once('/').filter(|_| !is_checked) else {
                continue;
            };
            // A Role from before an adoption names the host's groups, and the host's admin wrote it.
            let is_adopted = TenantName::of_namespace(namespace).is_none();
            let api = self.client.api(&ROLES).within(namespace);
            match api
                .amend(name, |role| {
                    (!is_adopted || is_from_gateway(&tenant.name, role))
                        && rederive(&tenant.name, &resources, role)
                })
                .await
                .unless_raced()
            {
                Ok(Some(())) => drop(self.namespaced_roles.checked().insert(key, basis)),
                // A change of the Role starts another round.
                Ok(None) => {}
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }
}

fn digest(role: &Value) -> Option<u64> {
    let groups = role
        .items("rules")
        .iter()
        .flat_map(|rule| rule.items("apiGroups"));
    let mut groups = groups.filter_map(Value::as_str);
    groups
        .any(|group| group == WrittenRules::GROUP || !is_reserved_group(group))
        .then(|| hash(&role["rules"]))
}

/// Whether it names a group that only the gateway writes.
fn is_from_gateway(tenant: &TenantName, role: &Value) -> bool {
    let groups = role
        .items("rules")
        .iter()
        .flat_map(|rule| rule.items("apiGroups"));
    groups
        .filter_map(Value::as_str)
        .any(|group| group == WrittenRules::GROUP || group.starts_with(&group_prefix(tenant)))
}

/// Returns whether the Role has changed.
fn rederive(tenant: &TenantName, resources: &Resources, role: &mut Value) -> bool {
    let (Ok(stored), Ok(ceiling)) = (
        Vec::<PolicyRule>::deserialize(&role["rules"]),
        resources.schema.ceiling(),
    ) else {
        return false;
    };
    let Some(written) = written_rules(&stored).or_else(|| if_regrouped(tenant, resources, &stored))
    else {
        return false;
    };
    let wanted = in_host_names(resources.translator.names(), narrowed(&written, ceiling));
    role["rules"] = json!(wanted);
    wanted != stored
}

/// The rules as they were written, if one of their groups has changed hands since: the tenant has
/// taken it, or the host has begun to share it.
fn if_regrouped(
    tenant: &TenantName,
    resources: &Resources,
    stored: &[PolicyRule],
) -> Option<Vec<PolicyRule>> {
    let Resources {
        schema, translator, ..
    } = resources;
    let prefix = group_prefix(tenant);
    let mut has_changed = false;
    let mut rules = stored.to_vec();
    for rule in &mut rules {
        for group in rule.api_groups.iter_mut().flatten() {
            let written = match group.strip_prefix(&prefix) {
                Some(own) => own.to_owned(),
                None if schema.taken_groups().contains(group) => group.clone(),
                None => translator.names().api_group_to_virtual(group).into_owned(),
            };
            has_changed |= translator.names().api_group_to_host(&written) != *group;
            *group = written;
        }
    }
    has_changed.then_some(rules)
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
