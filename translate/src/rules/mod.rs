//! The rules table, and its compiled form.

mod compile;
mod layout;
mod matcher;
mod path;
mod rule;
mod table;

use std::collections::{BTreeMap, HashMap};

pub use layout::Layout;
pub(crate) use matcher::{Action, Matcher, Node, NodeId, Place};
pub use rule::{Holds, Rule};
#[cfg(test)]
pub(crate) use {path::Step, path::parse as parse_path, table::EVERY_OBJECT, table::built_in_rows};

use self::compile::{ObjectNames, Roots, compile_regrouped, compile_resource};
use crate::{Error, Resource, Verb};

/// A compiled set of rules. Build it once and share it.
#[derive(Debug)]
pub struct Rules {
    pub(crate) matcher: Matcher,
    by_plural: HashMap<String, Vec<ResourceRules>>,
    /// For a resource with no rules of its own, of which only the metadata is mapped.
    any_other: Roots,
    /// For a resource of a group that the name map renames, and for the answer to a deletion of one.
    regrouped: Roots,
    regrouped_deleted: Roots,
    /// The body of a delete, which is not of the URL's kind and holds no names.
    pub(crate) delete_options: NodeId,
}

/// The rules for one of the resources that share a plural.
#[derive(Debug)]
struct ResourceRules {
    group: String,
    subresource: String,
    roots: Roots,
}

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
            table::built_in_rows().into_iter().chain(custom),
            ObjectNames::Kept,
        )
    }

    /// [`Rules::kubernetes`], for a map that renames objects too.
    ///
    /// An object's own namespace and name are mapped together, through
    /// [`NameMap::object_to_host`](crate::NameMap::object_to_host) and
    /// [`object_to_virtual`](crate::NameMap::object_to_virtual), wherever its metadata gives both.
    /// A name by which something else refers to the object is not mapped: in an owner reference, a
    /// pod's volume, a field selector or a Table's cell, say.
    pub fn renamed_objects() -> Self {
        Self::compile(table::built_in_rows(), ObjectNames::Renamed)
            .expect("a test compiles the built-in table")
    }

    /// The URL picks the rules, never the body's `kind`, which may be absent or untrue.
    pub(crate) fn root(&self, resource: Option<&Resource>, layout: Layout) -> NodeId {
        let kind = resource.and_then(|resource| {
            let subresource = resource
                .subresource
                .as_deref()
                .filter(|name| !table::SAME_KIND_SUBRESOURCES.contains(name));
            let mut candidates = self.by_plural.get(&resource.plural)?.iter();
            // Compared byte by byte: the group and the subresource are mostly empty, and glibc's
            // `memcmp` takes 100 ns for an empty string with AVX-512.
            candidates.find(|kind| {
                kind.group.bytes().eq(resource.group.bytes())
                    && kind
                        .subresource
                        .bytes()
                        .eq(subresource.unwrap_or_default().bytes())
            })
        });
        kind.map_or(&self.any_other, |kind| &kind.roots)[layout as usize]
    }

    /// The rules for a resource of a group that the name map renames. Those for a resource of the
    /// same name on the host do not apply to it.
    pub(crate) fn regrouped_root(&self, verb: Verb, layout: Layout) -> NodeId {
        match verb {
            Verb::Delete => self.regrouped_deleted[layout as usize],
            _ => self.regrouped[layout as usize],
        }
    }

    fn compile(
        rows: impl IntoIterator<Item = (String, String, Action)>,
        names: ObjectNames,
    ) -> Result<Self, Error> {
        let mut by_resource = BTreeMap::<String, Vec<(String, Action)>>::new();
        for (resource, path, action) in rows {
            by_resource
                .entry(resource)
                .or_default()
                .push((path, action));
        }

        let mut matcher = Matcher::default();
        let any_other = compile_resource(&mut matcher, "", &[], names)?;
        let regrouped = compile_regrouped(&mut matcher, &[], names)?;
        let regrouped_deleted = compile_regrouped(&mut matcher, table::REGROUPED_DELETED, names)?;
        let mut by_plural = HashMap::<String, Vec<ResourceRules>>::new();
        for (resource, fields) in &by_resource {
            let (qualified, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let (plural, group) = qualified.split_once('.').unwrap_or((qualified, ""));
            let rules = ResourceRules {
                group: group.to_owned(),
                subresource: subresource.to_owned(),
                roots: compile_resource(&mut matcher, resource, fields, names)?,
            };
            by_plural.entry(plural.to_owned()).or_default().push(rules);
        }

        let delete_options = matcher.add_node(Node::default());
        Ok(Self {
            matcher,
            by_plural,
            any_other,
            regrouped,
            regrouped_deleted,
            delete_options,
        })
    }
}
