//! The host's resources that tenants use in their namespaces.

use anyhow::Result;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use kubeveil_translate::WrittenRules;

use crate::model::config::{Sharing, WHOLE_GROUP};

const ADMIN_ROLE: &str = include_str!("../../../manifests/admin-role.yaml");
const SHARED_SUBRESOURCES: [&str; 4] = ["", "/finalizers", "/scale", "/status"];

/// Kubernetes' own namespaced resources, and the custom ones that the host shares. Those that all
/// tenants have are held as the admins' role, since that also says which verbs and subresources each
/// has.
#[derive(Debug)]
pub(crate) struct Namespaced {
    admin_role: ClusterRole,
    sharing: Vec<Sharing>,
}

impl Namespaced {
    pub(crate) fn new(sharing: Vec<Sharing>) -> Result<Self> {
        let mut admin_role: ClusterRole = serde_saphyr::from_str(ADMIN_ROLE)?;
        let with_all = sharing.iter().filter(|shared| shared.tenants.is_none());
        admin_role
            .rules
            .get_or_insert_default()
            .extend(with_all.map(rule_for));
        Ok(Self {
            admin_role,
            sharing,
        })
    }

    pub(crate) fn admin_role(&self) -> &ClusterRole {
        &self.admin_role
    }

    pub(super) fn sharing(&self) -> &[Sharing] {
        &self.sharing
    }

    /// Whether any tenant has the resource.
    pub(crate) fn contains(&self, group: &str, plural: &str) -> bool {
        self.rules()
            .flat_map(resources_of)
            .any(|listed| listed == (group, plural))
            || self
                .sharing
                .iter()
                .any(|shared| shared.covers(group, plural))
    }

    /// What tenants can make, as `GROUP/RESOURCE[/SUBRESOURCE]` or `GROUP/*`, after `TENANT:` if
    /// only that tenant can. The admission policies refuse their writes to any other of the host's.
    pub(crate) fn writable(&self) -> Vec<String> {
        let can_create = |rule: &&PolicyRule| {
            rule.verbs
                .iter()
                .any(|verb| verb == "*" || verb == "create")
        };
        let mut writable = Vec::from_iter(
            self.rules()
                .filter(can_create)
                .flat_map(resources_of)
                .map(|(group, resource)| format!("{group}/{resource}")),
        );
        for shared in &self.sharing {
            for tenant in shared.tenants.iter().flatten() {
                let rule = rule_for(shared);
                writable.extend(
                    resources_of(&rule)
                        .map(|(group, resource)| format!("{tenant}:{group}/{resource}")),
                );
            }
        }
        writable
    }

    fn rules(&self) -> impl Iterator<Item = &PolicyRule> {
        self.admin_role.rules.iter().flatten()
    }
}

/// All rights on what an entry shares.
pub(super) fn rule_for(shared: &Sharing) -> PolicyRule {
    let resources = match &*shared.plural {
        WHOLE_GROUP => vec![WHOLE_GROUP.into()],
        plural => SHARED_SUBRESOURCES
            .map(|subresource| format!("{plural}{subresource}"))
            .into(),
    };
    PolicyRule {
        api_groups: Some(vec![shared.group.clone()]),
        resources: Some(resources),
        verbs: vec!["*".into()],
        ..Default::default()
    }
}

/// Each pair of API group and resource that a rule names, but for the one that nobody serves.
pub(super) fn resources_of(rule: &PolicyRule) -> impl Iterator<Item = (&str, &str)> {
    let groups = rule.api_groups.iter().flatten();
    groups
        .filter(|group| *group != WrittenRules::GROUP)
        .flat_map(|group| {
            let resources = rule.resources.iter().flatten();
            resources.map(move |resource| (group.as_str(), resource.as_str()))
        })
}
