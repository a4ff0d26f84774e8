//! The configuration file's `customResources`.

use kubeveil_controller::Resource;
use kubeveil_program::{dns_names, parsed};
use serde::{Deserialize, Deserializer};

use crate::{
    options::dns_label,
    resources::{CLAIMS, CONFIG_MAPS, SECRETS, SERVICE_ACCOUNTS, SERVICES},
};

/// The built-in kinds that a field may name.
const NAMEABLE: &[Resource] = &[SECRETS, CONFIG_MAPS, SERVICES, CLAIMS, SERVICE_ACCOUNTS];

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
    BuiltIn(Resource),
    /// By the name of its definition.
    Custom(String),
}

/// Keys with dots between them. `[]` after a key stands for each element of its list.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FieldPath(pub(crate) String);

impl CustomResource {
    /// The name of its module. That differs by direction, so that a change of direction is cleaned
    /// up after.
    pub(crate) fn module(&self) -> String {
        match self.direction {
            Direction::ToHost => self.crd.clone(),
            Direction::FromHost => format!("host/{}", self.crd),
        }
    }

    /// The built-in kinds that its fields name.
    pub(crate) fn depends_on(&self) -> Vec<Resource> {
        let built_in = |field: &NameField| match &field.resource {
            Named::BuiltIn(resource) => Some(resource.clone()),
            Named::Custom(_) => None,
        };
        self.name_fields.iter().filter_map(built_in).collect()
    }

    /// Says what is wrong with entries that have the right form.
    pub(crate) fn check_all(all: &[Self]) -> Result<(), String> {
        for (index, entry) in all.iter().enumerate() {
            let problem = if all[..index].iter().any(|earlier| earlier.crd == entry.crd) {
                Some("it is listed twice")
            } else {
                entry.problem()
            };
            if let Some(problem) = problem {
                return Err(format!("the custom resource {}: {problem}", entry.crd));
            }
        }
        Ok(())
    }

    fn problem(&self) -> Option<&'static str> {
        let fields = &self.name_fields;
        let is_to_host = self.direction == Direction::ToHost;
        if is_to_host && (self.selector.is_some() || self.namespace.is_some()) {
            return Some("selector and namespace are for the direction fromHost");
        }
        if !is_to_host && (!fields.is_empty() || !self.plain_fields.is_empty()) {
            return Some("nameFields and plainFields are for the direction toHost");
        }

        for (index, field) in fields.iter().enumerate() {
            if fields[..index]
                .iter()
                .any(|earlier| earlier.path == field.path)
            {
                return Some("a path is in nameFields twice");
            }
        }

        for field in fields {
            if field.comes_back && field.resource != Named::BuiltIn(SECRETS) {
                return Some("only secrets can come back");
            }
        }
        None
    }
}

impl<'de> Deserialize<'de> for Named {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, |name| {
            if let Some(resource) = NAMEABLE.iter().find(|resource| resource.plural == name) {
                return Ok(Self::BuiltIn(resource.clone()));
            }
            definition_name(name).map(Self::Custom).map_err(|problem| {
                let plurals: Vec<_> = NAMEABLE.iter().map(|resource| &*resource.plural).collect();
                format!("{problem}, and none of {}", plurals.join(", "))
            })
        })
    }
}

impl<'de> Deserialize<'de> for FieldPath {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, field_path)
    }
}

fn yes() -> bool {
    true
}

fn definition<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    parsed(input, definition_name)
}

fn definition_name(name: &str) -> Result<String, String> {
    // A plural, and a group with at least one dot.
    if name.split('.').count() > 2 && name.split('.').all(dns_names::is_label) {
        return Ok(name.to_owned());
    }
    Err(format!(
        "{name:?} is not the name of a CRD, like certificates.cert-manager.io"
    ))
}

fn field_path(path: &str) -> Result<FieldPath, String> {
    let is_step = |step: &str| {
        let key = step.trim_end_matches("[]");
        !key.is_empty()
            && key
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };

    if !path.split('.').all(is_step) {
        return Err(format!(
            "{path:?} is not a path like spec.secretName or spec.backends[].name"
        ));
    }

    let first = path.split('.').next();
    if matches!(first, Some("metadata" | "status" | "apiVersion" | "kind")) {
        return Err(format!(
            "{path} is not part of what an object asks for, as spec is"
        ));
    }
    Ok(FieldPath(path.to_owned()))
}

fn label<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    parsed(input, |text| {
        dns_label(text)
            .map(Some)
            .map_err(|rule| format!("{text:?} is not valid: {rule}"))
    })
}
