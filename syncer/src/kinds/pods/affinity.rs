//! Pod affinity and topology spread. All pods share one host namespace, so namespaces become label
//! terms.

use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::spec::Surroundings;
use crate::{kinds::selectors::matches, names::markers};

const SORTS: [&str; 2] = ["podAffinity", "podAntiAffinity"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub(super) fn translate(around: &Surroundings<'_>, original: &Value, spec: &mut Value) {
    for sort in SORTS {
        let Some(terms) = spec
            .at_mut("affinity")
            .and_then(|affinity| affinity.at_mut(sort))
        else {
            continue;
        };
        terms
            .items_mut(REQUIRED)
            .iter_mut()
            .for_each(|term| translate_term(around, original, term));
        let preferred = terms
            .items_mut(PREFERRED)
            .iter_mut()
            .filter_map(|term| term.at_mut("podAffinityTerm"));
        preferred.for_each(|term| translate_term(around, original, term));
    }
    for constraint in spec.items_mut("topologySpreadConstraints") {
        translate_term(around, original, constraint);
    }
}

/// Whether a term has both a list and a selector of namespaces. One selector cannot say "either".
pub(super) fn needs_namespaces(pod: &Value) -> bool {
    SORTS
        .iter()
        .map(|sort| &pod.at("spec.affinity")[sort])
        .any(|terms| {
            let preferred = terms
                .items(PREFERRED)
                .iter()
                .map(|term| &term["podAffinityTerm"]);
            terms
                .items(REQUIRED)
                .iter()
                .chain(preferred)
                .any(|term| term.has("namespaces") && term.has("namespaceSelector"))
        })
}

fn translate_term(around: &Surroundings<'_>, pod: &Value, term: &mut Value) {
    let listed = term.remove("namespaces");
    let selected = term.remove("namespaceSelector");
    // Without a selector a term matches no pod, on either side.
    let Some(mut pods) = term.remove("labelSelector") else {
        return;
    };

    // The host would look these keys up among the host pod's labels, and refuses a key that the
    // selector has too.
    for (field, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
        for key in term
            .remove(field)
            .iter()
            .filter_map(Value::as_array)
            .flatten()
            .filter_map(Value::as_str)
        {
            let value = &pod["metadata"]["labels"][key];
            let expression = json!({"key": key, "operator": operator, "values": [value]});
            if !value.is_null() && !pods.items("matchExpressions").contains(&expression) {
                pods.push("matchExpressions", expression);
            }
        }
    }

    term["labelSelector"] = match (listed, selected) {
        (Some(Value::Array(mut listed)), selected) => {
            let matching = around
                .namespaces
                .iter()
                .filter(|namespace| selected.as_ref().is_some_and(|by| matches(by, namespace)));
            listed.extend(matching.map(|namespace| namespace["metadata"]["name"].clone()));
            let mut mapped = around.names.selector(&pods, None);
            mapped.push(
                "matchExpressions",
                json!({"key": markers::NAMESPACE, "operator": "In", "values": listed}),
            );
            mapped
        }
        (_, Some(selected)) => around.names.selector_across(&pods, &selected),
        (_, None) => around
            .names
            .selector(&pods, Some(pod.text("metadata.namespace"))),
    };
}
