//! Cuts a role down to what the tenant's admins hold.

use std::collections::BTreeSet;

use k8s_openapi::api::rbac::v1::PolicyRule;

/// Rules that allow what both `wanted` and `ceiling` do. The ceiling spells out its groups and
/// resources, so there are at most as many results as it has resources in its rules, for each set
/// of names.
pub(crate) fn clip<'a>(
    wanted: impl Iterator<Item = &'a PolicyRule>,
    ceiling: &[PolicyRule],
) -> Vec<PolicyRule> {
    let common =
        wanted.flat_map(|rule| ceiling.iter().filter_map(move |limit| common(rule, limit)));
    let rule = |[groups, resources, verbs, names]: [Vec<String>; 4]| PolicyRule {
        api_groups: Some(groups),
        resources: Some(resources),
        verbs,
        resource_names: Some(names).filter(|names| !names.is_empty()),
        non_resource_urls: None,
    };
    common
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(rule)
        .collect()
}

fn common(rule: &PolicyRule, limit: &PolicyRule) -> Option<[Vec<String>; 4]> {
    let list = |items: &'_ Option<Vec<String>>| items.clone().unwrap_or_default();
    let keep = |mut items: Vec<String>, is_wanted: &dyn Fn(&str) -> bool| {
        items.retain(|item| is_wanted(item));
        Some(items).filter(|items| !items.is_empty())
    };
    let names = |listed: &[String], item: &str| listed.iter().any(|one| one == "*" || one == item);

    let groups = keep(list(&limit.api_groups), &|group| {
        names(rule.api_groups.as_deref().unwrap_or_default(), group)
    })?;
    let resources = keep(list(&limit.resources), &|resource| {
        let listed = rule.resources.as_deref().unwrap_or_default();
        let subresource = resource.split_once('/').map(|(_, subresource)| subresource);
        names(listed, resource)
            || listed
                .iter()
                .any(|one| subresource.is_some() && one.strip_prefix("*/") == subresource)
    })?;
    let verbs = match limit.verbs.iter().any(|verb| verb == "*") {
        true => keep(rule.verbs.clone(), &|_| true)?,
        false => keep(limit.verbs.clone(), &|verb| names(&rule.verbs, verb))?,
    };
    // No names means all names.
    let objects = match (list(&rule.resource_names), list(&limit.resource_names)) {
        (all, some) | (some, all) if all.is_empty() => some,
        (own, allowed) => keep(allowed, &|name| own.iter().any(|one| one == name))?,
    };
    Some([groups, resources, verbs, objects])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn rule(group: &str, resources: &[&str], verbs: &[&str], names: &[&str]) -> PolicyRule {
        let names = if names.is_empty() {
            Value::Null
        } else {
            json!(names)
        };
        let rule = json!({"apiGroups": [group], "resources": resources, "verbs": verbs, "resourceNames": names});
        serde_json::from_value(rule).unwrap()
    }

    #[test]
    fn nothing_passes_the_ceiling_and_nothing_is_added() {
        let ceiling = [
            rule("", &["pods", "pods/log"], &["*"], &[]),
            rule("", &["pods/status"], &["get"], &[]),
            rule("rbac", &["clusterroles"], &["bind"], &["view"]),
        ];
        let clipped = |wanted: PolicyRule| clip([&wanted, &wanted].into_iter(), &ceiling);
        assert_eq!(clipped(rule("*", &["*"], &["*"], &[])), ceiling);
        assert_eq!(
            clipped(rule("", &["*/log", "nodes"], &["get"], &["a"])),
            [rule("", &["pods/log"], &["get"], &["a"])]
        );
        assert_eq!(
            clipped(rule("", &["pods/status", "pods/*"], &["patch"], &[])),
            []
        );
        assert_eq!(
            clipped(rule("rbac", &["*"], &["*"], &["cluster-admin"])),
            []
        );
    }
}
