//! What becomes of a value once a rule has matched it, whatever its encoding.

mod api_groups;
mod cells;
mod classes;
mod events;
mod metadata;
mod namespace_selectors;
mod records;
mod references;

use std::borrow::Cow;

pub(crate) use events::CLUSTER_SCOPED;
pub(crate) use records::{Field, FieldType, Part, Record};

use crate::tree::Tree;
use crate::{ClassKind, Error, NameMap};

/// Marks a host name that has no virtual one. No namespace can hold a colon, so a marked name is
/// never taken for a virtual one, and a write that carries it is refused instead of being prefixed.
const FOREIGN: &str = "host:";
const SERVICE_ACCOUNT_USER: &str = "system:serviceaccount:";
const SERVICE_ACCOUNT_GROUP: &str = "system:serviceaccounts:";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    ToHost,
    ToVirtual,
}

/// The type of name that a string holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NameType {
    /// The namespace that owns the object. A foreign one ends the response.
    OwnNamespace,
    Namespace,
    User,
    Group,
    ApiGroup,
    /// `GROUP/VERSION`.
    ApiVersion,
    Class(ClassKind),
    /// DNS names that an Ingress claims, with commas between them.
    Domains,
    /// Prose that the host wrote. It is mapped on the way out only.
    Text,
}

/// What the document being mapped is, where that changes the result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Context {
    Document,
    /// A merge patch, outside any array: a record may be given in part.
    MergePatch,
    /// The value of a JSON Patch operation, which later operations may take apart.
    Operation,
    /// The last-applied annotation, which the user wrote and may hold anything.
    Annotation,
}

/// A name map, with the direction and the context in which it is applied.
#[derive(Clone, Copy)]
pub(crate) struct Mapper<'a> {
    pub(crate) names: &'a dyn NameMap,
    pub(crate) direction: Direction,
    pub(crate) context: Context,
}

impl<'a> Mapper<'a> {
    pub(crate) fn new(names: &'a dyn NameMap, direction: Direction) -> Self {
        Self {
            names,
            direction,
            context: Context::Document,
        }
    }

    pub(crate) fn within(self, context: Context) -> Self {
        Self { context, ..self }
    }

    /// Maps one name. A name that the map does not cover is refused on its way to the host, and
    /// marked as foreign on its way back.
    pub(crate) fn string<'t>(
        &self,
        name_type: NameType,
        text: &'t str,
    ) -> Result<Cow<'t, str>, Error>
    where
        'a: 't,
    {
        // Empty means unset, or all namespaces.
        if text.is_empty() {
            return Ok(text.into());
        }

        if let NameType::Class(kind) = name_type {
            return Ok(self.class(kind, text));
        }
        match self.direction {
            _ if name_type == NameType::ApiGroup => Ok(self.api_group(text)),
            _ if name_type == NameType::ApiVersion => Ok(self.api_version(text)),
            _ if name_type == NameType::Domains => Ok(self.domains(text).into()),
            Direction::ToHost if name_type == NameType::Text => Ok(text.into()),
            Direction::ToHost => self
                .host_name(name_type, text)
                .map(Cow::Owned)
                .ok_or_else(|| Error::Outside(text.to_owned())),
            Direction::ToVirtual => match self.virtual_name(name_type, text) {
                Some(name) => Ok(name),
                None if name_type == NameType::OwnNamespace
                    && self.context != Context::Annotation =>
                {
                    Err(Error::ForeignObject)
                }
                None => Ok(format!("{FOREIGN}{text}").into()),
            },
        }
    }

    /// Maps the name that `value` holds. Any other type is left for the API server to refuse.
    fn in_place(&self, name_type: NameType, value: Option<&mut Tree>) -> Result<(), Error> {
        if let Some(Tree::String(text)) = value {
            *text = self.string(name_type, text)?.into_owned();
        }
        Ok(())
    }

    fn each(&self, name_type: NameType, names: &mut [Tree]) -> Result<(), Error> {
        for name in names {
            self.in_place(name_type, Some(name))?;
        }
        Ok(())
    }

    fn host_name(&self, name_type: NameType, name: &str) -> Option<String> {
        if name.starts_with(FOREIGN) {
            return None;
        }
        match (name_type, service_account_form(name_type, name)) {
            (_, Some((before, namespace, after))) => {
                Some([before, &self.names.namespace_to_host(namespace)?, after].concat())
            }
            (NameType::User | NameType::Group, None) => Some(self.names.subject_to_host(name)),
            _ => self.names.namespace_to_host(name),
        }
    }

    fn virtual_name<'t>(&self, name_type: NameType, name: &'t str) -> Option<Cow<'t, str>>
    where
        'a: 't,
    {
        match (name_type, service_account_form(name_type, name)) {
            (_, Some((before, namespace, after))) => Some(
                [before, self.names.namespace_to_virtual(namespace)?, after]
                    .concat()
                    .into(),
            ),
            (NameType::User | NameType::Group, None) => {
                self.names.subject_to_virtual(name).map(Cow::Borrowed)
            }
            (NameType::Text, None) => Some(self.names.text_to_virtual(name)),
            _ => self.names.namespace_to_virtual(name).map(Cow::Borrowed),
        }
    }
}

/// Splits a service account's user or group name around its namespace.
fn service_account_form(name_type: NameType, name: &str) -> Option<(&'static str, &str, &str)> {
    let before = match name_type {
        NameType::User => SERVICE_ACCOUNT_USER,
        NameType::Group => SERVICE_ACCOUNT_GROUP,
        _ => return None,
    };
    let rest = name.strip_prefix(before)?;
    let (namespace, after) = rest.split_at(rest.find(':').unwrap_or(rest.len()));
    (!namespace.is_empty()).then_some((before, namespace, after))
}
