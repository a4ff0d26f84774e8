//! Small structures in which one member decides what another means.

use self::FieldType::{Records, Text, TextMap, Texts};
use super::NameType;
use crate::names::NAME_LABEL;

/// A structure that is mapped whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Record {
    Subject,
    RoleRef,
    NamespaceSelector,
    ObjectReference,
    /// An Event's reference to an object. The API server reads its `apiVersion`, unlike that of a
    /// reference in a custom resource.
    RelatedObject,
    /// The object that an Event is about.
    EventSubject,
    /// The cells of a RoleBinding's row in a Table.
    BindingCells,
    OwnerReference,
    PolicyRule,
    ResourceAttributes,
    /// The namespace and name in an object's metadata, under a map that renames objects.
    NamespacedName,
    /// The amounts of a quota, whose keys can name API groups.
    ResourceList,
    /// All the rules of a Role: see [`crate::WrittenRules`].
    WrittenRules,
}

/// A member of a record, as protobuf encodes it.
pub(crate) struct Field {
    pub(crate) key: &'static str,
    pub(crate) number: u32,
    pub(crate) field_type: FieldType,
}

const fn field(key: &'static str, number: u32, field_type: FieldType) -> Field {
    Field {
        key,
        number,
        field_type,
    }
}

pub(crate) enum FieldType {
    Text,
    Texts,
    TextMap,
    Records(&'static [Field]),
}

// The field numbers are those of Kubernetes' `generated.proto` files.
const SUBJECT: &[Field] = &[
    field("kind", 1, Text),
    field("name", 3, Text),
    field("namespace", 4, Text),
];
const ROLE_REF: &[Field] = &[field("kind", 2, Text), field("name", 3, Text)];
const LABEL_SELECTOR: &[Field] = &[
    field("matchLabels", 1, TextMap),
    field("matchExpressions", 2, Records(REQUIREMENT)),
];
const REQUIREMENT: &[Field] = &[
    field("key", 1, Text),
    field("operator", 2, Text),
    field("values", 3, Texts),
];
const OBJECT_REFERENCE: &[Field] = &[
    field("kind", 1, Text),
    field("namespace", 2, Text),
    field("name", 3, Text),
    field("apiVersion", 5, Text),
];
const EVENT_SUBJECT: &[Field] = &[
    field("kind", 1, Text),
    field("namespace", 2, Text),
    field("name", 3, Text),
    field("apiVersion", 5, Text),
    field("fieldPath", 7, Text),
];
const OWNER_REFERENCE: &[Field] = &[
    field("kind", 1, Text),
    field("name", 3, Text),
    field("apiVersion", 5, Text),
];
const POLICY_RULE: &[Field] = &[
    field("verbs", 1, Texts),
    field("apiGroups", 2, Texts),
    field("resources", 3, Texts),
    field("resourceNames", 4, Texts),
    field("nonResourceURLs", 5, Texts),
];
const RESOURCE_ATTRIBUTES: &[Field] = &[
    field("namespace", 1, Text),
    field("group", 3, Text),
    field("resource", 5, Text),
    field("name", 7, Text),
];
const NAMESPACED_NAME: &[Field] = &[field("name", 1, Text), field("namespace", 3, Text)];

/// What a path into a record leads to.
#[derive(Debug, PartialEq)]
pub(crate) enum Part {
    Name(NameType),
    /// The key of a quota's amount.
    QuotaKey,
    Unmapped,
    /// It cannot be mapped, or changed, without the rest of the record.
    Dependent,
}

impl Record {
    /// The members that mapping the record reads or writes.
    pub(crate) fn fields(self) -> &'static [Field] {
        match self {
            Self::Subject => SUBJECT,
            Self::RoleRef => ROLE_REF,
            Self::NamespaceSelector => LABEL_SELECTOR,
            Self::ObjectReference | Self::RelatedObject => OBJECT_REFERENCE,
            Self::EventSubject => EVENT_SUBJECT,
            // Tables are never sent as protobuf.
            Self::BindingCells => &[],
            Self::OwnerReference => OWNER_REFERENCE,
            // A map, of which the patcher takes one entry at a time.
            Self::ResourceList => &[],
            Self::PolicyRule | Self::WrittenRules => POLICY_RULE,
            Self::ResourceAttributes => RESOURCE_ATTRIBUTES,
            Self::NamespacedName => NAMESPACED_NAME,
        }
    }

    /// Whether `kind` decides what `name` is, so that a patch must give both or neither.
    pub(crate) fn is_reference(self) -> bool {
        matches!(
            self,
            Self::Subject | Self::ObjectReference | Self::RelatedObject | Self::EventSubject
        )
    }

    /// Whether the record is certain to come out unchanged. Nearly every pod has an owner, and
    /// nearly no owner is a Namespace or has a dot in its group, so this keeps the parser off the
    /// hot path.
    pub(crate) fn is_plainly_unmapped(self, encoded: &[u8]) -> bool {
        self == Self::OwnerReference
            && memchr::memchr3_iter(b'N', b'\\', b'.', encoded)
                .all(|at| encoded[at] == b'N' && !encoded[at..].starts_with(b"Namespace"))
    }

    /// What lies at `path` within the record, for a JSON Patch or a field selector.
    pub(crate) fn part(self, path: &[impl AsRef<str>]) -> Part {
        let member = |index: usize| path.get(index).map(AsRef::as_ref);
        match (self, member(0), member(1)) {
            (Self::NamespaceSelector, Some("matchLabels"), Some(NAME_LABEL)) => {
                Part::Name(NameType::Namespace)
            }
            (Self::NamespaceSelector, Some("matchLabels"), Some(_)) => Part::Unmapped,
            (
                Self::Subject
                | Self::ObjectReference
                | Self::RelatedObject
                | Self::EventSubject
                | Self::ResourceAttributes
                | Self::NamespacedName,
                Some("namespace"),
                None,
            ) => Part::Name(NameType::Namespace),
            (Self::RelatedObject | Self::EventSubject, Some("apiVersion"), None) => {
                Part::Name(NameType::ApiVersion)
            }
            (Self::PolicyRule, Some("apiGroups"), _) => Part::Name(NameType::ApiGroup),
            (Self::PolicyRule, Some("verbs" | "nonResourceURLs"), _) => Part::Unmapped,
            (Self::ResourceList, Some(_), None) => Part::QuotaKey,
            (_, Some(key), _) if self.fields().iter().all(|field| field.key != key) => {
                Part::Unmapped
            }
            _ => Part::Dependent,
        }
    }
}
