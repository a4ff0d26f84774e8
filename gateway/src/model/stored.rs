//! The form in which the host holds a tenant's objects of a *stored* kind.
//!
//! Such an object is one of the same kind that says nothing: each field of its content is JSON in
//! an annotation. So it keeps its labels, watches and field managers, and has no effect on the
//! host.

use kubeveil_controller::Json;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Of our label and annotations. Each field has its own annotation, and so its own field manager.
pub(crate) const STORED_DOMAIN: &str = "stored.kubeveil.dev/";

/// A name becomes a part of other names.
const MAX_NAME: usize = 200;

/// Why a stored object cannot have this name, in the API server's words.
pub(crate) fn name_problem(name: &str) -> Option<String> {
    if name.is_empty() {
        return Some("Required value".into());
    }
    let is_usable =
        name.len() <= MAX_NAME && !name.contains(['/', '%']) && !matches!(name, "." | "..");
    (!is_usable).then(|| {
        format!("Invalid value: {name:?}: must be a path segment of at most {MAX_NAME} bytes")
    })
}

/// One field of a stored object. What cannot be read grants nothing.
pub(crate) fn stored_field<T: DeserializeOwned>(object: &Value, field: &str) -> Option<T> {
    let text = object.annotation(&format!("{STORED_DOMAIN}{field}"));
    if text.is_empty() {
        return None;
    }
    serde_json::from_str(text)
        .inspect_err(|error| {
            tracing::warn!("ignoring the damaged {field} of a tenant's object: {error}")
        })
        .ok()
}
