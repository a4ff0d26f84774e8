//! Labels and annotations, which both sides may add to.

use kubeveil_controller::{Json, Key, Resource};
use serde_json::{Map, Value, json};

use crate::{
    Names,
    names::{kind_marker, markers},
    resources::paths,
};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An object with only the labels and annotations that its copy inherits.
pub(crate) fn inherited(names: &Names, original: &Value) -> Value {
    // `json!` would build each map a second time.
    let metadata = [
        ("labels", names.labels(original)),
        ("annotations", annotations(original)),
    ];
    Value::from_iter([("metadata", Value::from_iter(metadata))])
}

/// An object's annotations, but for those that would pass for the syncer's own.
pub(crate) fn annotations(object: &Value) -> Map<String, Value> {
    let is_reserved = |key: &str| {
        key == LAST_APPLIED
            || key.starts_with(markers::PREFIX)
            || key.starts_with(markers::OWN_PREFIX)
    };
    let kept = object
        .entries(paths::ANNOTATIONS)
        .filter(|(key, _)| !is_reserved(key));
    kept.map(|(key, value)| (key.to_owned(), value.into()))
        .collect()
}

/// Gives `object` the labels and annotations of `wanted`, and removes those that only an earlier
/// call gave it.
pub(crate) fn merge(object: &mut Value, wanted: &Value) {
    merge_map(object, wanted, paths::LABELS, markers::MANAGED_LABELS);
    merge_map(
        object,
        wanted,
        paths::ANNOTATIONS,
        markers::MANAGED_ANNOTATIONS,
    );
}

/// The annotation `record` lists the keys that the last call put into the map at `path`.
fn merge_map(object: &mut Value, wanted: &Value, path: &str, record: &str) {
    let earlier_keys = object.annotation(record).to_owned();
    let Value::Object(mut entries) = object.remove(path).unwrap_or_else(|| json!({})) else {
        return;
    };

    let wanted_entries = wanted.at(path);
    for key in earlier_keys
        .lines()
        .filter(|key| !wanted_entries[key].is_string())
    {
        entries.remove(key);
    }
    for (key, value) in wanted.entries(path) {
        if entries.get(key).is_none_or(|held| held != value) {
            entries.insert(key.to_owned(), value.into());
        }
    }
    object.set(path, entries);

    let keys: Vec<_> = wanted.entries(path).map(|(key, _)| key).collect();
    if !keys.is_empty() || !earlier_keys.is_empty() {
        object["metadata"]["annotations"][record] = keys.join("\n").into();
    }
}

/// Marks a host object as the copy of `original`.
pub(crate) fn mark(names: &Names, resource: &Resource, original: &Value, copy: &mut Value) {
    let key = Key::of(original);
    let host = names.host_key(&key);
    let labels = [
        (markers::MANAGED_BY, names.managed_by(resource)),
        (markers::NAMESPACE, &key.namespace),
    ];
    let annotations = [
        (markers::OBJECT_NAME, &*key.name),
        (markers::OBJECT_NAMESPACE, &key.namespace),
        (markers::OBJECT_UID, original.uid()),
        (markers::OBJECT_KIND, &kind_marker(resource)),
        (markers::OBJECT_HOST_NAME, &host.name),
        (markers::OBJECT_HOST_NAMESPACE, &host.namespace),
    ];

    for (field, entries) in [("labels", &labels[..]), ("annotations", &annotations)] {
        for &(key, value) in entries.iter().filter(|entry| !entry.1.is_empty()) {
            if copy["metadata"][field][key] != value {
                copy["metadata"][field][key] = value.into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_other_side_added_stays() {
        let mut object = json!({"metadata": {"labels": {"theirs": "1"}}});
        merge(
            &mut object,
            &json!({"metadata": {"labels": {"a": "1", "b": "1"}, "annotations": {"c": "1"}}}),
        );
        let wanted = json!({"metadata": {"labels": {"b": "2"}}});
        merge(&mut object, &wanted);
        assert_eq!(
            object["metadata"]["labels"],
            json!({"theirs": "1", "b": "2"})
        );
        assert_eq!(object.annotation("c"), "");

        let settled = object.clone();
        merge(&mut object, &wanted);
        assert_eq!(object, settled);
    }

    #[test]
    fn a_tenant_cannot_forge_markers() {
        let forged = json!({
            markers::MANAGED_BY: "other",
            markers::OBJECT_NAME: "other",
            "kubeveil.dev/refresh-at": "0",
        });
        let copy = inherited(
            &Names::new("vc", "ns"),
            &json!({"metadata": {"labels": forged, "annotations": forged}}),
        );
        assert_eq!(copy.label(markers::MANAGED_BY), "");
        assert_eq!(copy["metadata"]["annotations"], json!({}));
    }
}
