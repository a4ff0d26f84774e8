//! Cuts an object of the host down to the fields that a tenant may see.

use kubeveil_controller::Json;
use kubeveil_view::Form;
use serde_json::{Value, json};

/// An object's type, and its metadata without annotations, owners and managed fields.
pub(crate) const METADATA: &[&str] = &[
    "apiVersion",
    "kind",
    "metadata.creationTimestamp",
    "metadata.deletionTimestamp",
    "metadata.labels",
    "metadata.name",
    "metadata.resourceVersion",
    "metadata.uid",
];

/// The object itself, or as much of it as a row has.
pub(crate) fn object_of(item: &mut Value, form: Form) -> &mut Value {
    match form {
        Form::Object => item,
        Form::Row => &mut item["object"],
    }
}

/// Drops all but these paths. `spec` and `status` stay even if they are empty, as the host has them.
pub(crate) fn keep_only(object: &mut Value, paths: &[&[&str]]) {
    if !object.is_object() {
        return;
    }
    let mut kept = json!({});
    for part in ["spec", "status"]
        .into_iter()
        .filter(|part| object.has(part))
    {
        kept[part] = json!({});
    }
    for path in paths.iter().copied().flatten() {
        kept.set(path, object.remove(path));
    }
    *object = kept;
}
