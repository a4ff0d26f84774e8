//! Label selectors.

use kubeveil_controller::Json;
use serde_json::Value;

pub(super) fn matches(selector: &Value, object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    selector
        .entries("matchLabels")
        .all(|(key, value)| labels[key] == value)
        && selector.items("matchExpressions").iter().all(|expression| {
            let value = &labels[expression.text("key")];
            match expression.text("operator") {
                "In" => expression.items("values").contains(value),
                "NotIn" => !expression.items("values").contains(value),
                "Exists" => !value.is_null(),
                _ => value.is_null(),
            }
        })
}
