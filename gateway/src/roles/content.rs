//! What the two kinds say, in JSON and in protobuf. The host never sees it as such, so it is
//! checked here.

use std::collections::BTreeMap;

use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Invalid, Kind};

pub(super) const GROUP: &str = "rbac.authorization.k8s.io";
/// It becomes part of other names.
const MAX_NAME: usize = 200;

/// A message whose JSON has no unknown fields and leaves out the empty ones.
macro_rules! message {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* }) => {
        #[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        pub(super) struct $name {
            $($(#[$attribute])* #[serde(skip_serializing_if = "is_empty", deserialize_with = "or_empty")] $field: $type,)*
        }
    };
}

message!(Rule {
    #[prost(string, repeated, tag = 1)] verbs: Vec<String>,
    #[prost(string, repeated, tag = 2)] api_groups: Vec<String>,
    #[prost(string, repeated, tag = 3)] resources: Vec<String>,
    #[prost(string, repeated, tag = 4)] resource_names: Vec<String>,
    #[prost(string, repeated, tag = 5)] #[serde(rename = "nonResourceURLs")] non_resource_urls: Vec<String>,
});
message!(Requirement {
    #[prost(string, tag = 1)] key: String,
    #[prost(string, tag = 2)] operator: String,
    #[prost(string, repeated, tag = 3)] values: Vec<String>,
});
message!(Selector {
    #[prost(btree_map = "string, string", tag = 1)] match_labels: BTreeMap<String, String>,
    #[prost(message, repeated, tag = 2)] match_expressions: Vec<Requirement>,
});
message!(Aggregation {
    #[prost(message, repeated, tag = 1)] cluster_role_selectors: Vec<Selector>,
});
message!(Role {
    #[prost(message, repeated, tag = 2)] rules: Vec<Rule>,
    #[prost(message, optional, tag = 3)] aggregation_rule: Option<Aggregation>,
});
message!(Subject {
    #[prost(string, tag = 1)]
    kind: String,
    #[prost(string, tag = 2)]
    api_group: String,
    #[prost(string, tag = 3)]
    name: String,
    #[prost(string, tag = 4)]
    namespace: String,
});
message!(RoleRef {
    #[prost(string, tag = 1)]
    api_group: String,
    #[prost(string, tag = 2)]
    kind: String,
    #[prost(string, tag = 3)]
    name: String,
});
message!(Binding {
    #[prost(message, repeated, tag = 2)] subjects: Vec<Subject>,
    #[prost(message, optional, tag = 3)] role_ref: Option<RoleRef>,
});
message!(Owner {
    #[prost(string, tag = 1)] kind: String,
    #[prost(string, tag = 3)] name: String,
    #[prost(string, tag = 4)] uid: String,
    #[prost(string, tag = 5)] api_version: String,
    #[prost(bool, optional, tag = 6)] controller: Option<bool>,
    #[prost(bool, optional, tag = 7)] block_owner_deletion: Option<bool>,
});
message!(Metadata {
    #[prost(string, tag = 1)] name: String,
    #[prost(string, tag = 2)] generate_name: String,
    #[prost(string, tag = 5)] uid: String,
    #[prost(string, tag = 6)] resource_version: String,
    #[prost(btree_map = "string, string", tag = 11)] labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = 12)] annotations: BTreeMap<String, String>,
    #[prost(message, repeated, tag = 13)] owner_references: Vec<Owner>,
    #[prost(string, repeated, tag = 14)] finalizers: Vec<String>,
});
message!(Object {
    #[prost(message, optional, tag = 1)] metadata: Option<Metadata>,
});
message!(Envelope {
    #[prost(bytes = "vec", tag = 2)] raw: Vec<u8>,
});

fn is_empty<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn or_empty<'de, D: serde::Deserializer<'de>, T: Default + Deserialize<'de>>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// A request's body, as JSON.
pub(crate) fn from_protobuf(kind: Kind, body: &[u8]) -> Option<Value> {
    let raw = &Envelope::decode(body.strip_prefix(b"k8s\0")?).ok()?.raw[..];
    let mut object = match kind {
        Kind::Role => json!(Role::decode(raw).ok()?),
        Kind::Binding => json!(Binding::decode(raw).ok()?),
    };
    object["metadata"] = json!(Object::decode(raw).ok()?.metadata);
    Some(object)
}

/// The members of an object besides its type and metadata, validated and with their defaults.
pub(super) fn checked(kind: Kind, members: Value) -> Result<Value, Invalid> {
    let unreadable = |cause: serde_json::Error| Invalid::new("", cause);
    match kind {
        Kind::Role => serde_json::from_value::<Role>(members)
            .map_err(unreadable)?
            .checked(),
        Kind::Binding => serde_json::from_value::<Binding>(members)
            .map_err(unreadable)?
            .checked(),
    }
}

pub(super) fn check_name(field: &str, name: &str) -> Result<(), Invalid> {
    require(!name.is_empty(), field, "Required value")?;
    let is_usable =
        name.len() <= MAX_NAME && !name.contains(['/', '%']) && !matches!(name, "." | "..");
    require(
        is_usable,
        field,
        &format!("Invalid value: {name:?}: must be a path segment of at most {MAX_NAME} bytes"),
    )
}

impl Role {
    fn checked(self) -> Result<Value, Invalid> {
        for (index, rule) in self.rules.iter().enumerate() {
            let field = |name| format!("rules[{index}].{name}");
            require(
                !rule.verbs.is_empty(),
                &field("verbs"),
                "Required value: verbs must contain at least one value",
            )?;
            if rule.non_resource_urls.is_empty() {
                let why = |what| {
                    format!("Required value: resource rules must supply at least one {what}")
                };
                require(
                    !rule.api_groups.is_empty(),
                    &field("apiGroups"),
                    &why("api group"),
                )?;
                require(
                    !rule.resources.is_empty(),
                    &field("resources"),
                    &why("resource"),
                )?;
            } else {
                let is_pure = [&rule.api_groups, &rule.resources, &rule.resource_names]
                    .iter()
                    .all(|list| list.is_empty());
                let why = "Invalid value: rules cannot apply to both regular resources and non-resource URLs";
                require(is_pure, &field("nonResourceURLs"), why)?;
            }
        }
        if let Some(Aggregation {
            cluster_role_selectors: selectors,
        }) = &self.aggregation_rule
        {
            let field = "aggregationRule.clusterRoleSelectors";
            require(!selectors.is_empty(), field, "Required value")?;
            let terms: usize = selectors
                .iter()
                .map(|one| 1 + one.match_labels.len() + one.match_expressions.len())
                .sum();
            require(
                terms <= 32,
                field,
                "Too many: must have at most 32 selectors and terms together",
            )?;
            let is_usable = selectors
                .iter()
                .flat_map(|selector| &selector.match_expressions)
                .all(|term| {
                    let takes_values = matches!(&*term.operator, "In" | "NotIn");
                    let is_known =
                        takes_values || matches!(&*term.operator, "Exists" | "DoesNotExist");
                    is_known && !term.key.is_empty() && takes_values != term.values.is_empty()
                });
            require(
                is_usable,
                field,
                "Invalid value: an expression needs a key, and values that suit its operator",
            )?;
        }
        Ok(json!(self))
    }
}

impl Binding {
    /// A subject that the host would refuse in a RoleBinding must not get this far.
    fn checked(mut self) -> Result<Value, Invalid> {
        for (index, subject) in self.subjects.iter_mut().enumerate() {
            let field = |name| format!("subjects[{index}].{name}");
            require(!subject.name.is_empty(), &field("name"), "Required value")?;
            match &*subject.kind {
                "ServiceAccount" => {
                    require(
                        is_subdomain(&subject.name),
                        &field("name"),
                        "Invalid value: must be a DNS subdomain",
                    )?;
                    require(
                        !subject.namespace.is_empty(),
                        &field("namespace"),
                        "Required value",
                    )?;
                    require(
                        subject.api_group.is_empty(),
                        &field("apiGroup"),
                        "Unsupported value: must be empty",
                    )?;
                }
                "User" | "Group" => default_group(&mut subject.api_group, &field("apiGroup"))?,
                _ => {
                    return Err(Invalid::new(
                        &field("kind"),
                        "Unsupported value: must be ServiceAccount, User or Group",
                    ));
                }
            }
        }
        if let Some(reference) = &mut self.role_ref {
            default_group(&mut reference.api_group, "roleRef.apiGroup")?;
            require(
                reference.kind == "ClusterRole",
                "roleRef.kind",
                "Unsupported value: must be ClusterRole",
            )?;
            check_name("roleRef.name", &reference.name)?;
        }
        Ok(json!(self))
    }
}

fn default_group(group: &mut String, field: &str) -> Result<(), Invalid> {
    require(
        group.is_empty() || group == GROUP,
        field,
        &format!("Unsupported value: must be {GROUP}"),
    )?;
    *group = GROUP.into();
    Ok(())
}

fn is_subdomain(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

fn require(holds: bool, field: &str, why: &str) -> Result<(), Invalid> {
    if holds {
        Ok(())
    } else {
        Err(Invalid::new(field, why))
    }
}
