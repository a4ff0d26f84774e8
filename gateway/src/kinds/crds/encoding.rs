//! Between a CRD as the tenant writes it and the one that the host has.

use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::schema;
use crate::guards::{is_relayed, set_relay};
use crate::kinds::contract::{Context, Invalid, StoredRefusal, StoredWrite};
use crate::kinds::disguise::{Disguise, note};
use crate::model::api_groups::{definition_to_host, group_prefix};
use crate::model::schema::definition::{
    CATEGORIES, CLIENT_CONFIG, MOVED_FIELDS, SCOPE, SHORT_NAMES, STRATEGY, Summary, VERSIONS,
};
use crate::model::tenant::TenantName;
use crate::model::webhook::DEFAULT_PORT;

const DISGUISE: Disguise = Disguise {
    moved: MOVED_FIELDS,
    kept: &["api-approved.kubernetes.io"],
};

const CONVERSION: &str = "spec.conversion";
const GROUP: &str = "spec.group";
const STORED_VERSIONS: &str = "status.storedVersions";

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
    if write.new.has(SCOPE) {
        note(&mut crd, SCOPE, write.new.at(SCOPE));
    }
    // An apply without versions leaves the conversion to the reconciler, as it cannot add ours.
    if write.new.has(VERSIONS) {
        note(
            &mut crd,
            VERSIONS,
            &json!(Summary::of(write.new.items(VERSIONS))),
        );
        for version in crd.items_mut(VERSIONS) {
            schema::to_host(tenant, version);
        }
        let relay = relay(context, write, crd.name())?;
        set_relay(&mut crd, relay);
    }
    Ok(crd)
}

/// The conversion that the host should have after this write, if it is by the gateway.
fn relay(
    context: &Context,
    write: StoredWrite<'_>,
    host_name: &str,
) -> Result<Option<Value>, StoredRefusal> {
    let old = write.old.map_or(&Value::Null, |old| &old.shown);
    let current = write
        .old
        .map(|old| &old.stored)
        .filter(|stored| is_relayed(stored));
    let current = current.map(|stored| stored.at(CONVERSION).clone());
    // Our version would make this writer the manager of the versions, though it left them alone.
    if !write.is_partial && old.at(VERSIONS) == write.new.at(VERSIONS) {
        return Ok(current);
    }

    let deciding = if write.is_partial && !write.new.has(STRATEGY) {
        old
    } else {
        write.new
    };
    if deciding.at(STRATEGY) != "Webhook" {
        return Ok(None);
    }
    match current {
        Some(current) => Ok(Some(current)),
        None => Ok(Some(context.provisioner.relay_for(host_name))),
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
    for path in ["metadata.resourceVersion", STORED_VERSIONS] {
        crd.set(path, write.new.at(path).clone());
    }
    crd
}

pub(super) fn to_virtual(tenant: &TenantName, crd: &mut Value) {
    let prefix = group_prefix(tenant);
    let is_whole = crd.has("spec");
    if is_whole {
        set_relay(crd, None);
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
