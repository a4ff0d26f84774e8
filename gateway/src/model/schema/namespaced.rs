//! The resources that tenants use in their namespaces.

use anyhow::Result;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};

const ADMIN_ROLE: &str = include_str!("../../../manifests/admin-role.yaml");
const SHARED_SUBRESOURCES: [&str; 4] = ["", "/finalizers", "/scale", "/status"];

/// Kubernetes' own namespaced resources, and the custom ones that the host shares. They are held as
/// the admins' role, since that also says which verbs and subresources each has.
#[derive(Clone, Debug)]
pub(crate) struct Namespaced(ClusterRole);

impl Namespaced {
    /// `shared` has pairs of API group and plural.
    pub(crate) fn new(shared: &[(String, String)]) -> Result<Self> {
        let mut role: ClusterRole = serde_saphyr::from_str(ADMIN_ROLE)?;
        for (group, plural) in shared {
            let resources = SHARED_SUBRESOURCES.map(|subresource| format!("{plural}{subresource}"));
            role.rules.get_or_insert_default().push(PolicyRule {
                api_groups: Some(vec![group.clone()]),
                resources: Some(resources.into()),
                verbs: vec!["*".into()],
                ..Default::default()
            });
        }
        Ok(Self(role))
    }

    pub(crate) fn admin_role(&self) -> &ClusterRole {
        &self.0
    }

    pub(crate) fn contains(&self, group: &str, plural: &str) -> bool {
        self.rules()
            .flat_map(resources_of)
            .any(|listed| listed == (group, plural))
    }

    /// What tenants can make, as `GROUP/RESOURCE[/SUBRESOURCE]`. The admission policies refuse
    /// their writes to anything else.
    pub(crate) fn writable(&self) -> Vec<String> {
        self.rules()
            .filter(|rule| {
                rule.verbs
                    .iter()
                    .any(|verb| verb == "*" || verb == "create")
            })
            .flat_map(resources_of)
            .map(|(group, resource)| format!("{group}/{resource}"))
            .collect()
    }

    fn rules(&self) -> impl Iterator<Item = &PolicyRule> {
        self.0.rules.iter().flatten()
    }
}

/// Each pair of API group and resource that a rule names.
pub(super) fn resources_of(rule: &PolicyRule) -> impl Iterator<Item = (&str, &str)> {
    rule.api_groups.iter().flatten().flat_map(|group| {
        let resources = rule.resources.iter().flatten();
        resources.map(move |resource| (group.as_str(), resource.as_str()))
    })
}
