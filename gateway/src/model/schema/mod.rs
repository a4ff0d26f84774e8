//! Which resources a tenant has, and how each is served. Routing, discovery, `can-i`, the rules of
//! translation, the admins' role and the admission policies all go by this.

mod namespaced;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kubeveil_proxy::Status;
use kubeveil_translate::Rules;

pub(crate) use self::namespaced::Namespaced;
use self::namespaced::resources_of;
use super::config::Config;
use super::host_names::ADMIN_CLUSTER_ROLE;
use super::rbac::Action;

/// The verbs of a kind whose objects are written one by one.
pub(crate) const OBJECT_VERBS: [&str; 7] = [
    "create", "delete", "get", "list", "patch", "update", "watch",
];

/// How a resource is served. Only forwarded resources are namespaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    /// By the host, to the caller's own identity.
    Forwarded,
    /// The tenant reads its share of the host's objects.
    Filtered,
    /// The tenant's objects are real ones of the host, under names with its prefix.
    Prefixed,
    /// The tenant's objects are inert on the host, and what counts is derived from them.
    Stored,
    /// A question about the caller. Nothing is stored.
    Review,
    /// Discovery shows it, so that a chart that needs it gets as far as our refusal.
    Refused,
}

/// A cluster-scoped resource that tenants have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClusterResource {
    pub(crate) group: &'static str,
    pub(crate) plural: &'static str,
    pub(crate) way: Way,
}

/// A tenant's resources. It never changes: a change of configuration or of the host makes a new
/// one.
#[derive(Clone, Debug)]
pub(crate) struct Schema {
    cluster_scoped: Vec<ClusterResource>,
    namespaced: Namespaced,
    /// The names of the CRDs that the host shares.
    shared_definitions: Arc<[String]>,
    translation: Arc<Rules>,
    /// The admins' role as the host has it, which during a rollout differs from `namespaced`.
    granted: Option<Arc<[PolicyRule]>>,
    /// For each plural, its groups. Every request looks here, so it is worked out once.
    ways: BTreeMap<String, Vec<(String, Way)>>,
}

impl Schema {
    /// What a configuration gives every tenant. It forwards nothing until [`Self::granting`].
    pub(crate) fn new(config: &Config, cluster_scoped: Vec<ClusterResource>) -> Result<Self> {
        let shared = config.shared_pairs();
        let schema = Self {
            cluster_scoped,
            namespaced: Namespaced::new(&shared)?,
            shared_definitions: shared
                .iter()
                .map(|(group, plural)| format!("{plural}.{group}"))
                .collect(),
            translation: Arc::new(config.translation_rules()?),
            granted: None,
            ways: BTreeMap::new(),
        };
        Ok(schema.granting(None))
    }

    /// The same schema on a host whose admins' role has these rules.
    ///
    /// A resource is forwarded only if both name it. Another replica may be first to share one,
    /// which this replica must not serve before it knows the fields to translate.
    pub(crate) fn granting(&self, granted: Option<Arc<[PolicyRule]>>) -> Self {
        let rules = granted.iter().flat_map(|rules| rules.iter());
        let forwarded = rules
            .filter(|rule| rule.resource_names.is_none())
            .flat_map(resources_of)
            .filter(|(group, plural)| self.namespaced.contains(group, plural))
            .map(|(group, plural)| (group, plural, Way::Forwarded));
        let cluster_scoped = self
            .cluster_scoped
            .iter()
            .map(|one| (one.group, one.plural, one.way));

        // The first entry counts, and the admins' role names `namespaces` too.
        let mut ways = BTreeMap::<String, Vec<_>>::new();
        for (group, plural, way) in cluster_scoped.chain(forwarded) {
            ways.entry(plural.into())
                .or_default()
                .push((group.into(), way));
        }
        Self {
            granted,
            ways,
            ..self.clone()
        }
    }

    /// `None` for a resource that the tenant does not have.
    pub(crate) fn way(&self, group: &str, plural: &str) -> Result<Option<Way>, Status> {
        let mut groups = self.ways.get(plural).into_iter().flatten();
        if let Some((_, way)) = groups.find(|(known, _)| known == group) {
            return Ok(Some(*way));
        }
        // A 404 would tell clients that the resource is gone, when it is the role that is missing.
        if self.granted.is_none() && self.namespaced.contains(group, plural) {
            return Err(no_admin_role());
        }
        Ok(None)
    }

    /// Whether any member of the tenant could be allowed this.
    pub(crate) fn offers(&self, action: Action<'_>) -> Result<bool, Status> {
        let Some(way) = self.way(action.group, action.plural)? else {
            return Ok(false);
        };
        Ok(match (way, action.subresource) {
            (Way::Forwarded, _) => action.is_allowed_by_any(self.granted()?),
            (Way::Prefixed, None) => OBJECT_VERBS.contains(&action.verb),
            (Way::Prefixed, Some("status")) | (Way::Filtered, None) => action.is_read(),
            (Way::Stored, None) => true,
            (Way::Review | Way::Refused, None) => action.verb == "create",
            (_, Some(_)) => false,
        })
    }

    pub(crate) fn has_group(&self, group: &str) -> Result<bool, Status> {
        if self.cluster_scoped.iter().any(|known| known.group == group) {
            return Ok(true);
        }
        let mut listed = self.granted()?.iter().flat_map(resources_of);
        Ok(listed.any(|(listed, _)| listed == group))
    }

    pub(crate) fn cluster_scoped(&self) -> &[ClusterResource] {
        &self.cluster_scoped
    }

    pub(crate) fn shared_definitions(&self) -> &Arc<[String]> {
        &self.shared_definitions
    }

    /// Which fields of these resources hold names.
    pub(crate) fn translation(&self) -> &Arc<Rules> {
        &self.translation
    }

    fn granted(&self) -> Result<&[PolicyRule], Status> {
        self.granted.as_deref().ok_or_else(no_admin_role)
    }
}

fn no_admin_role() -> Status {
    Status::unavailable(format!(
        "the host lacks {ADMIN_CLUSTER_ROLE}; its operator must run `kubeveil init`"
    ))
}
