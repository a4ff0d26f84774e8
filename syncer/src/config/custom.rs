//! The file's `customResources`.

use kubeveil_program::parsed;
use serde::{Deserialize, Deserializer};

use crate::{options::dns_label, switches::Switch};

/// The built-in kinds that a field may name.
const NAMEABLE: [Switch; 5] = [
    Switch::Secrets,
    Switch::ConfigMaps,
    Switch::Services,
    Switch::Claims,
    Switch::ServiceAccounts,
];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct CustomResource {
    /// The name of the host's CustomResourceDefinition.
    #[serde(deserialize_with = "definition")]
    pub(crate) crd: String,
    pub(crate) direction: Direction,
    #[serde(default = "yes")]
    pub(crate) enabled: bool,
    /// By default, the version that the host stores.
    #[serde(default, deserialize_with = "label")]
    pub(crate) version: Option<String>,
    #[serde(default)]
    pub(crate) name_fields: Vec<NameField>,
    /// Fields that look as if they named an object, and go to the host as they are.
    #[serde(default)]
    pub(crate) plain_fields: Vec<FieldPath>,
    /// Which of the host's objects are shown.
    #[serde(default)]
    pub(crate) selector: Option<String>,
    /// The virtual namespace in which they are shown.
    #[serde(default, deserialize_with = "label")]
    pub(crate) namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Direction {
    ToHost,
    FromHost,
}

/// A field that holds the name of an object in the same namespace.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct NameField {
    pub(crate) path: FieldPath,
    pub(crate) resource: Named,
    /// Whether the host's controller makes this Secret, and the tenant is to see it.
    #[serde(default)]
    pub(crate) comes_back: bool,
    /// With this in the field `kind` beside it, the name is a cluster-scoped host object's, and
    /// stays as it is.
    #[serde(default)]
    pub(crate) except_kind: Option<String>,
}

/// The sort of object that a field names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Named {
    BuiltIn(Switch),
    /// By the name of its definition.
    Custom(String),
}

/// Keys with dots between them. `[]` after a key stands for each element of its list.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FieldPath(pub(crate) String);

impl CustomResource {
    /// It differs by direction, so that a change of direction is cleaned up after.
    pub(crate) fn module(&self) -> String {
        match self.direction {
            Direction::ToHost => self.crd.clone(),
            Direction::FromHost => format!("host/{}", self.crd),
        }
    }
}

pub(super) fn check(all: &[CustomResource]) -> Result<(), String> {
    for (index, entry) in all.iter().enumerate() {
        let fields = &entry.name_fields;
        let is_repeated = |(index, field): (usize, &NameField)| {
            fields[..index].iter().any(|other| other.path == field.path)
        };
        let is_to_host = entry.direction == Direction::ToHost;
        let problem = if all[..index].iter().any(|earlier| earlier.crd == entry.crd) {
            "it is listed twice"
        } else if is_to_host && (entry.selector.is_some() || entry.namespace.is_some()) {
            "selector and namespace are for the direction fromHost"
        } else if !is_to_host && (!fields.is_empty() || !entry.plain_fields.is_empty()) {
            "nameFields and plainFields are for the direction toHost"
        } else if fields.iter().enumerate().any(is_repeated) {
            "a path is in nameFields twice"
        } else if fields
            .iter()
            .any(|field| field.comes_back && field.resource != Named::BuiltIn(Switch::Secrets))
        {
            "only secrets can come back"
        } else {
            continue;
        };
        return Err(format!("the custom resource {}: {problem}", entry.crd));
    }
    Ok(())
}

impl<'de> Deserialize<'de> for Named {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, |name| {
            match NAMEABLE.into_iter().find(|switch| switch.name() == name) {
                Some(switch) => Ok(Self::BuiltIn(switch)),
                None => definition_name(name).map(Self::Custom).map_err(|problem| {
                    format!(
                        "{problem}, and none of {}",
                        NAMEABLE.map(Switch::name).join(", ")
                    )
                }),
            }
        })
    }
}

impl<'de> Deserialize<'de> for FieldPath {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, |path| {
            let is_key = |key: &str| {
                !key.is_empty()
                    && key
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            };
            if !path
                .split('.')
                .all(|step| is_key(step.trim_end_matches("[]")))
            {
                Err(format!(
                    "{path:?} is not a path like spec.secretName or spec.backends[].name"
                ))
            } else if matches!(
                path.split('.').next(),
                Some("metadata" | "status" | "apiVersion" | "kind")
            ) {
                Err(format!(
                    "{path} is not part of what an object asks for, as spec is"
                ))
            } else {
                Ok(Self(path.to_owned()))
            }
        })
    }
}

fn yes() -> bool {
    true
}

fn definition<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    parsed(input, definition_name)
}

fn definition_name(name: &str) -> Result<String, String> {
    let is_valid =
        name.split('.').count() > 2 && name.split('.').all(|part| dns_label(part).is_ok());
    is_valid.then(|| name.to_owned()).ok_or_else(|| {
        format!("{name:?} is not the name of a CRD, like certificates.cert-manager.io")
    })
}

fn label<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    parsed(input, |text| {
        dns_label(text)
            .map(Some)
            .map_err(|rule| format!("{text:?} is not valid: {rule}"))
    })
}
