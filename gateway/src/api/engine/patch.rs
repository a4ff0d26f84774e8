//! Patches are applied here, to the object as the tenant sees it.

use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_proxy::Status;
use kubeveil_translate::BodyFormat;
use serde_json::{Map, Value, json};

/// The lists of the stored kinds that a strategic patch merges, and the member that tells their items
/// apart. Finalizers are plain strings.
const MERGED_LISTS: [(&str, &str); 4] = [
    ("finalizers", ""),
    ("matchConditions", "name"),
    ("ownerReferences", "uid"),
    ("webhooks", "name"),
];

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
        _ => merge_strategically(&mut new, patch)?,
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

/// Merges two objects. Lists are replaced, but for those of [`MERGED_LISTS`].
fn merge_strategically(object: &mut Value, patch: &Value) -> Result<(), Status> {
    let Value::Object(members) = patch else {
        *object = patch.clone();
        return Ok(());
    };
    if !object.is_object() {
        *object = json!({});
    }
    for (key, value) in members.iter().filter(|(key, _)| !key.starts_with('$')) {
        match (value, merge_key(key)) {
            (Value::Null, _) => drop(object.as_object_mut().and_then(|all| all.remove(key))),
            (Value::Array(items), Some(by)) => merge_list(&mut object[key], items, by)?,
            _ => merge_strategically(&mut object[key], value)?,
        }
    }

    for (directive, value) in members.iter().filter(|(key, _)| key.starts_with('$')) {
        let (name, list) = directive.split_once('/').unwrap_or_default();
        let listed = value.as_array().map_or(&[][..], Vec::as_slice);
        match (name, merge_key(list)) {
            ("$deleteFromPrimitiveList", Some(_)) => {
                object.retain(list, |item| !listed.contains(item))
            }
            ("$setElementOrder", Some(by)) => object.items_mut(list).sort_by_key(|item| {
                listed
                    .iter()
                    .position(|one| identity(one, by) == identity(item, by))
                    .unwrap_or(listed.len())
            }),
            _ => {
                return Err(Status::bad_request(format!(
                    "the directive {directive} is not supported here; use a merge patch"
                )));
            }
        }
    }
    Ok(())
}

fn merge_list(list: &mut Value, patches: &[Value], by: &str) -> Result<(), Status> {
    let mut items = list.as_array().cloned().unwrap_or_default();
    if patches.len() > MAX_OPERATIONS {
        return Err(Status::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the patch has too long a list",
        ));
    }
    for patch in patches {
        match items
            .iter()
            .position(|item| identity(item, by) == identity(patch, by))
        {
            found if patch["$patch"] == "delete" => {
                drop(found.map(|position| items.remove(position)))
            }
            Some(position) => merge_strategically(&mut items[position], patch)?,
            None => {
                let mut item = Value::Null;
                merge_strategically(&mut item, patch)?;
                items.push(item);
            }
        }
    }
    *list = items.into();
    Ok(())
}

fn merge_key(list: &str) -> Option<&'static str> {
    MERGED_LISTS
        .iter()
        .find(|(name, _)| *name == list)
        .map(|(_, by)| *by)
}

fn identity<'a>(item: &'a Value, by: &str) -> &'a Value {
    if by.is_empty() { item } else { &item[by] }
}

/// The merge patch from `old` to `new`.
pub(super) fn difference(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return new.clone();
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    let mut patch = Map::from_iter(removed.map(|key| (key.clone(), Value::Null)));
    for (key, value) in new
        .iter()
        .filter(|(key, value)| old.get(*key) != Some(value))
    {
        patch.insert(
            key.clone(),
            difference(old.get(key).unwrap_or(&Value::Null), value),
        );
    }
    patch.into()
}
