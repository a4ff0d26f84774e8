//! What an authorizer is asked about.

use k8s_openapi::api::rbac::v1::PolicyRule;
use kubeveil_translate::{ApiRequest, Verb};

pub(crate) const READ_VERBS: [&str; 3] = ["get", "list", "watch"];

#[derive(Clone, Copy)]
pub(crate) struct Action<'a> {
    pub(crate) verb: &'a str,
    pub(crate) group: &'a str,
    pub(crate) plural: &'a str,
    pub(crate) subresource: Option<&'a str>,
    pub(crate) name: Option<&'a str>,
}

impl<'a> Action<'a> {
    /// A verb on a whole resource.
    pub(crate) fn new(verb: &'a str, group: &'a str, plural: &'a str) -> Self {
        Self {
            verb,
            group,
            plural,
            subresource: None,
            name: None,
        }
    }

    /// `None` if the request is not about a resource.
    pub(crate) fn of(request: &'a ApiRequest) -> Option<Self> {
        let resource = request.resource()?;
        Some(Self {
            verb: request.verb.as_str(),
            group: &resource.group,
            plural: &resource.plural,
            subresource: resource.subresource.as_deref(),
            name: resource.name.as_deref().or_else(|| selected_name(request)),
        })
    }

    pub(crate) fn with_verb(self, verb: &'a str) -> Self {
        Self { verb, ..self }
    }

    pub(crate) fn is_read(&self) -> bool {
        READ_VERBS.contains(&self.verb)
    }

    pub(crate) fn is_allowed_by_any(&self, rules: &[PolicyRule]) -> bool {
        rules.iter().any(|rule| self.is_allowed_by(rule))
    }

    /// As the host's RBAC authorizer decides it.
    fn is_allowed_by(&self, rule: &PolicyRule) -> bool {
        let groups = rule.api_groups.as_deref().unwrap_or_default();
        let resources = rule.resources.as_deref().unwrap_or_default();
        let names = rule.resource_names.as_deref().unwrap_or_default();
        includes(groups, self.group)
            && includes(&rule.verbs, self.verb)
            && resources.iter().any(|listed| self.is_on(listed))
            && (names.is_empty() || names.iter().any(|name| Some(name.as_str()) == self.name))
    }

    /// Whether an entry of a rule's `resources`, such as `pods/log` or `*/scale`, covers this.
    fn is_on(&self, listed: &str) -> bool {
        if listed == "*" {
            return true;
        }
        match listed.split_once('/') {
            Some((plural, subresource)) => {
                self.subresource == Some(subresource) && (plural == "*" || plural == self.plural)
            }
            None => self.subresource.is_none() && listed == self.plural,
        }
    }
}

/// For a URL that is no resource.
pub(crate) fn allows_path(rules: &[PolicyRule], verb: &str, path: &str) -> bool {
    let covers = |url: &String| {
        url == path
            || url
                .strip_suffix('*')
                .is_some_and(|start| path.starts_with(start))
    };
    rules.iter().any(|rule| {
        includes(&rule.verbs, verb) && rule.non_resource_urls.iter().flatten().any(covers)
    })
}

/// To RBAC, a list or watch of one name is a call on that name.
fn selected_name(request: &ApiRequest) -> Option<&str> {
    let selector = request
        .query
        .get("fieldSelector")
        .filter(|_| matches!(request.verb, Verb::List | Verb::Watch))?;
    let name = selector.strip_prefix("metadata.name=")?;
    let name = name.strip_prefix('=').unwrap_or(name);
    (!name.is_empty() && !name.contains([',', '=', '\\'])).then_some(name)
}

/// Whether a list in a rule has `item`, or the wildcard.
pub(super) fn includes(listed: &[String], item: &str) -> bool {
    listed.iter().any(|one| one == "*" || one == item)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rules_match_as_in_rbac() {
        let allows = |rule: serde_json::Value, subresource, name| {
            let action = Action {
                verb: "get",
                group: "",
                plural: "pods",
                subresource,
                name,
            };
            action.is_allowed_by(&serde_json::from_value(rule).unwrap())
        };
        let rule = |resource| json!({"apiGroups": [""], "verbs": ["get"], "resources": [resource]});
        assert!(allows(rule("pods"), None, None) && !allows(rule("pods"), Some("log"), None));
        assert!(allows(rule("*/log"), Some("log"), None) && !allows(rule("*/log"), None, None));
        assert!(allows(rule("*"), Some("log"), None) && !allows(rule("pods/*"), Some("log"), None));
        let named = json!({
            "apiGroups": ["*"],
            "verbs": ["*"],
            "resources": ["pods"],
            "resourceNames": ["a"],
        });
        assert!(allows(named.clone(), None, Some("a")) && !allows(named, None, None));
    }
}
