//! The parts of a Namespace that are not the tenant's to set.

use kubeveil_proxy::Status;
use serde_json::Value;

use super::{Api, Caller};

const MAPS: [&str; 2] = ["labels", "annotations"];

/// Refuses a change to a reserved label or annotation.
pub(super) fn check_unchanged(
    api: &Api,
    caller: &Caller,
    before: &Value,
    after: &Value,
) -> Result<(), Status> {
    for map in MAPS {
        let (old, new) = (&before["metadata"][map], &after["metadata"][map]);
        let mut keys = [old, new]
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(|entries| entries.keys());
        if let Some(key) = keys.find(|key| {
            old[key] != new[key]
                && [old, new]
                    .iter()
                    .any(|all| is_reserved(api, caller, map, key, &all[key]))
        }) {
            return Err(forbidden(
                after,
                &format!("only the host's operator can set or remove {key:?} in its {map}"),
            ));
        }
    }
    // The host's garbage collector would act on them: delete `default`, or hold up a host object's
    // deletion.
    if after["metadata"]["ownerReferences"] != before["metadata"]["ownerReferences"] {
        return Err(forbidden(after, "metadata.ownerReferences cannot be set"));
    }
    // Nobody could take such a finalizer off again.
    if after["spec"]["finalizers"] != before["spec"]["finalizers"] {
        return Err(forbidden(
            after,
            "spec.finalizers cannot be set; use metadata.finalizers",
        ));
    }
    Ok(())
}

/// Gives `object` the reserved keys of `stored` that it lacks: a manifest need not repeat them.
pub(super) fn fill_in(api: &Api, caller: &Caller, stored: &Value, object: &mut Value) {
    for map in MAPS {
        for (key, value) in stored["metadata"][map].as_object().into_iter().flatten() {
            if object["metadata"][map][key].is_null() && is_reserved(api, caller, map, key, value) {
                object["metadata"][map][key] = value.clone();
            }
        }
    }
}

fn is_reserved(api: &Api, caller: &Caller, map: &str, key: &str, value: &Value) -> bool {
    let is_selected = |value| {
        api.provisioner
            .is_selected_label(&caller.tenant, key, value)
    };
    api.provisioner.is_reserved_key(&caller.tenant, key)
        || (map == "labels" && value.as_str().is_some_and(is_selected))
}

pub(super) fn forbidden(namespace: &Value, why: &str) -> Status {
    let name = namespace["metadata"]["name"].as_str().unwrap_or_default();
    Status::forbidden(format!("namespaces {name:?} is forbidden: {why}")).about(
        "",
        "namespaces",
        name,
    )
}
