//! The parts of a Namespace that are not the tenant's to set.

use kubeveil_controller::Json;
use kubeveil_proxy::Status;
use serde_json::Value;

use crate::kinds::contract::Context;
use crate::model::inert::written_key;
use crate::model::markers::{ASKED_LEVEL_LABEL, POD_SECURITY_LABEL, is_gateways, strictness};

pub(super) const MAPS: [&str; 2] = ["labels", "annotations"];

/// Refuses a change to a reserved label or annotation, as the host would store it.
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
    check_level(context, before, after)?;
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

/// A looser level is refused and not kept inert, since it would promise pods that cannot run.
fn check_level(context: &Context, before: &Value, after: &Value) -> Result<(), Status> {
    let asked = &after["metadata"]["labels"][ASKED_LEVEL_LABEL];
    if asked.is_null() || *asked == before["metadata"]["labels"][ASKED_LEVEL_LABEL] {
        return Ok(());
    }
    let markers = context.tenant.markers();
    let floor = markers.level();
    if strictness(after.label(ASKED_LEVEL_LABEL)) >= strictness(floor) {
        return Ok(());
    }
    let why = format!(
        "only the host's operator can set {POD_SECURITY_LABEL:?} to {asked}; a tenant can choose \
         {floor}, which is spec.podSecurity of the Tenant, or a stricter level"
    );
    Err(forbidden(after.name(), &why))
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

/// Whether only the host's operator may store this entry.
pub(super) fn is_reserved(context: &Context, map: &str, key: &str, value: &Value) -> bool {
    if let Some(written) = written_key(key) {
        return is_gateways(&written);
    }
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
