//! The `sharedResources` section.

use kubeveil_translate::Rule;
use serde::{Deserialize, Serialize};

use super::checked;
use crate::model::api_groups::{is_reserved_group, owner_of_group};
use crate::model::tenant::TenantName;

/// In place of a plural.
pub(crate) const WHOLE_GROUP: &str = "*";

/// Namespaced custom resources of the host that tenants may use.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct SharedResource {
    #[serde(deserialize_with = "checked::api_group")]
    group: String,
    /// The plural, as in its URL. Without it, the whole group is shared.
    #[serde(default = "whole_group", deserialize_with = "checked::resource")]
    resource: String,
    /// Without it, all tenants.
    #[serde(default, deserialize_with = "checked::tenants")]
    tenants: Option<Vec<String>>,
    #[serde(default)]
    namespace_fields: Vec<NamespaceField>,
}

/// What one entry shares, and with whom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sharing {
    pub(crate) group: String,
    /// Or [`WHOLE_GROUP`].
    pub(crate) plural: String,
    /// `None` for all tenants.
    pub(crate) tenants: Option<Vec<String>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct NamespaceField {
    #[serde(deserialize_with = "checked::field_path")]
    path: String,
    holds: Holds,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Holds {
    ApiGroup,
    ApiVersion,
    Namespace,
    NamespaceSelector,
    ObjectReference,
    Subject,
}

impl SharedResource {
    pub(super) fn check(&self) -> Result<(), String> {
        let group = &self.group;
        if owner_of_group(group).is_some() {
            return Err(format!(
                "{group} is a tenant's own group, and cannot be shared"
            ));
        }
        if self.resource == WHOLE_GROUP && is_reserved_group(group) {
            return Err(format!(
                "{group} is Kubernetes' own group; name the resource to share"
            ));
        }
        if self.resource == WHOLE_GROUP && !self.namespace_fields.is_empty() {
            return Err(format!(
                "namespaceFields belong to one resource of {group}; give them an entry that names it"
            ));
        }
        Ok(())
    }

    pub(super) fn sharing(&self) -> Sharing {
        Sharing {
            group: self.group.clone(),
            plural: self.resource.clone(),
            tenants: self.tenants.clone(),
        }
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = Rule> {
        let resource = format!("{}.{}", self.resource, self.group);
        self.namespace_fields
            .iter()
            .map(move |field| Rule::new(&resource, &field.path, field.holds.into()))
    }
}

impl Sharing {
    pub(crate) fn covers(&self, group: &str, plural: &str) -> bool {
        self.group == group && [plural, WHOLE_GROUP].contains(&&*self.plural)
    }

    pub(crate) fn is_with(&self, tenant: &TenantName) -> bool {
        let is_named = |named: &Vec<String>| named.iter().any(|name| name == tenant.as_str());
        self.tenants.as_ref().is_none_or(is_named)
    }
}

impl From<Holds> for kubeveil_translate::Holds {
    fn from(holds: Holds) -> Self {
        match holds {
            Holds::ApiGroup => Self::ApiGroup,
            Holds::ApiVersion => Self::ApiVersion,
            Holds::Namespace => Self::Namespace,
            Holds::NamespaceSelector => Self::NamespaceSelector,
            Holds::ObjectReference => Self::ObjectReference,
            Holds::Subject => Self::Subject,
        }
    }
}

fn whole_group() -> String {
    WHOLE_GROUP.into()
}
