//! What no hook may change, because the syncer would then write to another object, or lose track of
//! this one.

use kubeveil_controller::Json;
use serde_json::Value;

use crate::names::markers;

const TYPE: [&str; 2] = ["apiVersion", "kind"];
/// The last two are the preconditions of a write.
const PLACE: [&str; 4] = [
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.resourceVersion",
];
const LABELS: [&str; 2] = [markers::MANAGED_BY, markers::NAMESPACE];
const ANNOTATIONS: [&str; 4] = [
    markers::OBJECT_NAME,
    markers::OBJECT_NAMESPACE,
    markers::OBJECT_UID,
    markers::OBJECT_KIND,
];

/// Returns a hook's answer if it is still the object that the hook was given.
pub(super) fn confirm(before: &Value, mut after: Value) -> Result<Value, String> {
    if !after["metadata"].is_object() {
        return Err("its answer is no Kubernetes object".into());
    }
    let is_map = |path| {
        after
            .at(path)
            .as_object()
            .is_some_and(|map| map.values().all(Value::is_string))
    };
    if let Some(path) = ["metadata.labels", "metadata.annotations"]
        .into_iter()
        .find(|path| after.has(path) && !is_map(path))
    {
        return Err(format!("in its answer, {path} is no map of strings"));
    }
    // Go's typed objects leave these out.
    for path in TYPE {
        if !after.has(path) {
            after.set(path, before.text(path));
        }
    }
    let fields = TYPE
        .iter()
        .chain(&PLACE)
        .map(|path| (path, before.text(path), after.text(path)));
    let labels = LABELS
        .iter()
        .map(|key| (key, before.label(key), after.label(key)));
    let annotations = ANNOTATIONS
        .iter()
        .map(|key| (key, before.annotation(key), after.annotation(key)));
    match fields
        .chain(labels)
        .chain(annotations)
        .find(|(_, old, new)| old != new)
    {
        Some((what, old, new)) => Err(format!(
            "it changed {what} from {old:?} to {new:?}, which no hook may do"
        )),
        None => Ok(after),
    }
}
