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
use crate::model::host_names::{TenantNames, derived_prefix, is_stored, owner_of, stored_prefix};
use crate::model::rbac::RbacKind;
use crate::model::rbac::is_built_in;
use crate::model::stored::stored_field;
use crate::model::tenant::{Access, ServiceAccountRef, TenantName};

const CATCH_UP: Duration = Duration::from_secs(5);
/// An aggregated role ends there, so that roles which all select each other cannot multiply.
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
    version: u64,
}

impl RoleEntry {
    pub(super) fn of(role: &Value) -> Option<Arc<Self>> {
        if !is_stored(role.name()) {
            let rules = decode::<ClusterRole>(role)?.rules.unwrap_or_default();
            return Some(Arc::new(Self {
                rules: rules.into(),
                is_built_in: is_built_in(role),
                labels: BTreeMap::new(),
                selectors: Vec::new(),
                version: 0,
            }));
        }
        let aggregation: Option<AggregationRule> = stored_field(role, "aggregationRule");
        let selectors = aggregation
            .and_then(|rule| rule.cluster_role_selectors)
            .into_iter()
            .flatten();
        let labels = role.entries("metadata.labels");
        Some(Arc::new(Self {
            rules: stored_field::<Vec<_>>(role, "rules")
                .unwrap_or_default()
                .into(),
            is_built_in: false,
            labels: labels
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            selectors: selectors
                .filter_map(|selector| selector.try_into().ok())
                .collect(),
            version: role.version(),
        }))
    }
}

impl BindingEntry {
    pub(super) fn of(binding: &Value) -> Option<Arc<Self>> {
        let tenant = owner_of(binding.name())?;
        let mut access = Access::default();
        let listed: Vec<Subject> = stored_field(binding, "subjects").unwrap_or_default();
        for Subject {
            kind,
            name,
            namespace,
            ..
        } in listed
        {
            match &*kind {
                "User" => access.users.push(name),
                "Group" => access.groups.push(name),
                _ => access.service_accounts.push(ServiceAccountRef {
                    namespace: namespace?,
                    name,
                }),
            }
        }
        let mut subjects = Subjects::default();
        subjects.add(&tenant, &TenantNames::of(&tenant).ok()?, &access);
        let role = stored_field::<RoleRef>(binding, "roleRef")?.name;
        Some(Arc::new(Self {
            role,
            subjects,
            version: binding.version(),
        }))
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
            RbacKind::Role => without(&prefix, self.0.roles.with_prefix(&prefix))
                .map(|(name, _)| name)
                .collect(),
            RbacKind::Binding => without(&prefix, self.0.bindings.with_prefix(&prefix))
                .map(|(name, _)| name)
                .collect(),
        }
    }

    /// The tenant's own ClusterRoleBindings that count, by name.
    pub(crate) fn own_bindings(&self, tenant: &TenantEntry) -> Vec<(String, Arc<BindingEntry>)> {
        let prefix = stored_prefix(&tenant.name);
        without(&prefix, self.0.bindings.with_prefix(&prefix))
            .filter(|_| !tenant.spec().suspended)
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

    /// What a ClusterRole says in the tenant's view, be it built in or its own. Far more than the
    /// tenant can do.
    pub(crate) fn declared_rules(&self, tenant: &TenantName, name: &str) -> Arc<[PolicyRule]> {
        let prefix = stored_prefix(tenant);
        let built_in = self.0.roles.get(name).filter(|role| role.is_built_in);
        let Some(role) = built_in.or_else(|| self.0.roles.get(&format!("{prefix}{name}"))) else {
            return [].into();
        };
        if role.selectors.is_empty() {
            return role.rules.clone();
        }
        let all = self.0.roles.with_prefix(&prefix);
        let mut reached = BTreeSet::new();
        let mut open = vec![&role];
        for _ in 0..MAX_AGGREGATORS {
            let Some(role) = open.pop() else { break };
            for (index, (_, other)) in all.iter().enumerate() {
                if !reached.contains(&index)
                    && role.selectors.iter().any(|one| one.matches(&other.labels))
                {
                    reached.insert(index);
                    open.extend(Some(other).filter(|other| !other.selectors.is_empty()));
                }
            }
        }
        let plain = reached
            .into_iter()
            .map(|index| &all[index].1)
            .filter(|role| role.selectors.is_empty());
        plain
            .flat_map(|role| role.rules.iter())
            .take(MAX_AGGREGATED_RULES)
            .cloned()
            .collect()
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

fn without<V>(prefix: &str, entries: Vec<(String, V)>) -> impl Iterator<Item = (String, V)> {
    entries
        .into_iter()
        .map(move |(name, value)| (name[prefix.len()..].to_owned(), value))
}
