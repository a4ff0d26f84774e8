//! Rules as an embedder writes and reads them.

use super::matcher::Action;
use super::table::built_in_rows;
use crate::mapper::{NameType, Record};

/// What a field holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Holds {
    /// The name of a namespace.
    Namespace,
    /// A label selector over namespaces.
    NamespaceSelector,
    /// An object with `kind`, `name` and `namespace`.
    ObjectReference,
    /// An RBAC subject.
    Subject,
    /// A user's name.
    User,
    /// A group's name.
    Group,
    /// An API group.
    ApiGroup,
    /// An API group and a version, as in `apiVersion`.
    ApiVersion,
    /// A message that may quote host names. It is mapped in responses only.
    Text,
}

/// One field of one resource that holds a name.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rule {
    /// `RESOURCE[.GROUP][/SUBRESOURCE]`, as in `deployments.apps`.
    pub resource: String,
    /// The field, as in `spec.targets[].namespace`. Built-in rules give each key's protobuf number
    /// too, as in `subjects=2[]`.
    pub path: String,
    /// What the field holds.
    pub holds: Holds,
}

impl Rule {
    /// A rule for the field at `path` of `resource`.
    pub fn new(resource: impl Into<String>, path: impl Into<String>, holds: Holds) -> Self {
        Self {
            resource: resource.into(),
            path: path.into(),
            holds,
        }
    }

    /// The rules for Kubernetes' own kinds, beyond the metadata that every object has.
    pub fn built_in() -> impl Iterator<Item = Rule> {
        built_in_rows()
            .into_iter()
            .filter_map(|(resource, path, action)| {
                let holds = match action {
                    Action::Name(NameType::Namespace | NameType::OwnNamespace) => Holds::Namespace,
                    Action::Name(NameType::User) => Holds::User,
                    Action::Name(NameType::Group) => Holds::Group,
                    Action::Name(NameType::ApiGroup) => Holds::ApiGroup,
                    Action::Name(NameType::ApiVersion) => Holds::ApiVersion,
                    Action::Name(NameType::Text) => Holds::Text,
                    Action::Whole(Record::NamespaceSelector) => Holds::NamespaceSelector,
                    Action::Whole(Record::Subject) => Holds::Subject,
                    Action::Whole(
                        Record::ObjectReference
                        | Record::RelatedObject
                        | Record::EventSubject
                        | Record::ResourceAttributes,
                    ) => Holds::ObjectReference,
                    Action::Name(NameType::Class(_) | NameType::Domains)
                    | Action::Whole(_)
                    | Action::LastApplied => return None,
                };
                Some(Rule {
                    resource,
                    path,
                    holds,
                })
            })
    }
}

impl Holds {
    pub(super) fn action(self) -> Action {
        match self {
            Self::Namespace => Action::Name(NameType::Namespace),
            Self::User => Action::Name(NameType::User),
            Self::Group => Action::Name(NameType::Group),
            Self::ApiGroup => Action::Name(NameType::ApiGroup),
            Self::ApiVersion => Action::Name(NameType::ApiVersion),
            Self::Text => Action::Name(NameType::Text),
            Self::NamespaceSelector => Action::Whole(Record::NamespaceSelector),
            Self::ObjectReference => Action::Whole(Record::ObjectReference),
            Self::Subject => Action::Whole(Record::Subject),
        }
    }
}
