//! Patches are applied here, to the object as the tenant sees it.

use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_proxy::Status;
use kubeveil_translate::BodyFormat;
use serde_json::Value;

const FINALIZERS: &str = "metadata.finalizers";
const OWNERS: &str = "metadata.ownerReferences";

const MAX_OPERATIONS: usize = 200;

/// `max_bytes` is the size of the largest request that could have given the result whole.
pub(super) fn apply(
    format: BodyFormat,
    old: &Value,
    patch: &Value,
    max_bytes: usize,
) -> Result<Value, Status> {
    let mut new = old.clone();
    match format {
        BodyFormat::JsonPatch => operate(&mut new, patch, max_bytes)?,
        BodyFormat::MergePatch => json_patch::merge(&mut new, patch),
        _ => merge_strategically(&mut new, patch.clone())?,
    }
    // Without one, the write would overwrite what others have changed meanwhile.
    if new.is_object() && new.resource_version().is_empty() {
        new.set("metadata.resourceVersion", old.resource_version());
    }
    Ok(new)
}

fn operate(object: &mut Value, patch: &Value, max_bytes: usize) -> Result<(), Status> {
    let operations: json_patch::Patch = serde_json::from_value(patch.clone())
        .map_err(|cause| Status::bad_request(cause.to_string()))?;
    let too_large = || {
        Status::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the patch, or what it makes, is too large",
        )
    };
    if operations.len() > MAX_OPERATIONS {
        return Err(too_large());
    }
    for operation in operations.chunks(1) {
        json_patch::patch(object, operation).map_err(|cause| {
            Status::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                format!("the patch does not apply: {cause}"),
            )
        })?;
        // Each `copy` can double the object. Reading it again also bounds its depth.
        let text = object.to_string();
        if text.len() > 2 * max_bytes || serde_json::from_str::<Value>(&text).is_err() {
            return Err(too_large());
        }
    }
    Ok(())
}

/// In the stored kinds only two lists, both in the metadata, are merged and not replaced.
fn merge_strategically(object: &mut Value, mut patch: Value) -> Result<(), Status> {
    let removed = patch.remove("metadata.$deleteFromPrimitiveList/finalizers");
    for order in ["finalizers", "ownerReferences"] {
        patch.remove(&format!("metadata.$setElementOrder/{order}"));
    }

    merge_finalizers(
        object,
        patch.items(FINALIZERS),
        &removed.unwrap_or_default(),
    );
    merge_owners(object, patch.items(OWNERS));
    // A null stays in the patch, where it removes the whole list.
    for list in [FINALIZERS, OWNERS] {
        if patch.at(list).is_array() {
            patch.remove(list);
        }
    }
    if has_directive(&patch) {
        return Err(Status::bad_request(
            "this directive is not supported here; use a merge patch",
        ));
    }
    json_patch::merge(object, &patch);
    Ok(())
}

fn merge_finalizers(object: &mut Value, added: &[Value], removed: &Value) {
    for finalizer in added {
        if !object.items(FINALIZERS).contains(finalizer) {
            object.push(FINALIZERS, finalizer.clone());
        }
    }
    let removed = removed.as_array().map_or(&[][..], Vec::as_slice);
    object.retain(FINALIZERS, |finalizer| !removed.contains(finalizer));
}

/// Owners are matched by their UID.
fn merge_owners(object: &mut Value, owners: &[Value]) {
    for owner in owners {
        let is_same = |old: &Value| old["uid"] == owner["uid"];
        let old = object.items(OWNERS).iter().find(|old| is_same(old));
        let mut merged = old.cloned().unwrap_or_default();
        json_patch::merge(&mut merged, owner);

        object.retain(OWNERS, |old| !is_same(old));
        if owner["$patch"] != "delete" {
            object.push(OWNERS, merged);
        }
    }
}

fn has_directive(patch: &Value) -> bool {
    patch.as_object().is_some_and(|members| {
        members
            .iter()
            .any(|(key, value)| key.starts_with('$') || has_directive(value))
    })
}
