//! Label selectors.

use kubeveil_controller::Json;
use serde_json::Value;

/// Whether a `LabelSelector` selects `object`.
pub(crate) fn matches(selector: &Value, object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    let has_labels = selector
        .entries("matchLabels")
        .all(|(key, value)| labels[key] == value);
    let expressions = selector.items("matchExpressions");
    has_labels
        && expressions
            .iter()
            .all(|expression| holds(expression, labels))
}

fn holds(expression: &Value, labels: &Value) -> bool {
    let value = &labels[expression.text("key")];
    match expression.text("operator") {
        "In" => expression.items("values").contains(value),
        "NotIn" => !expression.items("values").contains(value),
        "Exists" => !value.is_null(),
        // The API server admits no other operator than `DoesNotExist`.
        _ => value.is_null(),
    }
}
