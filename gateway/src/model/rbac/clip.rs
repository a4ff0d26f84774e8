//! Cuts a role down to what the tenant's admins hold.

use std::collections::BTreeSet;

use k8s_openapi::api::rbac::v1::PolicyRule;

use super::action::includes;

/// Rules that allow what both `wanted` and `ceiling` do. The ceiling spells out its groups.
pub(crate) fn clip<'a>(
    wanted: impl Iterator<Item = &'a PolicyRule>,
    ceiling: &[PolicyRule],
) -> Vec<PolicyRule> {
    let overlaps: BTreeSet<_> = wanted
        .flat_map(|rule| {
            ceiling
                .iter()
                .filter_map(move |limit| Overlap::of(rule, limit))
        })
        .collect();
    overlaps.into_iter().map(Overlap::into_rule).collect()
}

/// What two rules both allow. Unlike a [`PolicyRule`], it can be sorted and so deduplicated.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Overlap {
    groups: Vec<String>,
    resources: Vec<String>,
    verbs: Vec<String>,
    /// Empty for all names.
    names: Vec<String>,
}

impl Overlap {
    fn of(rule: &PolicyRule, limit: &PolicyRule) -> Option<Self> {
        let groups = keep(list(&limit.api_groups), |group| {
            includes(list(&rule.api_groups), group)
        })?;
        let resources = if includes(list(&limit.resources), "*") {
            keep(list(&rule.resources), |_| true)?
        } else {
            keep(list(&limit.resources), |resource| {
                includes_resource(list(&rule.resources), resource)
            })?
        };
        let verbs = if limit.verbs.iter().any(|verb| verb == "*") {
            keep(&rule.verbs, |_| true)?
        } else {
            keep(&limit.verbs, |verb| includes(&rule.verbs, verb))?
        };
        let names = match (list(&rule.resource_names), list(&limit.resource_names)) {
            ([], names) | (names, []) => names.to_vec(),
            (own, allowed) => keep(allowed, |name| own.iter().any(|one| one == name))?,
        };
        Some(Self {
            groups,
            resources,
            verbs,
            names,
        })
    }

    fn into_rule(self) -> PolicyRule {
        PolicyRule {
            api_groups: Some(self.groups),
            resources: Some(self.resources),
            verbs: self.verbs,
            resource_names: Some(self.names).filter(|names| !names.is_empty()),
            non_resource_urls: None,
        }
    }
}

/// Besides `*`, a rule may say `*/SUBRESOURCE`.
fn includes_resource(listed: &[String], resource: &str) -> bool {
    let has_subresource = |(_, subresource)| {
        listed
            .iter()
            .any(|one| one.strip_prefix("*/") == Some(subresource))
    };
    includes(listed, resource) || resource.split_once('/').is_some_and(has_subresource)
}

/// The items that are wanted, or `None` if none is.
fn keep(items: &[String], is_wanted: impl Fn(&str) -> bool) -> Option<Vec<String>> {
    let kept: Vec<_> = items
        .iter()
        .filter(|item| is_wanted(item))
        .cloned()
        .collect();
    (!kept.is_empty()).then_some(kept)
}

fn list(items: &Option<Vec<String>>) -> &[String] {
    items.as_deref().unwrap_or_default()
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
        let rule = json!({
            "apiGroups": [group],
            "resources": resources,
            "verbs": verbs,
            "resourceNames": names,
        });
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
