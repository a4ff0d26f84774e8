//! The objects that the gateway keeps in each namespace of a tenant, as pure functions of its spec.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use kubeveil_controller::{Json, Resource};
use kubeveil_translate::NameMap;
use serde_json::{Value, json};

use super::egress::{REACH, Reach};
use super::endpoints::HostEndpoints;
use super::network;
use crate::directory::{BindingEntry, Subjects, TenantEntry};
use crate::host::resources::{LIMIT_RANGES, NETWORK_POLICIES, RESOURCE_QUOTAS, ROLE_BINDINGS};
use crate::model::config::Network;
use crate::model::host_names::{CLUSTER_ADMIN, derived_prefix};
use crate::model::labels::{GUARD_FINALIZER, GUARD_LABEL};
use crate::model::rbac::RBAC_GROUP;
use crate::model::tenant::{ContainerDefaults, Quantities};

/// The guard that is made last. Once it exists, the namespace has been handed over to the tenant.
pub(super) const ADMINS_BINDING: &str = "kubeveil-admins";

/// Gives the admins the kinds that not all tenants have.
const KINDS_BINDING: &str = "kubeveil-kinds";

/// The NetworkPolicy that the tenant cannot change.
pub(super) const ISOLATION: &str = "kubeveil-isolation";

/// Objects whose names start with this are the gateway's or the operator's, and never a tenant's.
pub(crate) const RESERVED_PREFIX: &str = "kubeveil-";

/// The top-level fields in which the four kinds keep what they say.
pub(super) const CONTENT_FIELDS: [&str; 3] = ["roleRef", "spec", "subjects"];

pub(super) const FINALIZERS: &str = "metadata.finalizers";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum GuardKind {
    NetworkPolicy,
    LimitRange,
    ResourceQuota,
    RoleBinding,
}

impl GuardKind {
    pub(super) const ALL: [Self; 4] = [
        Self::NetworkPolicy,
        Self::LimitRange,
        Self::ResourceQuota,
        Self::RoleBinding,
    ];

    pub(super) fn resource(self) -> Resource {
        match self {
            Self::NetworkPolicy => NETWORK_POLICIES,
            Self::LimitRange => LIMIT_RANGES,
            Self::ResourceQuota => RESOURCE_QUOTAS,
            Self::RoleBinding => ROLE_BINDINGS,
        }
    }

    /// An object of this kind. `content` has the fields besides its type and metadata.
    pub(super) fn object(self, name: &str, mut content: Value) -> Value {
        let resource = self.resource();
        content.set("apiVersion", &*resource.api_version);
        content.set("kind", &*resource.kind);
        content.set("metadata.name", name);
        content
    }

    /// Whether a finalizer keeps the guard until the rest of a deleted namespace is gone. The
    /// tenant needs its bindings to remove its own finalizers, and its last pods must stay
    /// confined.
    fn is_held(self) -> bool {
        matches!(self, Self::NetworkPolicy | Self::RoleBinding)
    }
}

/// An object as it should be, in any of the tenant's namespaces.
pub(super) struct Guard {
    pub(super) kind: GuardKind,
    pub(super) name: String,
    pub(super) object: Value,
    pub(super) digest: u64,
}

impl Guard {
    /// All of a tenant's guards, in the order in which to make them: restrictions first, the
    /// admins' binding last.
    pub(super) fn plan(
        tenant: &TenantEntry,
        own: &[(String, Arc<BindingEntry>)],
        network: &Network,
        endpoints: &HostEndpoints,
    ) -> Vec<Self> {
        let mut plan = vec![Self::isolation(tenant, network, endpoints)];
        plan.extend(Self::limit_range(&tenant.spec().container_defaults));
        plan.extend(Self::resource_quota(tenant));
        plan.extend(Self::bindings(tenant, own, |_| true));
        plan
    }

    /// The RoleBindings of the plan whose names are `wanted`: a copy of each of the tenant's `own`
    /// ClusterRoleBindings, one for the kinds that it alone has, and one for each role in its spec.
    pub(super) fn bindings(
        tenant: &TenantEntry,
        own: &[(String, Arc<BindingEntry>)],
        wanted: impl Fn(&str) -> bool,
    ) -> Vec<Self> {
        let all_rights = derived_prefix(&tenant.name) + CLUSTER_ADMIN;
        let copies = own.iter().map(|(name, binding)| {
            let role = match &*binding.role {
                CLUSTER_ADMIN => all_rights.clone(),
                role => tenant.names.cluster_role_to_host(role),
            };
            (format!("kubeveil-cluster-{name}"), role, &binding.subjects)
        });
        let grants = tenant.grants().iter().map(|grant| {
            let role = grant.cluster_role();
            let name = if grant.is_admin() {
                ADMINS_BINDING.into()
            } else {
                format!("kubeveil-access-{role}")
            };
            (name, role.to_owned(), &grant.subjects)
        });
        let admins = tenant.grants().iter().filter(|grant| grant.is_admin());
        let own_kinds = admins
            .filter(|_| tenant.resources().schema.exceeds_admin_role())
            .map(|grant| (KINDS_BINDING.into(), all_rights.clone(), &grant.subjects));

        let all = copies
            .chain(own_kinds)
            .chain(grants)
            .filter(|(name, ..)| wanted(name));
        all.map(|(name, role, subjects)| Self::binding(&name, &role, subjects))
            .collect()
    }

    fn isolation(tenant: &TenantEntry, network: &Network, endpoints: &HostEndpoints) -> Self {
        let content = json!({"spec": network::fixed(network, endpoints)});
        let mut guard = Self::new(GuardKind::NetworkPolicy, ISOLATION, content);

        // With the reach in its digest, the guard differs whenever policies need narrowing anew.
        let reach = Reach::new(&tenant.name, &tenant.spec().allow, network);
        guard.object["metadata"]["annotations"] = json!({REACH: reach.summary()});
        guard.digest = digest(&guard.object);
        guard
    }

    fn limit_range(defaults: &ContainerDefaults) -> Option<Self> {
        if defaults.limits.is_empty() && defaults.requests.is_empty() {
            return None;
        }
        let content = json!({"spec": {"limits": [{
            "type": "Container",
            "default": as_text(&defaults.limits),
            "defaultRequest": as_text(&defaults.requests),
        }]}});
        Some(Self::new(
            GuardKind::LimitRange,
            "kubeveil-defaults",
            content,
        ))
    }

    fn resource_quota(tenant: &TenantEntry) -> Option<Self> {
        let hard = tenant.spec().namespace_quota.iter();
        let hard: Quantities = hard
            .map(|(key, amount)| (quota_key(tenant, key), amount.clone()))
            .collect();
        if hard.is_empty() {
            return None;
        }
        let content = json!({"spec": {"hard": as_text(&hard)}});
        Some(Self::new(
            GuardKind::ResourceQuota,
            "kubeveil-quota",
            content,
        ))
    }

    fn binding(name: &str, cluster_role: &str, to: &Subjects) -> Self {
        let named = |kind, name| json!({"apiGroup": RBAC_GROUP, "kind": kind, "name": name});
        let mut subjects = Vec::new();
        subjects.extend(to.groups.iter().map(|group| named("Group", group.as_str())));
        subjects.extend(to.users.iter().map(|user| named("User", user)));
        for (namespace, name) in &to.service_accounts {
            subjects.push(json!({"kind": "ServiceAccount", "namespace": namespace, "name": name}));
        }

        // The host leaves an empty list out, and the digests must agree.
        let subjects = Some(subjects).filter(|subjects| !subjects.is_empty());
        let content = json!({"roleRef": named("ClusterRole", cluster_role), "subjects": subjects});
        Self::new(GuardKind::RoleBinding, name, content)
    }

    fn new(kind: GuardKind, name: &str, content: Value) -> Self {
        let mut object = kind.object(name, content);
        object.set("metadata.labels", json!({GUARD_LABEL: "true"}));
        if kind.is_held() {
            object.push(FINALIZERS, GUARD_FINALIZER.into());
        }
        Self {
            kind,
            name: name.into(),
            digest: digest(&object),
            object,
        }
    }
}

/// A hash of those parts of a guard that the gateway keeps as planned.
pub(super) fn digest(object: &Value) -> u64 {
    let is_held = object
        .items(FINALIZERS)
        .iter()
        .any(|finalizer| finalizer == GUARD_FINALIZER);
    let is_labelled = object.at("metadata.labels").get(GUARD_LABEL).is_some();

    let mut hasher = DefaultHasher::new();
    is_held.hash(&mut hasher);
    is_labelled.hash(&mut hasher);
    object.annotation(REACH).hash(&mut hasher);
    CONTENT_FIELDS.map(|field| &object[field]).hash(&mut hasher);
    hasher.finish()
}

/// `count/RESOURCE.GROUP` counts the tenant's own kind of that name, if it has one.
fn quota_key(tenant: &TenantEntry, key: &str) -> String {
    let counted = key.strip_prefix("count/").unwrap_or_default();
    let (plural, group) = counted.split_once('.').unwrap_or_default();
    match tenant.resources().schema.definitions().get(group, plural) {
        Some(own) => format!("count/{}", own.host_name),
        None => key.into(),
    }
}

/// A Tenant may give an amount as a number, but the host stores every quantity as a string.
fn as_text(quantities: &Quantities) -> Value {
    let text = |amount: &Value| {
        amount
            .as_str()
            .map_or_else(|| amount.to_string(), str::to_owned)
    };
    quantities
        .iter()
        .map(|(name, amount)| (name.clone(), text(amount)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(spec: Value) -> Vec<String> {
        let plan = Guard::plan(
            &TenantEntry::example(json!({"spec": spec})),
            &[],
            &Network::default(),
            &HostEndpoints::default(),
        );
        plan.into_iter().map(|guard| guard.name).collect()
    }

    #[test]
    fn an_empty_spec_injects_no_limits() {
        assert_eq!(names(json!({})), ["kubeveil-isolation", "kubeveil-admins"]);
    }

    #[test]
    fn restrictions_come_before_rights() {
        let spec = json!({
            "access": [{"role": "view"}, {"role": "admin"}],
            "namespaceQuota": {"pods": 1},
            "containerDefaults": {"limits": {"cpu": "1"}},
        });
        let expected = [
            "kubeveil-isolation",
            "kubeveil-defaults",
            "kubeveil-quota",
            "kubeveil-access-view",
            "kubeveil-admins",
        ];
        assert_eq!(names(spec), expected);
    }
}
