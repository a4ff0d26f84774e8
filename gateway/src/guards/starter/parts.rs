//! Which pods keep the starting allowance, and in which directions.

use kubeveil_controller::Json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::pods::Pods;

/// For each direction. The pods of any further part lose the allowance, which fails closed.
const MAX_PARTS: usize = 32;
/// In one selector. This bounds the work, and also fails closed.
const MAX_KEYS: usize = 24;

pub(super) const INGRESS: &str = "Ingress";
pub(super) const EGRESS: &str = "Egress";

/// What one policy of the starting allowance applies to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Part {
    pub(super) pod_selector: Value,
    pub(super) policy_types: Vec<String>,
}

impl Part {
    pub(super) fn whole() -> Self {
        Self {
            pod_selector: json!({}),
            policy_types: vec![INGRESS.into(), EGRESS.into()],
        }
    }

    fn nobody() -> Self {
        let terms = ["Exists", "DoesNotExist"]
            .map(|operator| json!({"key": "kubeveil.dev/nobody", "operator": operator}));
        Self {
            pod_selector: json!({"matchExpressions": terms}),
            ..Self::whole()
        }
    }
}

/// The parts that cover what the tenant's `own` policies do not select. There is at least one.
pub(super) fn uncovered(own: &[&Value]) -> Vec<Part> {
    let mut parts = Vec::<Part>::new();
    for direction in [EGRESS, INGRESS] {
        for pods in unselected(own, direction) {
            let pod_selector = pods.selector();
            match parts
                .iter_mut()
                .find(|part| part.pod_selector == pod_selector)
            {
                Some(part) => part.policy_types.insert(0, direction.into()),
                None => parts.push(Part {
                    pod_selector,
                    policy_types: vec![direction.into()],
                }),
            }
        }
    }
    if parts.is_empty() {
        parts.push(Part::nobody());
    }
    parts
}

fn unselected(policies: &[&Value], direction: &str) -> Vec<Pods> {
    let applies = |policy: &&&Value| policy.items("spec.policyTypes").contains(&direction.into());
    let mut selected: Vec<_> = policies
        .iter()
        .filter(applies)
        .map(|policy| Pods::of(policy.at("spec.podSelector")).widened_to(MAX_KEYS))
        .collect();
    // So that the outcome does not depend on the policies' names.
    selected.sort();
    selected.dedup();

    let mut left = vec![Pods::default()];
    for pods in &selected {
        let parts = left.iter().flat_map(|part| part.without(pods));
        let parts = parts.filter(|part| part.keys() <= MAX_KEYS);
        left = parts.take(MAX_PARTS).collect();
    }
    let parts = left
        .into_iter()
        .flat_map(|part| part.expressible(MAX_PARTS));
    parts.take(MAX_PARTS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(selector: &Value, labels: &Value) -> bool {
        selector.items("matchExpressions").iter().all(|term| {
            let value = &labels[term.text("key")];
            match term.text("operator") {
                "In" => term.items("values").contains(value),
                "NotIn" => !term.items("values").contains(value),
                "Exists" => !value.is_null(),
                _ => value.is_null(),
            }
        })
    }

    fn policy(terms: Value, direction: &str) -> Value {
        json!({"spec": {"podSelector": {"matchExpressions": terms}, "policyTypes": [direction]}})
    }

    #[test]
    fn a_pod_keeps_the_allowance_exactly_where_no_policy_selects_it() {
        let terms = |key| {
            [
                json!({"key": key, "operator": "In", "values": ["1"]}),
                json!({"key": key, "operator": "In", "values": ["1", "2"]}),
                json!({"key": key, "operator": "NotIn", "values": ["2"]}),
                json!({"key": key, "operator": "Exists"}),
                json!({"key": key, "operator": "DoesNotExist"}),
            ]
        };
        let mut policies = vec![policy(json!([]), EGRESS), policy(json!([]), INGRESS)];
        for a in terms("a") {
            for other in [terms("a"), terms("b")].concat() {
                policies.push(policy(json!([a, other]), INGRESS));
            }
        }
        let values = [Value::Null, json!("1"), json!("2"), json!("3")];
        let pods = Vec::from_iter((0..16).map(|n| json!({"a": values[n / 4], "b": values[n % 4]})));

        for (first, second) in policies
            .iter()
            .flat_map(|first| policies.iter().map(move |second| (first, second)))
        {
            let parts = json!(uncovered(&[first, second]));
            for (pod, direction) in pods.iter().flat_map(|pod| [(pod, INGRESS), (pod, EGRESS)]) {
                let selects = |spec: &Value| {
                    spec.items("policyTypes").contains(&direction.into())
                        && matches(&spec["podSelector"], pod)
                };
                assert_ne!(
                    selects(&first["spec"]) || selects(&second["spec"]),
                    parts.as_array().unwrap().iter().any(selects),
                    "{direction} of {pod} under {first} and {second}"
                );
            }
        }
    }

    #[test]
    fn policies_that_would_need_many_parts_get_few() {
        let exists = |key: String| json!({"key": key, "operator": "Exists"});
        let pair = |n| json!([exists(format!("a{n}")), exists(format!("b{n}"))]);
        let policies = Vec::from_iter((0..10).map(|n| policy(pair(n), INGRESS)));
        let parts = uncovered(&Vec::from_iter(&policies));
        assert_eq!(parts.len(), 1 + MAX_PARTS);
        let selected = json!({"a9": "", "b9": ""});
        assert!(
            !parts[1..]
                .iter()
                .any(|part| matches(&part.pod_selector, &selected))
        );
    }
}
