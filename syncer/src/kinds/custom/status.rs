//! A custom resource's status, as the tenant should read it.

use kubeveil_controller::{Json, Key};
use serde_json::Value;

use crate::Names;

const OWN_GENERATION: &str = "metadata.generation";

/// On a copy: the generation of the original that it was made from.
const GENERATION: &str = "kubeveil.dev/original-generation";

pub(super) fn note_generation(original: &Value, copy: &mut Value) {
    copy["metadata"]["annotations"][GENERATION] = original.at(OWN_GENERATION).to_string().into();
}

/// The copy's status, with the virtual names of `keys`, and with the original's generations.
/// `kubectl wait` reads those.
pub(super) fn translate(names: &Names, copy: &Value, keys: &[Key]) -> Value {
    let pairs: Vec<_> = keys
        .iter()
        .map(|key| (names.host_key(key).name, key.name.as_str()))
        .collect();
    let current: u64 = copy.annotation(GENERATION).parse().unwrap_or_default();
    let mut status = copy["status"].clone();
    each_leaf(&mut status, "", &mut |field, value| {
        if field == "observedGeneration" && value.is_number() {
            // A controller that is behind on the copy must read as behind on the original.
            let is_behind = value != copy.at(OWN_GENERATION);
            *value = current.saturating_sub(is_behind.into()).into();
        } else if let Some((_, name)) = pairs.iter().find(|(host, _)| value == host) {
            *value = (*name).into();
        }
    });
    status
}

fn each_leaf(value: &mut Value, field: &str, change: &mut impl FnMut(&str, &mut Value)) {
    match value {
        Value::Object(members) => {
            for (key, member) in members {
                each_leaf(member, key, change);
            }
        }
        Value::Array(items) => {
            for item in items {
                each_leaf(item, field, change);
            }
        }
        leaf => change(field, leaf),
    }
}
