//! What becomes of a value once a rule has matched it, whatever its encoding.

mod cells;
mod events;
mod records;

use std::borrow::Cow;

pub(crate) use events::CLUSTER_SCOPED;
pub(crate) use records::{Field, FieldType, Part, Record};

use crate::{Error, NameMap};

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

/// The sort of name that a string holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sort {
    /// The namespace that owns the object. A foreign one ends the response.
    OwnNamespace,
    Namespace,
    User,
    Group,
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

    pub(crate) fn string<'t>(&self, sort: Sort, text: &'t str) -> Result<Cow<'t, str>, Error>
    where
        'a: 't,
    {
        // Empty means unset, or all namespaces.
        if text.is_empty() {
            return Ok(text.into());
        }
        match self.direction {
            Direction::ToHost if sort == Sort::Text => Ok(text.into()),
            Direction::ToHost => self
                .host_name(sort, text)
                .map(Cow::Owned)
                .ok_or_else(|| Error::Outside(text.to_owned())),
            Direction::ToVirtual => match self.virtual_name(sort, text) {
                Some(name) => Ok(name),
                None if sort == Sort::OwnNamespace && self.context != Context::Annotation => {
                    Err(Error::ForeignObject)
                }
                None => Ok(format!("{FOREIGN}{text}").into()),
            },
        }
    }

    fn host_name(&self, sort: Sort, name: &str) -> Option<String> {
        if name.starts_with(FOREIGN) {
            return None;
        }
        match (sort, service_account_form(sort, name)) {
            (_, Some((before, namespace, after))) => {
                Some([before, &self.names.namespace_to_host(namespace)?, after].concat())
            }
            (Sort::User | Sort::Group, None) => Some(self.names.subject_to_host(name)),
            _ => self.names.namespace_to_host(name),
        }
    }

    fn virtual_name<'t>(&self, sort: Sort, name: &'t str) -> Option<Cow<'t, str>>
    where
        'a: 't,
    {
        match (sort, service_account_form(sort, name)) {
            (_, Some((before, namespace, after))) => Some(
                [before, self.names.namespace_to_virtual(namespace)?, after]
                    .concat()
                    .into(),
            ),
            (Sort::User | Sort::Group, None) => {
                self.names.subject_to_virtual(name).map(Cow::Borrowed)
            }
            (Sort::Text, None) => Some(self.names.text_to_virtual(name)),
            _ => self.names.namespace_to_virtual(name).map(Cow::Borrowed),
        }
    }
}

/// Splits a service account's user or group name around its namespace.
fn service_account_form(sort: Sort, name: &str) -> Option<(&'static str, &str, &str)> {
    let before = match sort {
        Sort::User => SERVICE_ACCOUNT_USER,
        Sort::Group => SERVICE_ACCOUNT_GROUP,
        _ => return None,
    };
    let rest = name.strip_prefix(before)?;
    let (namespace, after) = rest.split_at(rest.find(':').unwrap_or(rest.len()));
    (!namespace.is_empty()).then_some((before, namespace, after))
}
