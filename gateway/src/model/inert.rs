//! Keys of labels and annotations that nothing on the host acts on.

use kubeveil_controller::Json;
use serde_json::Value;

use super::markers::{POD_SECURITY_LABEL, strictness};

/// `a.io/b` is stored as `a.io.inert.kubeveil.dev/b`, and `b` as `inert.kubeveil.dev/b`.
pub(crate) const INERT_DOMAIN: &str = "inert.kubeveil.dev";

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(crate) fn key_to_host(key: &str) -> String {
    match key.split_once('/') {
        Some((domain, name)) => format!("{domain}.{INERT_DOMAIN}/{name}"),
        None => format!("{INERT_DOMAIN}/{key}"),
    }
}

/// The key that an inert one stands for. `None` for any other key.
pub(crate) fn written_key(key: &str) -> Option<String> {
    let (domain, name) = key.split_once('/')?;
    match domain.strip_suffix(INERT_DOMAIN)? {
        "" => Some(name.into()),
        own => Some(format!("{}/{name}", own.strip_suffix('.')?)),
    }
}

/// Gives a Namespace's inert labels and annotations the keys that its tenant wrote, over those of
/// the host. Returns whether it had any.
pub(crate) fn reveal_keys(namespace: &mut Value) -> bool {
    let enforced = namespace.label(POD_SECURITY_LABEL).to_owned();
    let has_any = rename_metadata(namespace) | rename_last_applied(namespace);
    for manager in namespace.items_mut("metadata.managedFields") {
        for map in ["f:labels", "f:annotations"] {
            rename(manager.at_mut(&format!("fieldsV1.f:metadata.{map}")), "f:");
        }
    }

    // The operator may since have tightened the whole tenant past what it asked for.
    if strictness(&enforced) > strictness(namespace.label(POD_SECURITY_LABEL)) {
        namespace["metadata"]["labels"][POD_SECURITY_LABEL] = enforced.into();
    }
    has_any
}

fn rename_metadata(object: &mut Value) -> bool {
    rename(object.at_mut("metadata.labels"), "") | rename(object.at_mut("metadata.annotations"), "")
}

/// On a server-side apply by kubectl, the host writes this annotation from the manifest that it
/// got. The next client-side apply would remove the inert keys that it finds there.
fn rename_last_applied(object: &mut Value) -> bool {
    let applied = object.annotation(LAST_APPLIED);
    if applied.contains(INERT_DOMAIN)
        && let Ok(mut applied) = serde_json::from_str::<Value>(applied)
        && rename_metadata(&mut applied)
    {
        object["metadata"]["annotations"][LAST_APPLIED] = format!("{applied}\n").into();
        return true;
    }
    false
}

fn rename(map: Option<&mut Value>, prefix: &str) -> bool {
    let Some(Value::Object(entries)) = map else {
        return false;
    };
    let renames: Vec<_> = entries
        .keys()
        .filter_map(|key| Some((key.clone(), written_key(key.strip_prefix(prefix)?)?)))
        .collect();
    for (inert, written) in &renames {
        let value = entries.remove(inert).unwrap_or_default();
        entries.insert(format!("{prefix}{written}"), value);
    }
    !renames.is_empty()
}
