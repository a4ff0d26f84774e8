//! Between a CRD as the tenant writes it and the one that the host has.

use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::schema;
use crate::guards::{CLEANUP_FINALIZER, HostConversion};
use crate::kinds::contract::{Context, Invalid, StoredRefusal, StoredWrite};
use crate::kinds::disguise::{Disguise, note};
use crate::model::api_groups::{definition_to_host, group_prefix};
use crate::model::schema::definition::{
    CATEGORIES, CLIENT_CONFIG, MOVED_FIELDS, SCOPE, SHORT_NAMES, STRATEGY, Summary, VERSIONS,
    open_version,
};
use crate::model::stored::{STORED_DOMAIN, stored_field};
use crate::model::tenant::TenantName;
use crate::model::webhook::DEFAULT_PORT;

const DISGUISE: Disguise = Disguise {
    moved: MOVED_FIELDS,
    kept: &["api-approved.kubernetes.io"],
};

const CONVERSION: &str = "spec.conversion";
const GROUP: &str = "spec.group";
const RESOURCE_VERSION: &str = "metadata.resourceVersion";
pub(super) const STORED_VERSIONS: &str = "status.storedVersions";

/// A resourceVersion that no CRD has. With it, an apply can create one, and cannot change one.
const NO_VERSION: &str = "1";

pub(super) fn to_host(context: &Context, write: StoredWrite<'_>) -> Result<Value, StoredRefusal> {
    let tenant = &context.tenant.name;
    let mut crd = DISGUISE.put_on(tenant, write)?;
    if let Some(unknown) = crd.remove(CONVERSION).and_then(|rest| first_field(&rest)) {
        return Err(Invalid::new("", format!("unknown field `{CONVERSION}{unknown}`")).into());
    }

    crd.set(
        "metadata.name",
        definition_to_host(tenant, write.new.name()),
    );
    if let Some(Value::String(group)) = crd.at_mut(GROUP) {
        group.insert_str(0, &group_prefix(tenant));
    }
    // Its manager could take it off again, and the host would then leave the objects behind.
    if write.is_partial {
        crd.retain("metadata.finalizers", |name| name != CLEANUP_FINALIZER);
    }
    tie_to_old(&mut crd, write);

    if write.new.has(SCOPE) {
        note(&mut crd, SCOPE, write.new.at(SCOPE));
    } else {
        keep_note(&mut crd, write, SCOPE);
    }
    // An apply without versions leaves the conversion to the reconciler, as it cannot add ours.
    if write.new.has(VERSIONS) {
        versions_to_host(tenant, &mut crd, write);
        conversion(context, write, crd.name()).put_on(&mut crd);
    } else {
        keep_note(&mut crd, write, VERSIONS);
    }
    Ok(crd)
}

/// What the host gets is worked out from the old CRD, so it must not land on any other.
fn tie_to_old(crd: &mut Value, write: StoredWrite<'_>) {
    let old = write.old.map(|old| old.stored.resource_version());
    match (write.new.resource_version(), old) {
        ("", Some(old)) if write.is_partial => crd.set(RESOURCE_VERSION, old),
        (_, None) if write.is_partial => crd.set(RESOURCE_VERSION, NO_VERSION),
        (given, Some(old)) if !given.is_empty() && given != old => {
            crd.set(RESOURCE_VERSION, NO_VERSION)
        }
        _ => {}
    }
}

/// For an apply that leaves out a field of `spec`: without its note, the CRD would not be counted.
///
/// A note that can only go together with its field is left alone, or this writer would conflict with the next
/// change of the field.
fn keep_note(crd: &mut Value, write: StoredWrite<'_>, field: &str) {
    let Some(old) = write.old.map(|old| &old.stored) else {
        return;
    };
    let field_key = format!("fieldsV1.f:{}", field.replace('.', ".f:"));
    let note_key = format!("f:{STORED_DOMAIN}{field}");
    let managers = old.items("metadata.managedFields").iter();
    let owners = Vec::from_iter(managers.filter(|manager| manager.has(&field_key)));
    let owns_note =
        |manager: &&Value| !manager.at("fieldsV1.f:metadata.f:annotations")[&note_key].is_null();
    let goes_only_with_field = !owners.is_empty() && owners.iter().all(owns_note);
    if !goes_only_with_field && let Some(noted) = stored_field::<Value>(old, field) {
        note(crd, field, &noted);
    }
}

fn versions_to_host(tenant: &TenantName, crd: &mut Value, write: StoredWrite<'_>) {
    let old = write.old.map_or(&Value::Null, |old| &old.stored);
    let mut summary: Summary = stored_field(old, VERSIONS).unwrap_or_default();
    if !leaves_versions(write) {
        summary = summary.after(write.new.items(VERSIONS));
    }
    note(crd, VERSIONS, &json!(summary));

    for version in crd.items_mut(VERSIONS) {
        schema::to_host(tenant, version);
    }
    for name in &summary.retired {
        // The host refuses to drop a version that is still listed as stored, as any cluster does.
        if !old.items(STORED_VERSIONS).contains(&name.as_str().into()) {
            crd.push(VERSIONS, open_version(name, false, false));
        }
    }
}

/// Any change of ours would then make this writer the manager of the versions.
fn leaves_versions(write: StoredWrite<'_>) -> bool {
    !write.is_partial
        && write
            .old
            .is_some_and(|old| old.shown.at(VERSIONS) == write.new.at(VERSIONS))
}

/// The conversion that the host should have after this write.
fn conversion(context: &Context, write: StoredWrite<'_>, host_name: &str) -> HostConversion {
    let current = write
        .old
        .map_or(HostConversion::Plain, |old| HostConversion::of(&old.stored));
    if leaves_versions(write) {
        return current;
    }
    let deciding = match write.old {
        Some(old) if write.is_partial && !write.new.has(STRATEGY) => &old.shown,
        _ => write.new,
    };
    match current {
        _ if deciding.at(STRATEGY) != "Webhook" => HostConversion::Plain,
        HostConversion::Relayed(_) => current,
        _ => HostConversion::Relayed(context.provisioner.relay_for(host_name)),
    }
}

/// The host's discovery goes by the rest of the status, so only the stored versions can be written.
pub(super) fn status_to_host(tenant: &TenantName, write: StoredWrite<'_>) -> Value {
    let mut crd = match write.old.filter(|_| !write.is_partial) {
        Some(old) => old.stored.clone(),
        None => json!({"apiVersion": write.new["apiVersion"], "kind": write.new["kind"]}),
    };
    crd.set(
        "metadata.name",
        definition_to_host(tenant, write.new.name()),
    );
    for path in [RESOURCE_VERSION, STORED_VERSIONS] {
        crd.set(path, write.new.at(path).clone());
    }
    tie_to_old(&mut crd, write);
    crd
}

pub(super) fn to_virtual(tenant: &TenantName, crd: &mut Value) {
    let prefix = group_prefix(tenant);
    let is_whole = crd.has("spec");
    if is_whole {
        HostConversion::Plain.put_on(crd);
        let retired = stored_field::<Summary>(crd, VERSIONS)
            .unwrap_or_default()
            .retired;
        crd.retain(VERSIONS, |version| {
            !retired.iter().any(|name| version["name"] == **name)
        });
        for version in crd.items_mut(VERSIONS) {
            schema::to_virtual(tenant, version);
        }
    }
    for manager in crd.items_mut("metadata.managedFields") {
        manager.remove("fieldsV1.f:spec.f:conversion");
    }
    DISGUISE.take_off(crd);

    for path in ["metadata.name", GROUP] {
        if let Some(Value::String(text)) = crd.at_mut(path) {
            *text = text.replacen(&prefix, "", 1);
        }
    }
    for condition in crd.items_mut("status.conditions") {
        if let Some(Value::String(text)) = condition.at_mut("message") {
            *text = text.replace(&prefix, "");
        }
    }
    if is_whole {
        fill_in(crd);
    }
}

/// What the host would have made of the fields that it has not seen.
fn fill_in(crd: &mut Value) {
    if !crd.has(STRATEGY) {
        crd.set(STRATEGY, "None");
    }
    if let Some(service) = crd
        .at_mut(&format!("{CLIENT_CONFIG}.service"))
        .filter(|service| !service.has("port"))
    {
        service.set("port", DEFAULT_PORT);
    }
    if !crd.text("status.acceptedNames.plural").is_empty() {
        crd.set(
            "status.acceptedNames.shortNames",
            crd.at(SHORT_NAMES).clone(),
        );
        crd.set(
            "status.acceptedNames.categories",
            crd.at(CATEGORIES).clone(),
        );
    }
}

/// The path of any value that is left in these nested objects.
fn first_field(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Object(members) => members
            .iter()
            .find_map(|(key, member)| Some(format!(".{key}{}", first_field(member)?))),
        _ => Some(String::new()),
    }
}
