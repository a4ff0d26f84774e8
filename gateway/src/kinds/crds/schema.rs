//! What a schema says of its objects' own `apiVersion`, which the host checks in its own name.

use kubeveil_controller::Json;
use serde_json::Value;

use crate::model::api_groups::{cel_without_prefix, group_prefix};
use crate::model::cel::append_to;
use crate::model::tenant::TenantName;

const ROOT: &str = "schema.openAPIV3Schema";
const API_VERSION: &str = "schema.openAPIV3Schema.properties.apiVersion";

/// For one entry of `spec.versions`.
pub(super) fn to_host(tenant: &TenantName, version: &mut Value) {
    let prefix = group_prefix(tenant);
    let cut = cel_without_prefix(tenant);
    if let Some(root) = version.at_mut(ROOT) {
        each_expression(root, |text| {
            append_to(text, &["self.apiVersion", "oldSelf.apiVersion"], &cut)
        });
    }
    if let Some(property) = version.at_mut(API_VERSION) {
        each_expression(property, |text| append_to(text, &["self", "oldSelf"], &cut));
        each_value(property, |value| format!("{prefix}{value}"));
        edit(property.at_mut("pattern"), |pattern| {
            anchored_after(pattern, &prefix)
        });
    }
}

pub(super) fn to_virtual(tenant: &TenantName, version: &mut Value) {
    let prefix = group_prefix(tenant);
    let cut = cel_without_prefix(tenant);
    if let Some(root) = version.at_mut(ROOT) {
        each_expression(root, |text| text.replace(&cut, ""));
    }
    if let Some(property) = version.at_mut(API_VERSION) {
        each_expression(property, |text| text.replace(&cut, ""));
        each_value(property, |value| value.replacen(&prefix, "", 1));
        edit(property.at_mut("pattern"), |pattern| {
            pattern.replace(&prefix, "")
        });
    }
}

fn each_expression(schema: &mut Value, change: impl Fn(&str) -> String) {
    for validation in schema.items_mut("x-kubernetes-validations") {
        for key in ["rule", "messageExpression"] {
            edit(validation.at_mut(key), &change);
        }
    }
}

fn each_value(schema: &mut Value, change: impl Fn(&str) -> String) {
    edit(schema.at_mut("default"), &change);
    for value in schema.items_mut("enum") {
        edit(Some(value), &change);
    }
}

fn edit(value: Option<&mut Value>, change: impl Fn(&str) -> String) {
    if let Some(Value::String(text)) = value {
        *text = change(text);
    }
}

/// Lets each `^` that stands for the start match after the prefix instead.
fn anchored_after(pattern: &str, prefix: &str) -> String {
    let mut edited = String::new();
    for character in pattern.chars() {
        let is_anchor = character == '^' && !edited.ends_with(['[', '\\']);
        edited.push(character);
        if is_anchor {
            edited.push_str(prefix);
        }
    }
    edited
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_reads_the_api_version_changes() {
        let edited = |text| append_to(text, &["self.apiVersion", "oldSelf.apiVersion"], "!");
        assert_eq!(
            edited("has(self.apiVersion) && self.apiVersion==oldSelf.apiVersion"),
            "has(self.apiVersion) && self.apiVersion!==oldSelf.apiVersion!"
        );
        for unchanged in [
            "'a\\' self.apiVersion' == self.apiVersions",
            "myself.apiVersion",
            "self.spec.apiVersion",
        ] {
            assert_eq!(edited(unchanged), unchanged);
        }
        assert_eq!(anchored_after(r"^a[^/]\^|^b", "p"), r"^pa[^/]\^|^pb");
    }
}
