//! ClusterRoles.

use k8s_openapi::api::rbac::v1::{AggregationRule, PolicyRule};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use kubeveil_controller::Json;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{content, effect, protobuf};

use crate::kinds::contract::{Context, Invalid, StoredRefusal, StoredWrite, require};
use crate::model::rbac::RbacKind;

/// Requests wait while an aggregated role's selectors are matched.
const MAX_SELECTOR_TERMS: usize = 32;

pub(super) struct Roles;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Content {
    rules: Option<Vec<PolicyRule>>,
    aggregation_rule: Option<AggregationRule>,
}

impl content::Content for Roles {
    fn kind(&self) -> RbacKind {
        RbacKind::Role
    }

    fn fields(&self) -> &'static [&'static str] {
        &["aggregationRule", "rules"]
    }

    fn decode(&self, message: &[u8]) -> Option<Value> {
        protobuf::role(message)
    }

    fn to_host(&self, content: Value) -> Result<Value, Invalid> {
        let role: Content = content::parse(content)?;
        for (index, rule) in role.rules.iter().flatten().enumerate() {
            check_rule(rule, |name| format!("rules[{index}].{name}"))?;
        }
        if let Some(aggregation) = &role.aggregation_rule {
            check_aggregation(aggregation)?;
        }
        Ok(content::canonical(&role))
    }

    /// On a real cluster, a controller writes an aggregated role's rules.
    fn to_virtual(&self, context: &Context, role: &mut Value) {
        if role.has("aggregationRule") {
            let rules = context
                .directory
                .declared_rules(&context.tenant.name, role.name());
            role["rules"] = json!(*rules);
        }
    }

    fn validate(&self, context: &Context, write: StoredWrite<'_>) -> Result<(), StoredRefusal> {
        if write.old.is_none() {
            effect::check_room(context, RbacKind::Role)?;
        }
        Ok(())
    }
}

/// The rules of a namespaced Role, checked as the host would, and in its spelling.
pub(crate) fn read_role_rules(rules: &Value) -> Result<Vec<PolicyRule>, Invalid> {
    let content = content::Content::to_host(&Roles, json!({"rules": rules}))?;
    let rules = content::parse::<Content>(content)?
        .rules
        .unwrap_or_default();
    for (index, rule) in rules.iter().enumerate() {
        require(
            rule.non_resource_urls.is_none(),
            &format!("rules[{index}].nonResourceURLs"),
            "Invalid value: namespaced rules cannot apply to non-resource URLs",
        )?;
    }
    Ok(rules)
}

fn check_rule(rule: &PolicyRule, field: impl Fn(&str) -> String) -> Result<(), Invalid> {
    let has = |list: &Option<Vec<String>>| list.as_ref().is_some_and(|list| !list.is_empty());
    require(
        !rule.verbs.is_empty(),
        &field("verbs"),
        "Required value: verbs must contain at least one value",
    )?;
    if has(&rule.non_resource_urls) {
        let names_resources =
            has(&rule.api_groups) || has(&rule.resources) || has(&rule.resource_names);
        let why =
            "Invalid value: rules cannot apply to both regular resources and non-resource URLs";
        return require(!names_resources, &field("nonResourceURLs"), why);
    }
    let why = |what| format!("Required value: resource rules must supply at least one {what}");
    require(
        has(&rule.api_groups),
        &field("apiGroups"),
        &why("api group"),
    )?;
    require(has(&rule.resources), &field("resources"), &why("resource"))
}

fn check_aggregation(aggregation: &AggregationRule) -> Result<(), Invalid> {
    let field = "aggregationRule.clusterRoleSelectors";
    let selectors = aggregation
        .cluster_role_selectors
        .as_deref()
        .unwrap_or_default();
    require(!selectors.is_empty(), field, "Required value")?;

    let labels = selectors
        .iter()
        .flat_map(|selector| selector.match_labels.iter().flatten());
    let mut expressions = selectors
        .iter()
        .flat_map(|selector| selector.match_expressions.iter().flatten());
    let terms = selectors.len() + labels.count() + expressions.clone().count();
    let why =
        format!("Too many: must have at most {MAX_SELECTOR_TERMS} selectors and terms together");
    require(terms <= MAX_SELECTOR_TERMS, field, &why)?;

    let why = "Invalid value: an expression needs a key, and values that suit its operator";
    require(expressions.all(is_usable), field, why)
}

fn is_usable(term: &LabelSelectorRequirement) -> bool {
    let has_values = term
        .values
        .as_ref()
        .is_some_and(|values| !values.is_empty());
    let suits_operator = match &*term.operator {
        "In" | "NotIn" => has_values,
        "Exists" | "DoesNotExist" => !has_values,
        _ => false,
    };
    suits_operator && !term.key.is_empty()
}
