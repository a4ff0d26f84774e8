//! Checks what the host never sees of a CRD as it was written, and what would harm the host.

use kubeveil_controller::Json;
use kubeveil_program::dns_names;
use serde_json::Value;

use super::encoding::STORED_VERSIONS;
use crate::directory::TenantEntry;
use crate::guards::CLEANUP_FINALIZER;
use crate::kinds::contract::{Invalid, StoredRefusal, StoredWrite, require};
use crate::model::api_groups::{HIDDEN_VERSION, is_reserved_group};
use crate::model::schema::definition::{
    CATEGORIES, CLIENT_CONFIG, REVIEW_VERSIONS, SHORT_NAMES, STRATEGY, VERSIONS,
};
use crate::model::webhook::{Target, review_version};

const WEBHOOK: &str = "spec.conversion.webhook";

// Every replica keeps these in memory.
const MAX_NAMES: usize = 32;
const MAX_WEBHOOK_BYTES: usize = 48 << 10;

/// The JSON parser stops at 128 levels, and a watch event adds some.
const MAX_DEPTH: usize = 120;

/// Those of Kubernetes' own kinds. To kubectl, any resource's name comes before a short name, so a
/// tenant's kind would take their place for the host's users.
const BUILT_IN_SHORT_NAMES: &[&str] = &[
    "cj", "cm", "crd", "crds", "cs", "csr", "deploy", "ds", "ep", "ev", "hpa", "ing", "ip",
    "limits", "netpol", "no", "ns", "pc", "pdb", "po", "pv", "pvc", "quota", "rc", "rs", "sa",
    "sc", "sts", "svc", "vac",
];

pub(super) fn check(tenant: &TenantEntry, write: StoredWrite<'_>) -> Result<(), StoredRefusal> {
    let crd = write.new;
    if tenant.is_terminating() {
        return Err(StoredRefusal::Forbidden(
            "the tenant is being deleted".into(),
        ));
    }
    check_name(crd.name())?;
    check_resource_names(crd)?;
    check_names(crd, SHORT_NAMES)?;
    check_names(crd, CATEGORIES)?;
    check_versions(crd.items(VERSIONS))?;
    check_conversion(tenant, write)?;

    // Without it, the host would keep the objects where nobody can see, count or delete them.
    let is_cleaning = |crd: &Value| {
        crd.items("metadata.finalizers")
            .contains(&CLEANUP_FINALIZER.into())
    };
    if !write.is_partial
        && write
            .old
            .is_some_and(|old| is_cleaning(&old.shown) && old.shown.is_terminating())
        && !is_cleaning(crd)
    {
        return Err(StoredRefusal::Forbidden(format!(
            "the finalizer {CLEANUP_FINALIZER} must stay; remove the finalizers of the CRD's objects instead"
        )));
    }
    Ok(())
}

/// The host would also take the versions that the tenant does not see, and could then not drop them.
pub(super) fn check_status(write: StoredWrite<'_>) -> Result<(), Invalid> {
    let Some(old) = write.old else {
        return Ok(());
    };
    for (index, name) in write.new.items(STORED_VERSIONS).iter().enumerate() {
        require(
            old.shown
                .items(VERSIONS)
                .iter()
                .any(|version| version["name"] == *name),
            &format!("{STORED_VERSIONS}[{index}]"),
            &format!("Invalid value: {name}: must appear in spec.versions"),
        )?;
    }
    Ok(())
}

/// The host checks that the name is the plural and the group.
fn check_name(name: &str) -> Result<(), StoredRefusal> {
    require(!name.is_empty(), "metadata.name", "Required value")?;
    let group = name.split_once('.').map_or("", |(_, group)| group);
    require(
        dns_names::is_subdomain(name) && group.contains('.'),
        "metadata.name",
        &format!(
            "Invalid value: {name:?}: must be spec.names.plural+\".\"+spec.group, and the group a domain with at least one dot"
        ),
    )?;
    if is_reserved_group(group) {
        return Err(StoredRefusal::Forbidden(format!(
            "the host serves the API group {group} itself"
        )));
    }
    Ok(())
}

fn check_resource_names(crd: &Value) -> Result<(), Invalid> {
    for field in [
        "spec.names.plural",
        "spec.names.singular",
        "spec.names.kind",
    ] {
        let name = crd.text(field);
        require(
            !BUILT_IN_SHORT_NAMES.contains(&name.to_lowercase().as_str()),
            field,
            &format!("Invalid value: {name:?}: is the short name of a built-in kind"),
        )?;
    }
    Ok(())
}

fn check_names(crd: &Value, field: &str) -> Result<(), Invalid> {
    let names = crd.items(field);
    let is_list = crd.at(field).is_array() || !crd.has(field);
    let why = format!("Invalid value: must be a list of at most {MAX_NAMES} names");
    require(is_list && names.len() <= MAX_NAMES, field, &why)?;
    for (index, name) in names.iter().enumerate() {
        let is_label =
            |name: &str| dns_names::is_label(name) && name.starts_with(char::is_alphabetic);
        require(
            name.as_str().is_some_and(is_label),
            &format!("{field}[{index}]"),
            &format!("Invalid value: {name}: must be a DNS-1035 label"),
        )?;
    }
    Ok(())
}

fn check_versions(versions: &[Value]) -> Result<(), Invalid> {
    let number = |name: &str| name.strip_prefix('v')?.parse::<u64>().ok();
    for (index, version) in versions.iter().enumerate() {
        require(
            number(version.text("name")) < number(HIDDEN_VERSION),
            &format!("{VERSIONS}[{index}].name"),
            &format!("Invalid value: must sort below {HIDDEN_VERSION}"),
        )?;
        require(
            depth(version) + 3 <= MAX_DEPTH,
            &format!("{VERSIONS}[{index}].schema"),
            "Invalid value: it is nested too deep",
        )?;
    }
    Ok(())
}

fn check_conversion(tenant: &TenantEntry, write: StoredWrite<'_>) -> Result<(), StoredRefusal> {
    let old = write.old.map_or(&Value::Null, |old| &old.shown);
    // What an apply leaves out may be another manager's, and stay.
    let merged = |field| match write.new.at(field) {
        Value::Null if write.is_partial => old.at(field),
        given => given,
    };
    let webhook = write.new.at(WEBHOOK);
    match merged(STRATEGY) {
        strategy if strategy == "Webhook" => {}
        strategy if strategy.is_null() || strategy == "None" => {
            let why = "Forbidden: should not be set when strategy is not set to Webhook";
            return Ok(require(webhook.is_null(), WEBHOOK, why)?);
        }
        other => {
            let why =
                format!("Unsupported value: {other}: supported values: \"None\", \"Webhook\"");
            return Err(Invalid::new(STRATEGY, why).into());
        }
    }

    require(
        webhook.to_string().len() <= MAX_WEBHOOK_BYTES,
        WEBHOOK,
        "Too long: the limit is 48 KiB",
    )?;
    let versions = merged(REVIEW_VERSIONS)
        .as_array()
        .filter(|all| all.iter().all(Value::is_string));
    require(
        versions.and_then(|all| review_version(all)).is_some(),
        REVIEW_VERSIONS,
        "Invalid value: must include at least one of v1, v1beta1",
    )?;

    let mut config = merged(CLIENT_CONFIG).clone();
    if write.is_partial && !config.has("url") && !config.has("service.name") {
        let given = std::mem::replace(&mut config, old.at(CLIENT_CONFIG).clone());
        json_patch::merge(&mut config, &given);
    }
    let target = Target::parse(&config)
        .map_err(|flaw| Invalid::new(&format!("{CLIENT_CONFIG}{}", flaw.field), flaw.why))?;
    // A host that is no longer allowed is never dialled, and must not keep the CRD from being changed.
    if config["url"] != old.at(CLIENT_CONFIG)["url"] {
        target
            .check_allowed(&tenant.spec().allow)
            .map_err(StoredRefusal::Forbidden)?;
    }
    Ok(())
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
