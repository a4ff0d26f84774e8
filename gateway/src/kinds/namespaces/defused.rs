//! Moves the reserved labels and annotations that a tenant writes to inert keys.
//!
//! This only spares the tenant a refusal. Whatever it misses, [`super::reserved`] refuses.

use kubeveil_controller::Json;
use serde_json::Value;

use super::reserved::{MAPS, is_reserved};
use crate::kinds::contract::Context;
use crate::model::inert::{key_to_host, written_key};
use crate::model::markers::{ASKED_LEVEL_LABEL, is_gateways};

/// What a write says of the keys that it does not name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    /// They go.
    Whole,
    /// They stay, and a null removes a key.
    Merge,
    /// They go if no other field manager has them.
    Apply,
}

pub(super) fn defuse(context: &Context, extent: Extent, written: &mut Value, stored: &Value) {
    for map in MAPS {
        let Some(Value::Object(entries)) = written.at_mut(&format!("metadata.{map}")) else {
            continue;
        };
        let stored = &stored["metadata"][map];
        for (key, value) in entries.clone() {
            // A key with `$` is a directive of a strategic merge patch.
            if is_gateways(&key) || key.starts_with('$') {
                continue;
            }
            let inert = key_to_host(&key);
            let was_inert = !stored[&inert].is_null();
            let real = &stored[&key];
            let is_the_hosts = !real.is_null() && is_reserved(context, map, &key, real);

            let is_inert = if value.is_null() || value == *real {
                was_inert && is_the_hosts
            } else {
                is_the_hosts || is_reserved(context, map, &key, &value)
            };
            if is_inert {
                entries.remove(&key);
                if extent == Extent::Merge && !is_the_hosts {
                    entries.insert(key, Value::Null);
                }
                entries.insert(inert, value);
            } else if was_inert && extent == Extent::Merge {
                entries.insert(inert, Value::Null);
            } else if was_inert && extent == Extent::Apply {
                // Another manager may hold the inert key, whose old value would hide the new one.
                entries.insert(inert, value);
            }
        }
    }
}

/// One for each entry that this write has made inert.
pub(super) fn warnings(before: &Value, after: &Value) -> Vec<String> {
    let mut warnings = Vec::new();
    for map in MAPS {
        for (key, value) in after.entries(&format!("metadata.{map}")) {
            if let Some(written) = written_key(key)
                && key != ASKED_LEVEL_LABEL
                && before["metadata"][map][key] != value
                && after["metadata"][map][&written] != value
            {
                warnings.push(format!(
                    "metadata.{map}: {written} is reserved on the host, so it reads back but has \
                     no effect there; see spec.allow.namespaceLabels of the Tenant"
                ));
            }
        }
    }
    warnings
}
