//! Tells the writer of a role what it will not grant.

use std::collections::BTreeSet;

use k8s_openapi::api::rbac::v1::PolicyRule;

use super::Schema;
use crate::model::rbac::Action;

/// A rule says as much as the product of its three lists, so only their starts are looked at.
const MOST_CHECKED: usize = 16;
const MOST_NAMED: usize = 6;

/// The warning for rules that name rights which the tenant lacks, if they do. A group
/// without CRDs does not count, since the rule will hold when they come.
pub(crate) fn what_is_cut(written: &[PolicyRule], schema: &Schema) -> Option<String> {
    let ceiling = schema.ceiling().ok()?;
    let mut cut = BTreeSet::new();
    for rule in written {
        let groups = rule.api_groups.iter().flatten();
        for group in groups
            .filter(|group| !schema.is_own_group(group))
            .take(MOST_CHECKED)
        {
            for resource in rule.resources.iter().flatten().take(MOST_CHECKED) {
                let (plural, subresource) = resource.split_once('/').unzip();
                let action = |verb| Action {
                    subresource,
                    ..Action::new(verb, group, plural.unwrap_or(resource))
                };
                if !rule.verbs.iter().take(MOST_CHECKED).all(|verb| {
                    action(verb).is_allowed_by_any(ceiling)
                        || is_served_by_gateway(schema, action(verb))
                }) {
                    cut.insert(
                        format!("{resource}.{group}")
                            .trim_end_matches('.')
                            .to_owned(),
                    );
                }
            }
        }
    }
    let named = Vec::from_iter(cut.into_iter().take(MOST_NAMED)).join(", ");
    (!named.is_empty()).then(|| {
        format!("the role grants only what the tenant has, which is less than it says for: {named}")
    })
}

fn is_served_by_gateway(schema: &Schema, action: Action<'_>) -> bool {
    // `*` is within the rights of a kind that can be deleted, as every writable one can.
    let action = if action.verb == "*" {
        action.with_verb("delete")
    } else {
        action
    };
    schema.offers(action) == Ok(true)
}
