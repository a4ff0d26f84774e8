//! The fields in which two forms of one object differ.

use std::collections::BTreeSet;

use serde_json::Value;

/// One field that differs, with its values as a table shows them.
pub(super) struct Change {
    pub(super) field: String,
    pub(super) tenant: String,
    pub(super) host: String,
}

pub(super) fn between(tenant: &Value, host: &Value) -> Vec<Change> {
    let mut found = Vec::new();
    compare("", tenant, host, &mut found);
    found
}

fn compare(path: &str, tenant: &Value, host: &Value, found: &mut Vec<Change>) {
    match (tenant, host) {
        _ if tenant == host => {}
        (Value::Object(ours), Value::Object(theirs)) => {
            for key in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
                let is_plain = key.chars().all(char::is_alphanumeric);
                let path = if is_plain {
                    format!("{path}.{key}")
                } else {
                    format!("{path}[{key:?}]")
                };
                compare(&path, &tenant[key], &host[key], found);
            }
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            for index in 0..ours.len().max(theirs.len()) {
                let path = format!("{path}[{index}]");
                compare(&path, &tenant[index], &host[index], found);
            }
        }
        _ => found.push(Change {
            field: path.trim_start_matches('.').into(),
            tenant: shown(tenant),
            host: shown(host),
        }),
    }
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "<none>".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
