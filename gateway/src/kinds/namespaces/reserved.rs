//! The parts of a Namespace that are not the tenant's to set.

use kubeveil_controller::Json;
use kubeveil_proxy::Status;
use serde_json::Value;

use crate::kinds::contract::Context;

const MAPS: [&str; 2] = ["labels", "annotations"];

/// Refuses a change to a reserved label or annotation.
pub(super) fn check_unchanged(
    context: &Context,
    before: &Value,
    after: &Value,
) -> Result<(), Status> {
    for map in MAPS {
        if let Some(key) = changed_reserved_key(context, map, before, after) {
            let why = format!("only the host's operator can set or remove {key:?} in its {map}");
            return Err(forbidden(after.name(), &why));
        }
    }
    // The host's garbage collector would act on owners: delete `default`, or hold up a host
    // object's deletion.
    if after["metadata"]["ownerReferences"] != before["metadata"]["ownerReferences"] {
        return Err(forbidden(
            after.name(),
            "metadata.ownerReferences cannot be set",
        ));
    }
    // Nobody could take such a finalizer off again.
    if after["spec"]["finalizers"] != before["spec"]["finalizers"] {
        return Err(forbidden(
            after.name(),
            "spec.finalizers cannot be set; use metadata.finalizers",
        ));
    }
    Ok(())
}

/// Gives `object` the reserved keys of `stored` that it lacks: a manifest need not repeat them.
pub(super) fn fill_in(context: &Context, stored: &Value, object: &mut Value) {
    for map in MAPS {
        for (key, value) in stored["metadata"][map].as_object().into_iter().flatten() {
            if object["metadata"][map][key].is_null() && is_reserved(context, map, key, value) {
                object["metadata"][map][key] = value.clone();
            }
        }
    }
}

fn changed_reserved_key<'a>(
    context: &Context,
    map: &str,
    before: &'a Value,
    after: &'a Value,
) -> Option<&'a String> {
    let old = &before["metadata"][map];
    let new = &after["metadata"][map];
    let mut keys = [old, new]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|entries| entries.keys());
    keys.find(|key| {
        let is_reserved_in = |entries: &Value| is_reserved(context, map, key, &entries[key]);
        old[key] != new[key] && (is_reserved_in(old) || is_reserved_in(new))
    })
}

fn is_reserved(context: &Context, map: &str, key: &str, value: &Value) -> bool {
    let is_selected = |value| {
        context
            .provisioner
            .is_selected_label(&context.tenant, key, value)
    };
    context.provisioner.is_reserved_key(&context.tenant, key)
        || (map == "labels" && value.as_str().is_some_and(is_selected))
}

pub(super) fn forbidden(name: &str, why: &str) -> Status {
    Status::forbidden(format!("namespaces {name:?} is forbidden: {why}")).about(
        "",
        "namespaces",
        name,
    )
}
