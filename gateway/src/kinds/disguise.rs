//! For the stored kinds whose objects are real ones of the host.
//!
//! The host's controllers act on labels and annotations, so the tenant's get keys that none of them
//! knows. The fields that the host must not act on move into annotations.

use kubeveil_controller::Json;
use serde_json::{Map, Value, json};

use super::contract::{Invalid, StoredWrite};
use crate::model::inert::{INERT_DOMAIN, key_to_host, written_key};
use crate::model::labels::OWNER_LABEL;
use crate::model::stored::STORED_DOMAIN;
use crate::model::tenant::TenantName;

const LABELS: &str = "metadata.labels";
const ANNOTATIONS: &str = "metadata.annotations";

/// How one kind is disguised.
pub(super) struct Disguise {
    /// Each of these paths has an annotation of its own, and so its own field manager.
    pub(super) moved: &'static [&'static str],
    /// The annotations that the host must see as they are.
    pub(super) kept: &'static [&'static str],
}

impl Disguise {
    /// The new object of a write, without its status, and still under its own name.
    pub(super) fn put_on(
        &self,
        tenant: &TenantName,
        write: StoredWrite<'_>,
    ) -> Result<Value, Invalid> {
        let mut object = write.new.clone();
        if !object["metadata"].is_object() {
            return Err(Invalid::new("metadata.name", "Required value"));
        }
        // Without managed fields in a request, the host keeps those that it has.
        for dropped in ["metadata.namespace", "metadata.managedFields", "status"] {
            object.remove(dropped);
        }

        for path in [LABELS, ANNOTATIONS] {
            let mut stored = Map::new();
            if let Some(old) = write.old.filter(|_| !write.is_partial) {
                let of_the_host = old
                    .stored
                    .entries(path)
                    .filter(|(key, _)| self.is_the_hosts(path, key));
                stored.extend(of_the_host.map(|(key, value)| (key.into(), value.into())));
            }
            for (key, value) in take_map(&mut object, path)? {
                stored.insert(
                    if self.is_kept(path, &key) {
                        key
                    } else {
                        key_to_host(&key)
                    },
                    value,
                );
            }
            object.set(path, stored);
        }
        object["metadata"]["labels"][OWNER_LABEL] = tenant.as_str().into();

        for path in self.moved {
            if let Some(value) = object.remove(path).filter(|value| !value.is_null()) {
                note(&mut object, path, &value);
            }
        }
        Ok(object)
    }

    /// Also for an object that has only its metadata.
    pub(super) fn take_off(&self, object: &mut Value) {
        let is_whole = object["kind"] != "PartialObjectMetadata";
        for path in self
            .moved
            .iter()
            .filter(|path| is_whole || path.starts_with("metadata."))
        {
            let noted = object.annotation(&format!("{STORED_DOMAIN}{path}"));
            object.set(path, serde_json::from_str::<Value>(noted).ok());
        }
        for path in [LABELS, ANNOTATIONS] {
            let stored = take_map(object, path).unwrap_or_default().into_iter();
            let shown =
                stored.filter_map(|(key, value)| Some((self.key_to_virtual(path, &key)?, value)));
            object.set(path, Map::from_iter(shown));
        }
        for manager in object.items_mut("metadata.managedFields") {
            if let Some(fields) = manager.at_mut("fieldsV1") {
                self.take_off_managed(fields);
            }
        }
    }

    /// A manager that owns one of our annotations is shown as the owner of the field in it.
    fn take_off_managed(&self, fields: &mut Value) {
        for path in [LABELS, ANNOTATIONS] {
            let mut shown = Map::new();
            for (key, _) in take_map(fields, &managed(path)).unwrap_or_default() {
                let own = key.strip_prefix("f:").unwrap_or_default();
                let moved = own
                    .strip_prefix(STORED_DOMAIN)
                    .filter(|field| self.moved.contains(field));
                if let Some(field) = moved {
                    own_field(fields, field);
                } else if let Some(own) = self.key_to_virtual(path, own) {
                    shown.insert(format!("f:{own}"), json!({}));
                }
            }
            fields.set(&managed(path), shown);
        }
        if fields["f:metadata"] == json!({}) {
            fields.remove("f:metadata");
        }
    }

    fn key_to_virtual(&self, path: &str, key: &str) -> Option<String> {
        if self.is_kept(path, key) {
            return Some(key.into());
        }
        written_key(key)
    }

    fn is_kept(&self, path: &str, key: &str) -> bool {
        path == ANNOTATIONS && self.kept.contains(&key)
    }

    /// Whether somebody on the host has added the key. The tenant neither sees nor removes it.
    fn is_the_hosts(&self, path: &str, key: &str) -> bool {
        !key.starts_with(STORED_DOMAIN) && self.key_to_virtual(path, key).is_none()
    }
}

/// Puts the annotation for the field at `path` on a disguised object.
pub(super) fn note(object: &mut Value, path: &str, value: &Value) {
    object["metadata"]["annotations"][format!("{STORED_DOMAIN}{path}")] = value.to_string().into();
}

/// Maps the first word of each requirement, which is its key.
pub(super) fn selector_to_host(selector: &str) -> String {
    let is_delimiter = |character: char| "=!(),<>".contains(character) || character.is_whitespace();
    let mut mapped = String::new();
    let mut expects_key = true;
    let mut is_in_set = false;
    for piece in selector.split_inclusive(is_delimiter) {
        let (word, delimiter) = piece.split_at(piece.trim_end_matches(is_delimiter).len());
        if expects_key && !word.is_empty() {
            mapped.push_str(&key_to_host(word));
            expects_key = false;
        } else {
            mapped.push_str(word);
        }
        mapped.push_str(delimiter);
        // A comma within `in (a, b)` separates values, and not requirements.
        is_in_set = (is_in_set || delimiter == "(") && delimiter != ")";
        expects_key |= delimiter == "," && !is_in_set;
    }
    mapped
}

/// Maps the keys in one of the host's messages.
pub(super) fn text_to_virtual(text: &str) -> String {
    text.replace(&format!(".{INERT_DOMAIN}/"), "/")
        .replace(&format!("{INERT_DOMAIN}/"), "")
}

/// Adds the field at `path` to a manager's set.
fn own_field(fields: &mut Value, path: &str) {
    let place = managed(path)
        .split('.')
        .fold(fields, |place, key| &mut place[key]);
    *place = json!({});
}

/// A path as `fieldsV1` spells it.
fn managed(path: &str) -> String {
    format!("f:{}", path.replace('.', ".f:"))
}

fn take_map(object: &mut Value, path: &str) -> Result<Map<String, Value>, Invalid> {
    match object.remove(path) {
        Some(Value::Object(entries)) => Ok(entries),
        None | Some(Value::Null) => Ok(Map::new()),
        Some(_) => Err(Invalid::new("", format!("{path} is not a map"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DISGUISE: Disguise = Disguise {
        moved: &["spec.names.shortNames"],
        kept: &["kept"],
    };

    #[test]
    fn stored_format() {
        let written = json!({
            "metadata": {
                "labels": {"a": "1", "stored.kubeveil.dev/tenant": "other"},
                "annotations": {"cert-manager.io/inject-ca-from": "a/b", "kept": "2"},
            },
            "spec": {"names": {"shortNames": ["w"], "kind": "W"}},
        });
        let write = StoredWrite {
            old: None,
            new: &written,
            is_partial: false,
            is_of_status: false,
        };
        let mut stored = DISGUISE.put_on(&"acme".parse().unwrap(), write).unwrap();
        let labels = json!({
            "inert.kubeveil.dev/a": "1",
            "stored.kubeveil.dev.inert.kubeveil.dev/tenant": "other",
            "stored.kubeveil.dev/tenant": "acme",
        });
        let annotations = json!({
            "cert-manager.io.inert.kubeveil.dev/inject-ca-from": "a/b",
            "kept": "2",
            "stored.kubeveil.dev/spec.names.shortNames": r#"["w"]"#,
        });
        assert_eq!(
            stored,
            json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": {"names": {"kind": "W"}}})
        );
        DISGUISE.take_off(&mut stored);
        assert_eq!(stored, written);
    }

    #[test]
    fn only_the_keys_of_a_selector_are_mapped() {
        assert_eq!(
            text_to_virtual(&selector_to_host("a.io/b in (c, d), !e,f!=g")),
            "a.io/b in (c, d), !e,f!=g"
        );
        assert_eq!(
            selector_to_host("b in (c, d), !e"),
            "inert.kubeveil.dev/b in (c, d), !inert.kubeveil.dev/e"
        );
    }
}
