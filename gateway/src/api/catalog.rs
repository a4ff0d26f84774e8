//! Which resources exist for a tenant. Routing, discovery and `can-i` all go by this.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Context;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use kubeveil_proxy::Status;

use super::caller::Action;
use crate::config::Config;
use crate::directory::Directory;
use crate::host::{ADMIN_CLUSTER_ROLE, Rules, all_manifests};
use crate::roles::Kind;

pub(super) const READ_VERBS: [&str; 3] = ["get", "list", "watch"];
pub(super) const NAMESPACE_VERBS: [&str; 7] = [
    "create", "delete", "get", "list", "patch", "update", "watch",
];

const CLUSTER_SCOPED: [(&str, &str, Class); 15] = [
    ("", "namespaces", Class::Namespaces),
    ("", "nodes", Class::Readable(Shown::All)),
    ("metrics.k8s.io", "nodes", Class::Readable(Shown::All)),
    (
        "networking.k8s.io",
        "ingressclasses",
        Class::Readable(Shown::All),
    ),
    ("node.k8s.io", "runtimeclasses", Class::Readable(Shown::All)),
    (
        "scheduling.k8s.io",
        "priorityclasses",
        Class::Readable(Shown::All),
    ),
    (
        "storage.k8s.io",
        "storageclasses",
        Class::Readable(Shown::All),
    ),
    (
        "rbac.authorization.k8s.io",
        "clusterroles",
        Class::Roles(Kind::Role),
    ),
    (
        "rbac.authorization.k8s.io",
        "clusterrolebindings",
        Class::Roles(Kind::Binding),
    ),
    (
        "admissionregistration.k8s.io",
        "mutatingwebhookconfigurations",
        Class::Refused,
    ),
    (
        "admissionregistration.k8s.io",
        "validatingwebhookconfigurations",
        Class::Refused,
    ),
    (
        "apiextensions.k8s.io",
        "customresourcedefinitions",
        Class::Readable(Shown::SharedDefinitions),
    ),
    (
        "authentication.k8s.io",
        "selfsubjectreviews",
        Class::Review(Review::WhoAmI),
    ),
    (
        "authorization.k8s.io",
        "selfsubjectaccessreviews",
        Class::Review(Review::CanI),
    ),
    (
        "authorization.k8s.io",
        "selfsubjectrulesreviews",
        Class::Review(Review::Rules),
    ),
];

/// How a resource is served.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// By the host, to the caller's own identity.
    Namespaced,
    Namespaces,
    /// Cluster-scoped, and shown to tenants as the host has it.
    Readable(Shown),
    Review(Review),
    /// The tenant's own, which the gateway stores for it.
    Roles(Kind),
    /// Discovery shows it, so that a chart that needs it gets as far as our refusal.
    Refused,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shown {
    All,
    SharedDefinitions,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Review {
    WhoAmI,
    CanI,
    Rules,
}

pub(super) struct Catalog {
    directory: Directory,
    shows_nodes: bool,
    /// The plurals in each group that this replica's own configuration has. Another replica may be
    /// first to share a resource, which this one must not serve before it knows the fields to
    /// translate.
    configured: BTreeMap<String, BTreeSet<String>>,
    /// The names of the shared resources' CRDs.
    pub(super) shared_definitions: Arc<[String]>,
}

impl Catalog {
    pub(super) fn new(config: &Config, directory: Directory) -> anyhow::Result<Self> {
        let manifests = all_manifests(&Rules::from(config))?;
        let role = manifests
            .into_iter()
            .find(|object| object["metadata"]["name"] == ADMIN_CLUSTER_ROLE);
        let role: ClusterRole =
            serde_json::from_value(role.context("the manifests lack the admins' role")?)?;
        let mut configured = BTreeMap::<_, BTreeSet<_>>::new();
        for rule in role.rules.iter().flatten() {
            for group in rule.api_groups.iter().flatten() {
                configured
                    .entry(group.clone())
                    .or_default()
                    .extend(rule.resources.iter().flatten().cloned());
            }
        }
        let names = config
            .shared_resources
            .iter()
            .map(|shared| format!("{}.{}", shared.resource, shared.group));
        Ok(Self {
            directory,
            shows_nodes: config.read_nodes,
            configured,
            shared_definitions: names.collect(),
        })
    }

    /// `None` for a resource that tenants do not have.
    pub(super) fn class(&self, group: &str, plural: &str) -> Result<Option<Class>, Status> {
        if let Some((.., class)) = self
            .cluster_scoped()
            .find(|known| known.0 == group && known.1 == plural)
        {
            return Ok(Some(class));
        }
        if !self
            .configured
            .get(group)
            .is_some_and(|plurals| plurals.contains(plural))
        {
            return Ok(None);
        }
        let is_listed = |rule: &PolicyRule| {
            rule.resource_names.is_none()
                && rule
                    .api_groups
                    .iter()
                    .flatten()
                    .any(|listed| listed == group)
                && rule
                    .resources
                    .iter()
                    .flatten()
                    .any(|listed| listed == plural)
        };
        Ok(self
            .admin_rules()?
            .iter()
            .any(is_listed)
            .then_some(Class::Namespaced))
    }

    /// Whether any member of a tenant could be allowed this.
    pub(super) fn offers(&self, action: Action<'_>) -> Result<bool, Status> {
        let is_read = READ_VERBS.contains(&action.verb);
        Ok(
            match (self.class(action.group, action.plural)?, action.subresource) {
                (Some(Class::Namespaced), _) => action.is_allowed_by_any(&self.admin_rules()?),
                (Some(Class::Namespaces), None) => NAMESPACE_VERBS.contains(&action.verb),
                (Some(Class::Namespaces), Some("status")) | (Some(Class::Readable(_)), None) => {
                    is_read
                }
                (Some(Class::Roles(_)), None) => true,
                (Some(Class::Review(_) | Class::Refused), None) => action.verb == "create",
                _ => false,
            },
        )
    }

    pub(super) fn has_group(&self, group: &str) -> Result<bool, Status> {
        let is_listed = |rule: &PolicyRule| {
            rule.api_groups
                .iter()
                .flatten()
                .any(|listed| listed == group)
        };
        Ok(self.cluster_scoped().any(|known| known.0 == group)
            || self.admin_rules()?.iter().any(is_listed))
    }

    pub(super) fn cluster_scoped(
        &self,
    ) -> impl Iterator<Item = (&'static str, &'static str, Class)> {
        CLUSTER_SCOPED
            .into_iter()
            .filter(|(_, plural, _)| self.shows_nodes || *plural != "nodes")
    }

    /// The admins' role is the one list of what tenants may use in their namespaces.
    fn admin_rules(&self) -> Result<Arc<[PolicyRule]>, Status> {
        let missing = || {
            Status::unavailable(format!(
                "the host lacks {ADMIN_CLUSTER_ROLE}; its operator must run `kubeveil init`"
            ))
        };
        self.directory
            .cluster_role_rules(ADMIN_CLUSTER_ROLE)
            .ok_or_else(missing)
    }
}
