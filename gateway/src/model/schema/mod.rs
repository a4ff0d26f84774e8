//! Which resources a tenant has, and how each is served. Routing, discovery, `can-i`, the rules of
//! translation, the admins' role and the admission policies all go by this.

mod cut;
pub(crate) mod definition;
mod namespaced;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kubeveil_proxy::Status;
use kubeveil_translate::Rules;

pub(crate) use self::cut::what_is_cut;
pub(crate) use self::definition::{Definition, Definitions};
pub(crate) use self::namespaced::Namespaced;
use self::namespaced::{resources_of, rule_for};
use super::api_groups::is_reserved_group;
use super::config::{Config, Sharing, WHOLE_GROUP};
use super::host_names::ADMIN_CLUSTER_ROLE;
use super::rbac::Action;
use super::tenant::TenantName;

/// The verbs of a kind whose objects are written one by one.
pub(crate) const OBJECT_VERBS: [&str; 7] = [
    "create", "delete", "get", "list", "patch", "update", "watch",
];

/// How a resource is served. Only the first two are namespaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    /// By the host, to the caller's own identity.
    Forwarded,
    /// The same, for a kind of the tenant's own CRDs. No other tenant has objects of it.
    Own,
    /// A cluster-scoped kind of the tenant's own CRDs.
    OwnInCluster,
    /// The tenant reads its share of the host's objects.
    Filtered,
    /// The tenant's objects are real ones of the host, under names with its prefix.
    Prefixed,
    /// The tenant's objects are held in a form that is safe for the host, and what counts is derived
    /// from them.
    Stored,
    /// A question about the caller. Nothing is stored.
    Review,
}

/// A cluster-scoped resource of Kubernetes' own that tenants have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClusterResource {
    pub(crate) group: &'static str,
    pub(crate) plural: &'static str,
    pub(crate) way: Way,
    /// For a stored kind.
    pub(crate) has_status: bool,
}

/// A tenant's resources. It never changes: a change of configuration, of the host or of the tenant's
/// CRDs makes a new one.
#[derive(Clone, Debug)]
pub(crate) struct Schema {
    cluster_scoped: Arc<[ClusterResource]>,
    namespaced: Arc<Namespaced>,
    translation: Arc<Rules>,
    /// For each plural that all tenants have, its groups. Every request looks here, so it is worked
    /// out once.
    ways: Arc<BTreeMap<String, Vec<(String, Way)>>>,
    /// What the host shares with this tenant.
    shared: Arc<[Sharing]>,
    shared_groups: Arc<[String]>,
    /// The groups that the host would share, had the tenant not taken their names.
    taken_groups: Vec<String>,
    definitions: Arc<Definitions>,
    /// All that its admins may do in a namespace, with the groups as it knows them. It starts from the
    /// admins' role as the host has it, which during a rollout differs from `namespaced`.
    ceiling: Option<Arc<[PolicyRule]>>,
    exceeds_admin_role: bool,
    shows_whole_nodes: bool,
}

impl Schema {
    /// What a configuration gives every tenant. It forwards nothing until [`Self::granting`].
    pub(crate) fn new(config: &Config, cluster_scoped: Vec<ClusterResource>) -> Result<Self> {
        let namespaced = Namespaced::new(config.sharing())?;
        let with_all = namespaced
            .sharing()
            .iter()
            .filter(|shared| shared.tenants.is_none());
        let shared: Arc<[Sharing]> = with_all.cloned().collect();
        let schema = Self {
            cluster_scoped: cluster_scoped.into(),
            namespaced: Arc::new(namespaced),
            translation: Arc::new(config.translation_rules()?),
            ways: Arc::default(),
            shared_groups: groups_of(&shared),
            shared,
            taken_groups: Vec::new(),
            definitions: Arc::default(),
            ceiling: None,
            exceeds_admin_role: false,
            shows_whole_nodes: config.read_nodes,
        };
        Ok(schema.granting(None))
    }

    /// The schema of all tenants, on a host whose admins' role has these rules.
    ///
    /// A resource is forwarded only if both name it. Another replica may be first to share one,
    /// which this replica must not serve before it knows the fields to translate.
    pub(crate) fn granting(&self, granted: Option<Arc<[PolicyRule]>>) -> Self {
        let rules = granted.iter().flat_map(|rules| rules.iter());
        let forwarded = rules
            .filter(|rule| rule.resource_names.is_none())
            .flat_map(resources_of)
            .filter(|(group, plural)| {
                is_reserved_group(group) && self.namespaced.contains(group, plural)
            })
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
            ceiling: granted,
            ways: Arc::new(ways),
            ..self.clone()
        }
    }

    /// The schema of all tenants, as it is for one that has these CRDs and has `taken` these groups.
    /// `None` if that is the same.
    pub(crate) fn for_tenant(
        &self,
        tenant: &TenantName,
        definitions: Option<&Arc<Definitions>>,
        taken: &[String],
    ) -> Option<Self> {
        let definitions = definitions.unwrap_or(&self.definitions);
        let own_groups = Vec::from_iter(definitions.groups().map(String::from));
        let offered = self
            .namespaced
            .sharing()
            .iter()
            .filter(|shared| shared.is_with(tenant));
        let (withheld, shared): (Vec<_>, Vec<_>) = offered.cloned().partition(|shared| {
            taken.contains(&shared.group) || own_groups.contains(&shared.group)
        });
        let for_it_alone = shared.iter().filter(|shared| shared.tenants.is_some());
        let mut added = Vec::from_iter(for_it_alone.map(rule_for));
        if !own_groups.is_empty() {
            added.push(PolicyRule {
                api_groups: Some(own_groups),
                resources: Some(vec![WHOLE_GROUP.into()]),
                verbs: vec!["*".into()],
                ..Default::default()
            });
        }
        if added.is_empty() && withheld.is_empty() {
            return None;
        }

        let shared_groups = groups_of(&shared);
        // A rule for a group that means something else to this tenant would be misread.
        let holds = |rule: &&PolicyRule| {
            let mut groups = rule.api_groups.iter().flatten();
            groups.all(|group| is_reserved_group(group) || shared_groups.contains(group))
        };
        let ceiling = self.ceiling.as_ref().map(|granted| {
            granted
                .iter()
                .filter(holds)
                .chain(&added)
                .cloned()
                .collect()
        });
        Some(Self {
            taken_groups: groups_of(&withheld).to_vec(),
            shared: shared.into(),
            shared_groups,
            definitions: definitions.clone(),
            ceiling,
            exceeds_admin_role: !added.is_empty(),
            ..self.clone()
        })
    }

    /// `None` for a resource that the tenant does not have.
    pub(crate) fn way(&self, group: &str, plural: &str) -> Result<Option<Way>, Status> {
        let mut groups = self.ways.get(plural).into_iter().flatten();
        // Byte by byte, since glibc's `memcmp` takes 100 ns for the core group's empty name with AVX-512.
        if let Some((_, way)) = groups.find(|(known, _)| known.bytes().eq(group.bytes())) {
            return Ok(Some(*way));
        }
        if let Some(definition) = self.definitions.get(group, plural) {
            return Ok(Some(if definition.is_namespaced {
                Way::Own
            } else {
                Way::OwnInCluster
            }));
        }
        if self.shares(group, plural) {
            let is_granted = Action::new("list", group, plural).is_allowed_by_any(self.ceiling()?);
            return Ok(is_granted.then_some(Way::Forwarded));
        }
        // A 404 would tell clients that the resource is gone, when it is the role that is missing.
        if self.ceiling.is_none() && self.namespaced.contains(group, plural) {
            return Err(no_admin_role());
        }
        Ok(None)
    }

    /// Whether any member of the tenant could be allowed this.
    pub(crate) fn offers(&self, action: Action<'_>) -> Result<bool, Status> {
        let Some(way) = self.way(action.group, action.plural)? else {
            return Ok(false);
        };
        let has_status = |one: &ClusterResource| {
            one.has_status && (one.group, one.plural) == (action.group, action.plural)
        };
        Ok(match (way, action.subresource) {
            (Way::Forwarded, _) => action.is_allowed_by_any(self.ceiling()?),
            (Way::Own | Way::OwnInCluster, _) | (Way::Stored, None) => true,
            (Way::Prefixed, None) => OBJECT_VERBS.contains(&action.verb),
            (Way::Prefixed, Some("status")) | (Way::Filtered, None) => action.is_read(),
            (Way::Stored, Some("status")) => {
                matches!(action.verb, "get" | "patch" | "update")
                    && self.cluster_scoped.iter().any(has_status)
            }
            (Way::Review, None) => action.verb == "create",
            (_, Some(_)) => false,
        })
    }

    pub(crate) fn has_group(&self, group: &str) -> Result<bool, Status> {
        if self.cluster_scoped.iter().any(|known| known.group == group) {
            return Ok(true);
        }
        let mut listed = self.ceiling()?.iter().flat_map(resources_of);
        Ok(listed.any(|(listed, _)| listed == group))
    }

    /// Whether a CRD in this group is the tenant's own, or would be.
    pub(crate) fn is_own_group(&self, group: &str) -> bool {
        !is_reserved_group(group) && !self.shared_groups.iter().any(|shared| shared == group)
    }

    pub(crate) fn shares(&self, group: &str, plural: &str) -> bool {
        self.shared
            .iter()
            .any(|shared| shared.covers(group, plural))
    }

    pub(crate) fn shared(&self) -> &[Sharing] {
        &self.shared
    }

    pub(crate) fn shared_groups(&self) -> &Arc<[String]> {
        &self.shared_groups
    }

    pub(crate) fn taken_groups(&self) -> &[String] {
        &self.taken_groups
    }

    pub(crate) fn definitions(&self) -> &Definitions {
        &self.definitions
    }

    pub(crate) fn cluster_scoped(&self) -> &[ClusterResource] {
        &self.cluster_scoped
    }

    /// Whether all nodes show, as the host has them.
    pub(crate) fn shows_whole_nodes(&self) -> bool {
        self.shows_whole_nodes
    }

    /// Which fields of these resources hold names.
    pub(crate) fn translation(&self) -> &Arc<Rules> {
        &self.translation
    }

    /// All that the tenant's admins may do in a namespace, with the groups as the tenant knows them.
    pub(crate) fn ceiling(&self) -> Result<&[PolicyRule], Status> {
        self.ceiling.as_deref().ok_or_else(no_admin_role)
    }

    /// Whether its admins need more than the role that those of all tenants have.
    pub(crate) fn exceeds_admin_role(&self) -> bool {
        self.exceeds_admin_role
    }
}

fn groups_of(sharing: &[Sharing]) -> Arc<[String]> {
    let groups = BTreeSet::from_iter(sharing.iter().map(|shared| &shared.group));
    groups.into_iter().cloned().collect()
}

fn no_admin_role() -> Status {
    Status::unavailable(format!(
        "the host lacks {ADMIN_CLUSTER_ROLE}; its operator must run `kubeveil init`"
    ))
}
