//! Pod affinity and topology spread. All pods share one host namespace, so namespaces become label
//! terms.

use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::inputs::PodInputs;
use crate::{kinds::common::matches, names::markers};

const SORTS: [&str; 2] = ["podAffinity", "podAntiAffinity"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub(super) fn translate(inputs: &PodInputs<'_>, original: &Value, spec: &mut Value) {
    for sort in SORTS {
        let Some(terms) = spec
            .at_mut("affinity")
            .and_then(|affinity| affinity.at_mut(sort))
        else {
            continue;
        };
        for term in terms.items_mut(REQUIRED) {
            translate_term(inputs, original, term);
        }
        for weighted in terms.items_mut(PREFERRED) {
            if let Some(term) = weighted.at_mut("podAffinityTerm") {
                translate_term(inputs, original, term);
            }
        }
    }

    for constraint in spec.items_mut("topologySpreadConstraints") {
        translate_term(inputs, original, constraint);
    }
}

/// Whether a term has both a list and a selector of namespaces. One selector cannot say "either".
pub(super) fn needs_namespaces(pod: &Value) -> bool {
    let has_both = |term: &Value| term.has("namespaces") && term.has("namespaceSelector");
    SORTS.iter().any(|sort| {
        let terms = &pod.at("spec.affinity")[sort];
        let preferred = terms
            .items(PREFERRED)
            .iter()
            .map(|term| &term["podAffinityTerm"]);
        terms.items(REQUIRED).iter().chain(preferred).any(has_both)
    })
}

fn translate_term(inputs: &PodInputs<'_>, pod: &Value, term: &mut Value) {
    let listed = term.remove("namespaces");
    let selected = term.remove("namespaceSelector");
    // Without a selector a term matches no pod, on either side.
    let Some(mut pods) = term.remove("labelSelector") else {
        return;
    };
    resolve_label_keys(pod, term, &mut pods);

    term["labelSelector"] = match (listed, selected) {
        (Some(Value::Array(mut listed)), selected) => {
            for namespace in &inputs.namespaces {
                if selected.as_ref().is_some_and(|by| matches(by, namespace)) {
                    listed.push(namespace["metadata"]["name"].clone());
                }
            }
            let in_listed = json!({"key": markers::NAMESPACE, "operator": "In", "values": listed});
            let mut mapped = inputs.names.selector(&pods, None);
            mapped.push("matchExpressions", in_listed);
            mapped
        }
        (_, Some(selected)) => inputs.names.selector_across(&pods, &selected),
        (_, None) => inputs.names.selector(&pods, Some(pod.namespace())),
    };
}

/// Turns `matchLabelKeys` and `mismatchLabelKeys` into expressions of `selector`.
///
/// The host would look these keys up among the host pod's labels, and refuses a key that the
/// selector has too.
fn resolve_label_keys(pod: &Value, term: &mut Value, selector: &mut Value) {
    for (field, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
        let Some(Value::Array(keys)) = term.remove(field) else {
            continue;
        };
        for key in keys.iter().filter_map(Value::as_str) {
            let value = &pod["metadata"]["labels"][key];
            let expression = json!({"key": key, "operator": operator, "values": [value]});
            if !value.is_null() && !selector.items("matchExpressions").contains(&expression) {
                selector.push("matchExpressions", expression);
            }
        }
    }
}
