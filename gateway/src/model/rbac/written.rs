//! A Role that says more than its tenant has, in the form in which the host holds it.

use k8s_openapi::api::rbac::v1::PolicyRule;
use kubeveil_translate::{NameMap, WrittenRules};
use serde_json::json;

use super::clip::clip;

/// What is left of `written` under the ceiling, and then the rule that holds it whole.
pub(crate) fn narrowed(written: &[PolicyRule], ceiling: &[PolicyRule]) -> Vec<PolicyRule> {
    let mut rules = clip(written.iter(), ceiling);
    rules.push(PolicyRule {
        api_groups: Some(vec![WrittenRules::GROUP.into()]),
        resources: Some(vec![WrittenRules::RESOURCE.into()]),
        verbs: vec![WrittenRules::VERB.into()],
        resource_names: Some(vec![json!(written).to_string()]),
        non_resource_urls: None,
    });
    rules
}

/// What a narrowed Role was written with. Only a writer who holds the last rule can have put it there.
pub(crate) fn written_rules(stored: &[PolicyRule]) -> Option<Vec<PolicyRule>> {
    let last = stored.last()?;
    let is_ours = last.api_groups.as_deref()? == [WrittenRules::GROUP]
        && last.resources.as_deref()? == [WrittenRules::RESOURCE]
        && last.verbs == [WrittenRules::VERB];
    match last.resource_names.as_deref()? {
        [written] if is_ours => serde_json::from_str(written).ok(),
        _ => None,
    }
}

/// The rules in the host's names, as the translator would write them.
pub(crate) fn in_host_names(names: &dyn NameMap, mut rules: Vec<PolicyRule>) -> Vec<PolicyRule> {
    for rule in &mut rules {
        for group in rule.api_groups.iter_mut().flatten() {
            *group = names.api_group_to_host(group).into_owned();
        }
        if rule
            .resources
            .as_deref()
            .is_some_and(|resources| resources == ["namespaces"])
        {
            for name in rule.resource_names.iter_mut().flatten() {
                *name = names.namespace_to_host(name).unwrap_or_default();
            }
        }
    }
    rules
}
