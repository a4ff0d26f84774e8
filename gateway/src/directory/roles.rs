//! The host's ClusterRoles, and the roles and bindings that tenants have made for themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::rbac::v1::{AggregationRule, ClusterRole, PolicyRule, RoleRef, Subject};
use kube::core::{Selector, SelectorExt};
use kubeveil_controller::Json;
use serde_json::Value;

use super::Directory;
use super::entry::{Subjects, TenantEntry};
use crate::host::decode;
use crate::model::host_names::{
    AGGREGATING_ROLES, TenantNames, derived_prefix, is_stored, owner_of, stored_prefix,
};
use crate::model::rbac::{RBAC_GROUP, RbacKind, is_built_in};
use crate::model::stored::stored_field;
use crate::model::tenant::{Access, ServiceAccountRef, TenantName};

const CATCH_UP: Duration = Duration::from_secs(5);
/// An aggregated role is cut off here, so that roles which all select each other cannot multiply.
const MAX_AGGREGATED_RULES: usize = 512;
/// How many roles' selectors are followed for one role. Requests wait for this.
const MAX_AGGREGATORS: usize = 8;

#[derive(PartialEq)]
pub(super) struct RoleEntry {
    pub(super) rules: Arc<[PolicyRule]>,
    is_built_in: bool,
    /// These three are kept only for a tenant's own role.
    labels: BTreeMap<String, String>,
    selectors: Vec<Selector>,
    version: u64,
}

/// A ClusterRoleBinding of a tenant's own.
#[derive(PartialEq)]
pub(crate) struct BindingEntry {
    /// As the tenant knows it.
    pub(crate) role: String,
    pub(crate) subjects: Subjects,
    /// The same, as the tenant knows them.
    written: Access,
    version: u64,
}

impl RoleEntry {
    pub(super) fn of(role: &Value) -> Option<Arc<Self>> {
        if is_stored(role.name()) {
            Some(Arc::new(Self::of_tenant(role)))
        } else {
            Self::of_host(role).map(Arc::new)
        }
    }

    fn of_host(role: &Value) -> Option<Self> {
        let rules = decode::<ClusterRole>(role)?.rules.unwrap_or_default();
        Some(Self {
            rules: rules.into(),
            is_built_in: is_built_in(role),
            labels: BTreeMap::new(),
            selectors: Vec::new(),
            version: 0,
        })
    }

    fn of_tenant(role: &Value) -> Self {
        let rules: Vec<_> = stored_field(role, "rules").unwrap_or_default();
        let labels = role
            .entries("metadata.labels")
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        let selectors = stored_field::<AggregationRule>(role, "aggregationRule")
            .and_then(|rule| rule.cluster_role_selectors)
            .into_iter()
            .flatten()
            .filter_map(|selector| selector.try_into().ok())
            .collect();
        Self {
            rules: rules.into(),
            is_built_in: false,
            labels,
            selectors,
            version: role.version(),
        }
    }

    fn aggregates(&self) -> bool {
        !self.selectors.is_empty()
    }

    fn selects(&self, other: &Self) -> bool {
        self.selectors
            .iter()
            .any(|selector| selector.matches(&other.labels))
    }

    /// The rules of the roles among `all` that this one selects, directly or through others.
    fn aggregated_rules(&self, all: &[(String, Arc<Self>)]) -> Arc<[PolicyRule]> {
        let mut reached = BTreeSet::new();
        let mut to_follow = vec![self];
        for _ in 0..MAX_AGGREGATORS {
            let Some(role) = to_follow.pop() else { break };
            for (index, (_, other)) in all.iter().enumerate() {
                if reached.contains(&index) || !role.selects(other) {
                    continue;
                }
                reached.insert(index);
                if other.aggregates() {
                    to_follow.push(other);
                }
            }
        }

        reached
            .into_iter()
            .map(|index| &all[index].1)
            .filter(|role| !role.aggregates())
            .flat_map(|role| role.rules.iter())
            .take(MAX_AGGREGATED_RULES)
            .cloned()
            .collect()
    }
}

impl BindingEntry {
    pub(super) fn of(binding: &Value) -> Option<Arc<Self>> {
        let tenant = owner_of(binding.name())?;
        let mut access = Access::default();
        let listed: Vec<Subject> = stored_field(binding, "subjects").unwrap_or_default();
        for subject in listed {
            match &*subject.kind {
                "User" => access.users.push(subject.name),
                "Group" => access.groups.push(subject.name),
                _ => access.service_accounts.push(ServiceAccountRef {
                    namespace: subject.namespace?,
                    name: subject.name,
                }),
            }
        }

        let mut subjects = Subjects::default();
        subjects.add(&TenantNames::of(&tenant).ok()?, &access);
        let role = stored_field::<RoleRef>(binding, "roleRef")?.name;
        Some(Arc::new(Self {
            role,
            subjects,
            written: access,
            version: binding.version(),
        }))
    }

    /// With its service accounts in the namespaces that the tenant has adopted.
    fn under(self: Arc<Self>, names: &TenantNames) -> Arc<Self> {
        if names.adopted().is_empty() {
            return self;
        }
        let mut subjects = Subjects::default();
        subjects.add(names, &self.written);
        Arc::new(Self {
            role: self.role.clone(),
            subjects,
            written: Access::default(),
            version: self.version,
        })
    }
}

impl Directory {
    /// Whether tenants see the host's ClusterRole of this name.
    pub(crate) fn is_built_in_role(&self, name: &str) -> bool {
        self.0.roles.get(name).is_some_and(|role| role.is_built_in)
    }

    /// The names of a tenant's own objects of this kind.
    pub(crate) fn own_names(&self, tenant: &TenantName, kind: RbacKind) -> Vec<String> {
        let prefix = stored_prefix(tenant);
        match kind {
            RbacKind::Role => strip_prefix(&prefix, self.0.roles.with_prefix(&prefix))
                .map(|(name, _)| name)
                .collect(),
            RbacKind::Binding => strip_prefix(&prefix, self.0.bindings.with_prefix(&prefix))
                .map(|(name, _)| name)
                .collect(),
        }
    }

    /// Whether the host has any role, binding, class or webhook that belongs to a tenant of this name.
    pub(crate) fn has_leftovers(&self, tenant: &TenantName) -> bool {
        let has_own = |kind| !self.own_names(tenant, kind).is_empty();
        has_own(RbacKind::Role)
            || has_own(RbacKind::Binding)
            || !self.derived_roles(tenant).is_empty()
            || self.classes().has_any(tenant)
            || self.has_webhooks(tenant)
    }

    /// The tenant's own ClusterRoleBindings, by name. A suspended tenant has none in force.
    pub(crate) fn own_bindings(&self, tenant: &TenantEntry) -> Vec<(String, Arc<BindingEntry>)> {
        let prefix = stored_prefix(&tenant.name);
        strip_prefix(&prefix, self.0.bindings.with_prefix(&prefix))
            .filter(|_| !tenant.spec().suspended)
            .map(|(name, binding)| (name, binding.under(&tenant.names)))
            .collect()
    }

    /// The ClusterRoles that the host has for a tenant's bindings to refer to, by their host names.
    pub(crate) fn derived_roles(&self, tenant: &TenantName) -> BTreeMap<String, Arc<[PolicyRule]>> {
        let found = self.0.roles.with_prefix(&derived_prefix(tenant));
        found
            .into_iter()
            .map(|(name, role)| (name, role.rules.clone()))
            .collect()
    }

    /// The rules of a ClusterRole as the tenant sees it, be it built in or its own. They may say
    /// far more than any tenant can do.
    pub(crate) fn declared_rules(&self, tenant: &TenantName, name: &str) -> Arc<[PolicyRule]> {
        let prefix = stored_prefix(tenant);
        if let Some(built_in) = self.0.roles.get(name).filter(|role| role.is_built_in) {
            let mut rules = self.without_other_groups(tenant, &built_in.rules);
            rules.extend(self.aggregated_into(tenant, name));
            return rules.into();
        }
        let Some(role) = self.0.roles.get(&format!("{prefix}{name}")) else {
            return [].into();
        };
        if role.aggregates() {
            role.aggregated_rules(&self.0.roles.with_prefix(&prefix))
        } else {
            role.rules.clone()
        }
    }

    /// What the tenant's own roles add to `admin`, `edit` or `view`, by their labels.
    pub(crate) fn aggregated_into(&self, tenant: &TenantName, name: &str) -> Vec<PolicyRule> {
        let included = AGGREGATING_ROLES
            .into_iter()
            .skip_while(|role| *role != name);
        let labels =
            Vec::from_iter(included.map(|role| format!("{RBAC_GROUP}/aggregate-to-{role}")));
        if labels.is_empty() {
            return Vec::new();
        }
        let all = self.0.roles.with_prefix(&stored_prefix(tenant));
        let is_labelled = |role: &RoleEntry| {
            labels
                .iter()
                .any(|key| role.labels.get(key).is_some_and(|value| value == "true"))
        };
        let mut rules = Vec::new();
        for (_, role) in all.iter().filter(|(_, role)| is_labelled(role)) {
            let own = if role.aggregates() {
                role.aggregated_rules(&all)
            } else {
                role.rules.clone()
            };
            rules.extend(own.iter().take(MAX_AGGREGATED_RULES - rules.len()).cloned());
        }
        rules
    }

    /// The host aggregates rights on its own CRDs into the built-in roles. To a tenant that does not
    /// share such a group, its name means another.
    fn without_other_groups(&self, tenant: &TenantName, rules: &[PolicyRule]) -> Vec<PolicyRule> {
        let resources = self
            .any_tenant(tenant.as_str())
            .map(|tenant| tenant.resources());
        let mut rules = rules.to_vec();
        rules.retain_mut(|rule| {
            let Some(groups) = &mut rule.api_groups else {
                return true;
            };
            groups.retain(|group| {
                resources
                    .as_ref()
                    .is_some_and(|known| !known.schema.is_own_group(group))
            });
            !groups.is_empty()
        });
        rules
    }

    /// Waits until a write of a stored object shows here: that of `version`, or with `None` its
    /// deletion. False if it has not after a few seconds, as when another write has undone it.
    pub(crate) async fn await_own(
        &self,
        kind: RbacKind,
        host_name: &str,
        version: Option<u64>,
    ) -> bool {
        let shows = |seen: Option<u64>| {
            if version.is_some() {
                seen >= version
            } else {
                seen.is_none()
            }
        };
        let shown = async {
            match kind {
                RbacKind::Role => {
                    self.0
                        .roles
                        .until(host_name, |role| shows(role.map(|role| role.version)))
                        .await
                }
                RbacKind::Binding => {
                    self.0
                        .bindings
                        .until(host_name, |one| shows(one.map(|one| one.version)))
                        .await
                }
            }
        };
        tokio::time::timeout(CATCH_UP, shown).await.is_ok()
    }

    /// Waits a few seconds at most until a derived ClusterRole shows here. The host's authorizer
    /// takes as long.
    pub(crate) async fn await_derived(&self, host_name: &str, rules: &[PolicyRule]) {
        let shown = self.0.roles.until(host_name, |role| {
            role.is_some_and(|role| *role.rules == *rules)
        });
        drop(tokio::time::timeout(CATCH_UP, shown).await);
    }
}

fn strip_prefix<V>(prefix: &str, entries: Vec<(String, V)>) -> impl Iterator<Item = (String, V)> {
    entries
        .into_iter()
        .map(move |(name, value)| (name[prefix.len()..].to_owned(), value))
}
