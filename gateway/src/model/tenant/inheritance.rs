//! How a Tenant follows its template.
//!
//! `spec.inherited` records the values that the template gave. A value that differs from the record
//! is the tenant's own, and stays. Maps are followed key by key, and a list is one value.

use kubeveil_controller::Json;
use serde_json::{Map, Value};

const RECORD: &str = "inherited";
/// A template sets these only for a new tenant. Commands lift them by removing the field.
const GIVEN_ONCE: [&str; 2] = ["followTemplate", "suspended"];

/// The spec once it has caught up with the template's. Both are as they are written, with no
/// defaults filled in.
pub(crate) fn follow_template(spec: &Value, template: &Value) -> Value {
    let mut offered = template.clone();
    for field in GIVEN_ONCE {
        offered.remove(field);
    }
    let (mut followed, record) = inherit(spec, &spec[RECORD], &offered);
    followed.set(RECORD, record);
    followed
}

/// The new value, and the part of it that comes from `offered`. Null stands for no value.
fn inherit(present: &Value, recorded: &Value, offered: &Value) -> (Value, Value) {
    if present.is_null() || present == recorded {
        return (offered.clone(), offered.clone());
    }
    let Some(fields) = present.as_object() else {
        return (present.clone(), Value::Null);
    };

    let mut values = Map::new();
    let mut record = Map::new();
    let offered_keys = offered.as_object().into_iter().flat_map(Map::keys);
    for key in fields.keys().chain(offered_keys) {
        let (value, inherited) = inherit(&present[key], &recorded[key], &offered[key]);
        if !value.is_null() {
            values.insert(key.clone(), value);
        }
        if !inherited.is_null() {
            record.insert(key.clone(), inherited);
        }
    }
    let record = if record.is_empty() {
        Value::Null
    } else {
        record.into()
    };
    (values.into(), record)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_template_gave_changes_with_it() {
        let first = json!({
            "namespaceLimit": 5,
            "objectLimit": 500,
            "quota": {"pods": 1, "limits.cpu": 1},
            "restrict": {"storageClasses": []},
            "suspended": true,
        });
        let written = json!({"namespaceLimit": 5, "quota": {"pods": 9}});
        let mut spec = follow_template(&written, &first);
        assert_eq!(spec["restrict"], first["restrict"]);
        assert_eq!(follow_template(&spec, &first), spec);

        spec["objectLimit"] = 900.into();
        let second = json!({"namespaceLimit": 6, "objectLimit": 600, "quota": {"limits.cpu": 2}});
        let mut spec = follow_template(&spec, &second);
        let expected = json!({
            "namespaceLimit": 5,
            "objectLimit": 900,
            "quota": {"pods": 9, "limits.cpu": 2},
            "inherited": {"quota": {"limits.cpu": 2}},
        });
        assert_eq!(spec, expected);

        spec.remove("objectLimit");
        assert_eq!(follow_template(&spec, &second)["objectLimit"], 600);
    }
}
