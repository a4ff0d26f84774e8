//! The rules table, and its compiled form.

mod matcher;
mod path;

mod table;

use std::collections::{BTreeMap, HashMap};

pub(crate) use matcher::{Action, Matcher, Node, NodeId, Place};

#[cfg(test)]
pub(crate) use {path::Step, path::parse as parse_path, table::EVERY_OBJECT};

use crate::mapper::{Record, Sort};
use crate::{ApiRequest, Error, Resource, Verb};

/// The label that the API server keeps equal to a Namespace's name.
pub(crate) const NAME_LABEL: &str = "kubernetes.io/metadata.name";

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
                    Action::Name(Sort::Namespace | Sort::OwnNamespace) => Holds::Namespace,
                    Action::Name(Sort::User) => Holds::User,
                    Action::Name(Sort::Group) => Holds::Group,
                    Action::Name(Sort::Text) => Holds::Text,
                    Action::Whole(Record::NamespaceSelector) => Holds::NamespaceSelector,
                    Action::Whole(Record::Subject) => Holds::Subject,
                    Action::Whole(
                        Record::ObjectReference | Record::EventSubject | Record::ResourceAttributes,
                    ) => Holds::ObjectReference,
                    Action::Whole(_) | Action::LastApplied => return None,
                };
                Some(Rule {
                    resource,
                    path,
                    holds,
                })
            })
    }
}

/// How the objects are arranged in a response.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// One object.
    Object,
    /// One object, or a Table of it: the server picks.
    ObjectOrTable,
    /// A list of objects, or a Table of them.
    List,
    /// A stream of events that each hold an object.
    Watch,
    /// A stream of events that each hold an object or a Table of it.
    TableWatch,
    /// A `Status`.
    Status,
}

impl Layout {
    /// The layout of a successful response.
    pub fn of(request: &ApiRequest, accepts_table: bool) -> Self {
        match (request.verb, accepts_table) {
            (Verb::List | Verb::DeleteCollection, _) => Self::List,
            (Verb::Watch, false) => Self::Watch,
            (Verb::Watch, true) => Self::TableWatch,
            (_, false) => Self::Object,
            (_, true) => Self::ObjectOrTable,
        }
    }
}

/// A compiled set of rules. Build it once and share it.
#[derive(Debug)]
pub struct Rules {
    pub(crate) matcher: Matcher,
    by_plural: HashMap<String, Vec<Kind>>,
    any_other: Roots,
    /// The body of a delete, which is not of the URL's kind and holds no names.
    pub(crate) delete_options: NodeId,
}

#[derive(Debug)]
struct Kind {
    group: String,
    subresource: String,
    roots: Roots,
}

/// One entry into the matcher for each [`Layout`], in its order.
type Roots = [NodeId; 6];

impl Rules {
    /// The rules for every namespace, user and group name in Kubernetes' own kinds. Any other kind
    /// has its metadata mapped.
    pub fn kubernetes() -> Self {
        Self::with_custom([]).expect("a test compiles the built-in table")
    }

    /// [`Rules::kubernetes`], and rules for custom resources.
    pub fn with_custom(custom: impl IntoIterator<Item = Rule>) -> Result<Self, Error> {
        let custom = custom
            .into_iter()
            .map(|rule| (rule.resource, rule.path, rule.holds.action()));
        Self::compile(
            table::EVERY_OBJECT,
            built_in_rows().into_iter().chain(custom),
        )
    }

    /// Rules that map each object's own namespace and name together, through
    /// [`NameMap::object_to_virtual`](crate::NameMap::object_to_virtual), and nothing else.
    pub fn renamed_objects() -> Self {
        Self::compile(&[("metadata=1", Action::Whole(Record::Identity))], [])
            .expect("a test compiles this rule")
    }

    /// The URL picks the rules, never the body's `kind`, which may be absent or untrue.
    pub(crate) fn root(&self, resource: Option<&Resource>, layout: Layout) -> NodeId {
        let kind = resource.and_then(|resource| {
            let subresource = resource
                .subresource
                .as_deref()
                .filter(|name| !table::SAME_KIND_SUBRESOURCES.contains(name));
            let mut kinds = self.by_plural.get(&resource.plural)?.iter();
            // Byte by byte: these are mostly empty, and glibc's `memcmp` takes 100 ns for that with
            // AVX-512.
            kinds.find(|kind| {
                kind.group.bytes().eq(resource.group.bytes())
                    && kind
                        .subresource
                        .bytes()
                        .eq(subresource.unwrap_or_default().bytes())
            })
        });
        kind.map_or(&self.any_other, |kind| &kind.roots)[layout as usize]
    }

    fn compile(
        common: &[(&str, Action)],
        rows: impl IntoIterator<Item = (String, String, Action)>,
    ) -> Result<Self, Error> {
        let mut by_resource = BTreeMap::<String, Vec<(String, Action)>>::new();
        for (resource, path, action) in rows {
            by_resource
                .entry(resource)
                .or_default()
                .push((path, action));
        }
        let mut matcher = Matcher::default();
        let any_other = compile_kind(&mut matcher, "", common.iter().copied())?;
        let mut by_plural = HashMap::<String, Vec<Kind>>::new();
        for (resource, own) in &by_resource {
            let fields = common
                .iter()
                .copied()
                .chain(own.iter().map(|(path, action)| (path.as_str(), *action)));
            let roots = compile_kind(&mut matcher, resource, fields)?;
            let (qualified, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let (plural, group) = qualified.split_once('.').unwrap_or((qualified, ""));
            let kind = Kind {
                group: group.to_owned(),
                subresource: subresource.to_owned(),
                roots,
            };
            by_plural.entry(plural.to_owned()).or_default().push(kind);
        }
        let delete_options = matcher.add_node(Node::default());
        Ok(Self {
            matcher,
            by_plural,
            any_other,
            delete_options,
        })
    }
}

impl Holds {
    fn action(self) -> Action {
        match self {
            Self::Namespace => Action::Name(Sort::Namespace),
            Self::User => Action::Name(Sort::User),
            Self::Group => Action::Name(Sort::Group),
            Self::Text => Action::Name(Sort::Text),
            Self::NamespaceSelector => Action::Whole(Record::NamespaceSelector),
            Self::ObjectReference => Action::Whole(Record::ObjectReference),
            Self::Subject => Action::Whole(Record::Subject),
        }
    }
}

fn compile_kind<'a>(
    matcher: &mut Matcher,
    resource: &str,
    fields: impl Iterator<Item = (&'a str, Action)>,
) -> Result<Roots, Error> {
    let object = matcher.add_node(Node::default());
    let mut is_renamed = resource == "namespaces";
    for (path, action) in fields {
        is_renamed |= action == Action::Whole(Record::Identity);
        matcher.add_rule(object, path, action)?;
    }

    let row = matcher.add_wrapper(Node::default(), &[("object", 0, object)]);
    if table::NAMES_IN_CELLS.contains(&resource) {
        matcher.add_rule(row, "cells[]", Action::Name(Sort::Text))?;
    } else if resource == table::ROLE_BINDINGS {
        matcher.add_rule(row, "cells", Action::Whole(Record::BindingCells))?;
    }
    let rows = ("rows", 0, matcher.add_array(row));
    let items = ("items", 2, matcher.add_array(object));
    let object_or_table = matcher.add_wrapper(matcher[object].clone(), &[rows]);
    let list = matcher.add_wrapper(Node::default(), &[items, rows]);
    let watch = matcher.add_wrapper(Node::default(), &[("object", 0, object)]);
    let table_watch = matcher.add_wrapper(Node::default(), &[("object", 0, object_or_table)]);

    let status = matcher.add_wrapper(Node::default(), &[]);
    let own_status = if is_renamed {
        table::RENAMED_STATUS
    } else {
        &[]
    };
    for (path, action) in table::STATUS.iter().chain(own_status) {
        matcher.add_rule(status, path, *action)?;
    }
    Ok([object, object_or_table, list, watch, table_watch, status])
}

/// The table, flattened to a resource, a whole path and an action.
pub(crate) fn built_in_rows() -> Vec<(String, String, Action)> {
    let pod_specs = table::POD_SPEC_LOCATIONS
        .iter()
        .flat_map(|(resource, spec)| {
            table::POD_SPEC
                .iter()
                .map(move |(within, fields)| (*resource, format!("{spec}.{within}."), *fields))
        });
    let others = table::ROWS.iter().map(|(resource, base, fields)| {
        (
            *resource,
            if base.is_empty() {
                String::new()
            } else {
                format!("{base}.")
            },
            *fields,
        )
    });
    let mut rows = Vec::new();
    for (resource, base, fields) in pod_specs.chain(others) {
        rows.extend(
            fields
                .iter()
                .map(|(path, action)| (resource.to_owned(), format!("{base}{path}"), *action)),
        );
    }
    rows
}
