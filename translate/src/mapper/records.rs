//! Small structures in which one member decides what another means.

use super::{Context, Direction, Mapper, Sort};
use crate::Error;
use crate::rules::NAME_LABEL;
use crate::tree::Tree;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Record {
    Subject,
    RoleRef,
    NamespaceSelector,
    ObjectReference,
    /// The object that an Event is about.
    EventSubject,
    /// The cells of a RoleBinding's row in a Table.
    BindingCells,
    OwnerReference,
    PolicyRule,
    ResourceAttributes,
    /// An object's metadata, under a map that renames objects.
    Identity,
}

/// A member of a record, as protobuf encodes it.
pub(crate) struct Field(
    pub(crate) &'static str,
    pub(crate) u32,
    pub(crate) FieldType,
);

pub(crate) enum FieldType {
    Text,
    Texts,
    TextMap,
    Records(&'static [Field]),
}

/// What a path into a record leads to.
#[derive(Debug, PartialEq)]
pub(crate) enum Part {
    Name(Sort),
    Unmapped,
    /// It cannot be mapped, or changed, without the rest of the record.
    Dependent,
}

impl Record {
    /// The members that [`Mapper::record`] reads or writes.
    pub(crate) fn fields(self) -> &'static [Field] {
        use FieldType::{Records, Text, TextMap, Texts};
        match self {
            Self::Subject => &[
                Field("kind", 1, Text),
                Field("name", 3, Text),
                Field("namespace", 4, Text),
            ],
            Self::RoleRef => &[Field("kind", 2, Text), Field("name", 3, Text)],
            Self::NamespaceSelector => &[
                Field("matchLabels", 1, TextMap),
                Field(
                    "matchExpressions",
                    2,
                    Records(&[
                        Field("key", 1, Text),
                        Field("operator", 2, Text),
                        Field("values", 3, Texts),
                    ]),
                ),
            ],
            Self::ObjectReference => &[
                Field("kind", 1, Text),
                Field("namespace", 2, Text),
                Field("name", 3, Text),
                Field("apiVersion", 5, Text),
            ],
            Self::EventSubject => &[
                Field("kind", 1, Text),
                Field("namespace", 2, Text),
                Field("name", 3, Text),
                Field("apiVersion", 5, Text),
                Field("fieldPath", 7, Text),
            ],
            Self::BindingCells => &[],
            Self::OwnerReference => &[
                Field("kind", 1, Text),
                Field("name", 3, Text),
                Field("apiVersion", 5, Text),
            ],
            Self::PolicyRule => &[
                Field("resources", 3, Texts),
                Field("resourceNames", 4, Texts),
            ],
            Self::ResourceAttributes => &[
                Field("namespace", 1, Text),
                Field("resource", 5, Text),
                Field("name", 7, Text),
            ],
            Self::Identity => &[Field("name", 1, Text), Field("namespace", 3, Text)],
        }
    }

    /// Whether `kind` decides what `name` is, so that a patch must give both or neither.
    pub(crate) fn is_reference(self) -> bool {
        matches!(
            self,
            Self::Subject | Self::ObjectReference | Self::EventSubject
        )
    }

    /// Whether the record is certain to come out unchanged. Nearly every pod has an owner, and
    /// nearly no owner is a Namespace, so this keeps the parser off the hot path.
    pub(crate) fn is_plainly_unmapped(self, encoded: &[u8]) -> bool {
        self == Self::OwnerReference
            && memchr::memchr2_iter(b'N', b'\\', encoded)
                .all(|at| encoded[at] == b'N' && !encoded[at..].starts_with(b"Namespace"))
    }

    pub(crate) fn part(self, path: &[impl AsRef<str>]) -> Part {
        let member = |index: usize| path.get(index).map(AsRef::as_ref);
        match (self, member(0), member(1)) {
            (Self::NamespaceSelector, Some("matchLabels"), Some(NAME_LABEL)) => {
                Part::Name(Sort::Namespace)
            }
            (Self::NamespaceSelector, Some("matchLabels"), Some(_)) => Part::Unmapped,
            (
                Self::Subject
                | Self::ObjectReference
                | Self::EventSubject
                | Self::ResourceAttributes,
                Some("namespace"),
                None,
            ) => Part::Name(Sort::Namespace),
            (_, Some(key), _) if self.fields().iter().all(|field| field.0 != key) => Part::Unmapped,
            _ => Part::Dependent,
        }
    }
}

impl Mapper<'_> {
    pub(crate) fn record(&self, record: Record, tree: &mut Tree) -> Result<(), Error> {
        let is_partial = || tree.get("kind").is_some() != tree.get("name").is_some();
        if self.context == Context::MergePatch && record.is_reference() && is_partial() {
            return Err(Error::PartialReference);
        }
        let name = match record {
            Record::EventSubject => return self.event_subject(tree),
            Record::BindingCells => return self.binding_cells(tree),
            Record::NamespaceSelector => return self.selector(tree),
            Record::Identity => return self.identity(tree),
            Record::RoleRef => {
                self.role_ref(tree);
                return Ok(());
            }
            Record::PolicyRule => {
                if tree.elements_mut("resources") == ["namespaces".into()] {
                    self.each_namespace(tree.elements_mut("resourceNames"))?;
                }
                return Ok(());
            }
            Record::Subject => match tree.text("kind") {
                "User" => Some(Sort::User),
                "Group" => Some(Sort::Group),
                _ => None,
            },
            Record::ObjectReference | Record::OwnerReference => {
                let is_namespace = tree.text("kind") == "Namespace"
                    && matches!(tree.text("apiVersion"), "" | "v1");
                is_namespace.then_some(Sort::Namespace)
            }
            Record::ResourceAttributes => {
                (tree.text("resource") == "namespaces").then_some(Sort::Namespace)
            }
        };
        if let Some(sort) = name {
            self.in_place(sort, tree.get_mut("name"))?;
        }
        if record != Record::OwnerReference {
            self.in_place(Sort::Namespace, tree.get_mut("namespace"))?;
        }
        Ok(())
    }

    fn role_ref(&self, reference: &mut Tree) {
        let is_cluster_role = reference.text("kind") == "ClusterRole";
        if let Some(Tree::String(name)) = reference.get_mut("name").filter(|_| is_cluster_role) {
            *name = match self.direction {
                Direction::ToHost => self.names.cluster_role_to_host(name),
                Direction::ToVirtual => self.names.cluster_role_to_virtual(name).to_owned(),
            };
        }
    }

    fn selector(&self, selector: &mut Tree) -> Result<(), Error> {
        if self.context == Context::MergePatch && selector.get("matchExpressions").is_none() {
            // Ours would replace the expressions that are stored, which we cannot see.
            return Err(Error::Patch(
                "give a namespace selector's matchExpressions too, if only as []".into(),
            ));
        }
        self.in_place(
            Sort::Namespace,
            selector
                .get_mut("matchLabels")
                .and_then(|all| all.get_mut(NAME_LABEL)),
        )?;
        for expression in selector.elements_mut("matchExpressions") {
            if expression.text("key") == NAME_LABEL {
                self.each_namespace(expression.elements_mut("values"))?;
            }
        }
        self.confine(selector);
        Ok(())
    }

    /// Always appends one expression, and takes one off again, so that a selector reads back as it
    /// was written even if it had the same expression already.
    fn confine(&self, selector: &mut Tree) {
        let Some((key, value)) = self.names.confining_label() else {
            return;
        };
        let mut ours = Tree::Object(vec![
            ("key".into(), key.into()),
            ("operator".into(), "In".into()),
        ]);
        ours.push("values", value.into());
        if self.direction == Direction::ToHost {
            return selector.push("matchExpressions", ours);
        }
        if let Some(Tree::Array(expressions)) = selector.get_mut("matchExpressions")
            && expressions
                .pop_if(|last| {
                    ["key", "operator", "values"]
                        .iter()
                        .all(|key| last.get(key) == ours.get(key))
                })
                .is_some()
            && expressions.is_empty()
        {
            selector.remove("matchExpressions");
        }
    }

    fn identity(&self, metadata: &mut Tree) -> Result<(), Error> {
        let namespace = metadata.text("namespace");
        let name = metadata.text("name");
        if namespace.is_empty() {
            return Ok(());
        }
        let (namespace, name) = match self.direction {
            Direction::ToHost => self
                .names
                .object_to_host(namespace, name)
                .ok_or_else(|| Error::Outside(name.to_owned()))?,
            Direction::ToVirtual => self
                .names
                .object_to_virtual(namespace, name)
                .ok_or(Error::ForeignObject)?,
        };
        metadata.set("namespace", Tree::String(namespace));
        metadata.set("name", Tree::String(name));
        Ok(())
    }

    fn each_namespace(&self, names: &mut [Tree]) -> Result<(), Error> {
        names
            .iter_mut()
            .try_for_each(|name| self.in_place(Sort::Namespace, Some(name)))
    }

    fn in_place(&self, sort: Sort, value: Option<&mut Tree>) -> Result<(), Error> {
        if let Some(Tree::String(text)) = value {
            *text = self.string(sort, text)?.into_owned();
        }
        Ok(())
    }
}
