//! The fields in which two forms of one object differ.

use std::collections::BTreeSet;

use serde_json::Value;

/// Each field's path, with its two values.
pub(super) fn between(left: &Value, right: &Value) -> Vec<[String; 3]> {
    let mut found = Vec::new();
    compare("", left, right, &mut found);
    found
}

fn compare(path: &str, left: &Value, right: &Value, found: &mut Vec<[String; 3]>) {
    match (left, right) {
        _ if left == right => {}
        (Value::Object(ours), Value::Object(theirs)) => {
            for key in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
                let is_plain = key.chars().all(char::is_alphanumeric);
                let path = if is_plain {
                    format!("{path}.{key}")
                } else {
                    format!("{path}[{key:?}]")
                };
                compare(&path, &left[key], &right[key], found);
            }
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            for index in 0..ours.len().max(theirs.len()) {
                compare(
                    &format!("{path}[{index}]"),
                    &left[index],
                    &right[index],
                    found,
                );
            }
        }
        _ => found.push([
            path.trim_start_matches('.').into(),
            shown(left),
            shown(right),
        ]),
    }
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "<none>".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
