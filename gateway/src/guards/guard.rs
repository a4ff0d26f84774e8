//! The objects that the gateway keeps in each namespace of a tenant, as pure functions of its spec.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use kubeveil_controller::{Json, Resource};
use kubeveil_translate::NameMap;
use serde_json::{Value, json};

use super::egress::Reach;
use super::landmarks::Landmarks;
use super::network;
use crate::directory::{BindingEntry, Subjects, TenantEntry};
use crate::host::resources::{LIMIT_RANGES, NETWORK_POLICIES, RESOURCE_QUOTAS, ROLE_BINDINGS};
use crate::model::config::Network;
use crate::model::host_names::{ADMIN_CLUSTER_ROLE, CLUSTER_ADMIN};
use crate::model::labels::{GUARD_FINALIZER, GUARD_LABEL};
use crate::model::rbac::RBAC_GROUP;
use crate::model::tenant::Quantities;

/// The guard that is made last. Once it exists, the namespace has been handed over to the tenant.
pub(super) const ADMINS_BINDING: &str = "kubeveil-admins";

pub(super) const ISOLATION: &str = "kubeveil-isolation";
/// On [`ISOLATION`], it says what the other NetworkPolicies of the namespace were last narrowed to.
const REACH_ANNOTATION: &str = "kubeveil.dev/reach";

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

    /// The tenant needs its bindings to remove its own finalizers, and its last pods must stay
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
        landmarks: &Landmarks,
    ) -> Vec<Self> {
        let reach = Reach::new(&tenant.name, &tenant.spec().allow, network);
        let mut isolation = Self::new(
            GuardKind::NetworkPolicy,
            ISOLATION,
            json!({"spec": network::fixed(network, landmarks)}),
        );
        isolation.object["metadata"]["annotations"] = json!({REACH_ANNOTATION: reach.summary()});
        isolation.digest = digest(&isolation.object);
        let mut plan = vec![isolation];
        let defaults = &tenant.spec().container_defaults;
        let quota = &tenant.spec().namespace_quota;
        if !defaults.limits.is_empty() || !defaults.requests.is_empty() {
            let limit = json!({"type": "Container", "default": as_text(&defaults.limits), "defaultRequest": as_text(&defaults.requests)});
            plan.push(Self::new(
                GuardKind::LimitRange,
                "kubeveil-defaults",
                json!({"spec": {"limits": [limit]}}),
            ));
        }
        if !quota.is_empty() {
            plan.push(Self::new(
                GuardKind::ResourceQuota,
                "kubeveil-quota",
                json!({"spec": {"hard": as_text(quota)}}),
            ));
        }
        plan.extend(Self::bindings(tenant, own, |_| true));
        plan
    }

    /// The part of the plan that grants, as far as its names are `wanted`.
    pub(super) fn bindings(
        tenant: &TenantEntry,
        own: &[(String, Arc<BindingEntry>)],
        wanted: impl Fn(&str) -> bool,
    ) -> Vec<Self> {
        let copies = own.iter().map(|(name, binding)| {
            let role = match &*binding.role {
                CLUSTER_ADMIN => ADMIN_CLUSTER_ROLE.into(),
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
        let all = copies.chain(grants).filter(|(name, ..)| wanted(name));
        all.map(|(name, role, subjects)| Self::binding(&name, &role, subjects))
            .collect()
    }

    fn binding(name: &str, cluster_role: &str, to: &Subjects) -> Self {
        let named = |kind, name| json!({"apiGroup": RBAC_GROUP, "kind": kind, "name": name});
        let accounts = to.service_accounts.iter();
        let subjects: Vec<_> = (to.groups.iter().map(|group| named("Group", group.as_str())))
            .chain(to.users.iter().map(|user| named("User", user)))
            .chain(accounts.map(
                |(namespace, name)| json!({"kind": "ServiceAccount", "namespace": namespace, "name": name}),
            ))
            .collect();
        let subjects = Some(subjects).filter(|subjects| !subjects.is_empty());
        Self::new(
            GuardKind::RoleBinding,
            name,
            json!({"roleRef": named("ClusterRole", cluster_role), "subjects": subjects}),
        )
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

/// Sums up all that we care about in a guard.
pub(super) fn digest(object: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    object
        .items(FINALIZERS)
        .iter()
        .any(|finalizer| finalizer == GUARD_FINALIZER)
        .hash(&mut hasher);
    object
        .at("metadata.labels")
        .get(GUARD_LABEL)
        .is_some()
        .hash(&mut hasher);
    object.annotation(REACH_ANNOTATION).hash(&mut hasher);
    CONTENT_FIELDS.map(|field| &object[field]).hash(&mut hasher);
    hasher.finish()
}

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
            &Landmarks::default(),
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
