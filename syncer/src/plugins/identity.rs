//! What no hook may change, because the syncer would then write to another object, or lose track of
//! this one.

use kubeveil_controller::Json;
use serde_json::Value;

use crate::{BoxError, names::markers, resources::paths};

const TYPE: [&str; 2] = ["apiVersion", "kind"];
/// The last two are the preconditions of a write.
const PLACE: [&str; 4] = [
    paths::NAME,
    paths::NAMESPACE,
    paths::UID,
    paths::RESOURCE_VERSION,
];
const LABELS: [&str; 2] = [markers::MANAGED_BY, markers::NAMESPACE];
const ANNOTATIONS: [&str; 4] = [
    markers::OBJECT_NAME,
    markers::OBJECT_NAMESPACE,
    markers::OBJECT_UID,
    markers::OBJECT_KIND,
];

/// Returns a hook's answer if it is still the object that the hook was given.
pub(super) fn confirm(before: &Value, mut after: Value) -> Result<Value, BoxError> {
    check_form(&after)?;

    // Go's typed objects leave these out.
    for path in TYPE {
        if !after.has(path) {
            after.set(path, before.text(path));
        }
    }

    for path in TYPE.into_iter().chain(PLACE) {
        check_unchanged(path, before.text(path), after.text(path))?;
    }
    for key in LABELS {
        check_unchanged(key, before.label(key), after.label(key))?;
    }
    for key in ANNOTATIONS {
        check_unchanged(key, before.annotation(key), after.annotation(key))?;
    }
    Ok(after)
}

fn check_form(answer: &Value) -> Result<(), String> {
    if !answer["metadata"].is_object() {
        return Err("its answer is no Kubernetes object".into());
    }
    for path in [paths::LABELS, paths::ANNOTATIONS] {
        let map = answer.at(path).as_object();
        let has_only_strings = map.is_some_and(|map| map.values().all(Value::is_string));
        if answer.has(path) && !has_only_strings {
            return Err(format!("in its answer, {path} is no map of strings"));
        }
    }
    Ok(())
}

fn check_unchanged(what: &str, old: &str, new: &str) -> Result<(), String> {
    if old == new {
        return Ok(());
    }
    Err(format!(
        "it changed {what} from {old:?} to {new:?}, which no hook may do"
    ))
}
