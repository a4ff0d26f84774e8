//! Adds one resource to the matcher: its object, and each layout that a response can have.

use super::matcher::{Action, Matcher, Member, Node, NodeId};
use super::{Layout, table};
use crate::Error;
use crate::mapper::{NameType, Record};

/// One entry into the matcher for each [`Layout`], in the order of its variants.
pub(super) type Roots = [NodeId; 6];

/// What becomes of the names of namespaced objects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ObjectNames {
    Kept,
    Renamed,
}

/// `fields` are the resource's own rules, besides those for every object's metadata.
pub(super) fn compile_resource(
    matcher: &mut Matcher,
    resource: &str,
    fields: &[(String, Action)],
    names: ObjectNames,
) -> Result<Roots, Error> {
    // A Namespace is in no namespace, and its own rules map its name.
    let is_namespace = resource == "namespaces";
    let is_renamed = names == ObjectNames::Renamed && !is_namespace;
    let object = compile_object(matcher, fields, is_renamed)?;

    if resource == table::ROLES {
        matcher.take_whole(object, "rules", Record::WrittenRules);
    }
    let rows = json_member("rows", table_rows(matcher, resource, object)?);
    let items = Member {
        key: "items",
        number: Some(2),
        node: matcher.add_array(object),
    };

    let object_or_table = matcher.add_wrapper(matcher[object].clone(), &[rows]);
    let list = matcher.add_wrapper(Node::default(), &[items, rows]);
    let watch = holding_object(matcher, object);
    let table_watch = holding_object(matcher, object_or_table);
    let status = compile_status(matcher, is_namespace || is_renamed)?;
    Ok([object, object_or_table, list, watch, table_watch, status])
}

/// Adds the resources of the groups that the name map renames, with these further rules.
pub(super) fn compile_regrouped(
    matcher: &mut Matcher,
    more: &[(&str, Action)],
    names: ObjectNames,
) -> Result<Roots, Error> {
    let fields = table::REGROUPED.iter().chain(more);
    let fields = Vec::from_iter(fields.map(|(path, action)| ((*path).to_owned(), *action)));
    let roots = compile_resource(matcher, "", &fields, names)?;
    let list = roots[Layout::List as usize];
    matcher.add_rule(list, "apiVersion", Action::Name(NameType::ApiVersion))?;
    Ok(roots)
}

fn compile_object(
    matcher: &mut Matcher,
    fields: &[(String, Action)],
    is_renamed: bool,
) -> Result<NodeId, Error> {
    let object = matcher.add_node(Node::default());
    for (path, action) in table::EVERY_OBJECT {
        // A renamed object's namespace is mapped with its name, and must not be mapped twice.
        if !(is_renamed && *path == table::OWN_NAMESPACE) {
            matcher.add_rule(object, path, *action)?;
        }
    }

    for (path, action) in fields {
        matcher.add_rule(object, path, *action)?;
    }
    if is_renamed {
        matcher.rename_object(object);
    }
    Ok(object)
}

fn table_rows(matcher: &mut Matcher, resource: &str, object: NodeId) -> Result<NodeId, Error> {
    let row = holding_object(matcher, object);
    if table::NAMES_IN_CELLS.contains(&resource) {
        matcher.add_rule(row, "cells[]", Action::Name(NameType::Text))?;
    } else if resource == table::ROLE_BINDINGS {
        matcher.add_rule(row, "cells", Action::Whole(Record::BindingCells))?;
    }
    Ok(matcher.add_array(row))
}

fn compile_status(matcher: &mut Matcher, has_mapped_name: bool) -> Result<NodeId, Error> {
    let status = matcher.add_wrapper(Node::default(), &[]);
    let details = if has_mapped_name {
        table::RENAMED_STATUS
    } else {
        &[]
    };
    for (path, action) in table::STATUS.iter().chain(details) {
        matcher.add_rule(status, path, *action)?;
    }
    Ok(status)
}

/// A watch event or a Table's row, both of which hold their object under the key `object`.
fn holding_object(matcher: &mut Matcher, object: NodeId) -> NodeId {
    matcher.add_wrapper(Node::default(), &[json_member("object", object)])
}

fn json_member(key: &'static str, node: NodeId) -> Member {
    Member {
        key,
        number: None,
        node,
    }
}
