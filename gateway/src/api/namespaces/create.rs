use http::{Method, StatusCode};
use kubeveil_proxy::{Call, Response, Status};
use kubeveil_translate::{BodyFormat, NameMap};
use serde_json::{Value, json};

use super::{Api, COLLECTION, Caller, dry_run, exported, for_tenant, read, reserved};
use crate::api::{copy_warnings, refusals};
use crate::provision::Markers;

const MANAGER: &str = "kubeveil";
const MAX_HOST_NAME: usize = 63;

pub(super) async fn create(api: &Api, caller: &Caller, call: &Call) -> Result<Response, Status> {
    let (mut wanted, trial) = dry_run(api, caller, call).await?;
    check_new(api, caller, &mut wanted).await?;
    if let Some(metadata) = wanted["metadata"].as_object_mut() {
        metadata.retain(|key, _| !matches!(&**key, "uid" | "creationTimestamp" | "managedFields"));
    }
    let mut call = call.clone();
    call.set_json(&wanted)?;
    let mut response = store(api, caller, &call, &wanted).await?;
    if response.status() == StatusCode::CREATED && call.request.query.get("dryRun").is_none() {
        response = claim_markers(api, caller, call, &wanted).await?;
    }
    copy_warnings(&trial, response.headers_mut());
    Ok(response)
}

/// The markers were stored under the client's field manager, whose next apply would prune them.
async fn claim_markers(
    api: &Api,
    caller: &Caller,
    create: Call,
    namespace: &Value,
) -> Result<Response, Status> {
    let name = namespace["metadata"]["name"].as_str().unwrap_or_default();
    let mut apply = Call::new(
        Method::PATCH,
        &format!("{COLLECTION}/{name}?fieldManager={MANAGER}&force=true"),
    )?;
    apply.headers = create.headers;
    let mut markers = with_markers(caller, name);
    // With a UID, an apply cannot make anew a namespace that has gone meanwhile.
    let stored = read(api, caller, name)
        .await?
        .ok_or_else(|| refusals::no_such_namespace(name))?;
    markers["metadata"]["uid"] = stored["metadata"]["uid"].clone();
    apply.set_body(BodyFormat::Apply, markers.to_string().into());
    let mut response = Status::check(for_tenant(api, caller).forward(&apply).await?).await?;
    *response.status_mut() = StatusCode::CREATED;
    Ok(response)
}

fn with_markers(caller: &Caller, name: &str) -> Value {
    let Markers {
        labels,
        annotations,
    } = Markers::of(&caller.tenant);
    let mut namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
    if !annotations.is_empty() {
        namespace["metadata"]["annotations"] = json!(annotations);
    }
    namespace
}

/// Checks a namespace that does not exist yet, adds our markers to it, and returns a call that
/// would create it with those alone.
pub(super) async fn check_new(
    api: &Api,
    caller: &Caller,
    wanted: &mut Value,
) -> Result<Call, Status> {
    let name = wanted["metadata"]["name"].as_str().unwrap_or_default();
    // The host sees it after the prefix, where a dash is fine.
    if name.starts_with('-') {
        return Err(invalid_name(
            name,
            "must start with an alphanumeric character",
        ));
    }
    if caller.tenant.is_terminating() {
        return Err(reserved::forbidden(wanted, "the tenant is being deleted"));
    }
    if caller.tenant.is_full() {
        return Err(reserved::forbidden(
            wanted,
            "the tenant has more objects than spec.objectLimit allows; delete some",
        ));
    }
    let mut bare = Call::new(
        Method::POST,
        &format!("{COLLECTION}?fieldManager={MANAGER}"),
    )?;
    bare.set_json(&with_markers(caller, name))?;
    // With whatever the host's own webhooks add to every namespace, which is not the tenant's
    // doing.
    let (baseline, _) = dry_run(api, caller, &bare).await?;
    exported::disown(caller, wanted);
    reserved::fill_in(api, caller, &baseline, wanted);
    reserved::check_unchanged(api, caller, &baseline, wanted)?;
    Ok(bare)
}

/// Sends the call that creates `namespace`, and returns once the tenant can use it.
pub(super) async fn store(
    api: &Api,
    caller: &Caller,
    call: &Call,
    namespace: &Value,
) -> Result<Response, Status> {
    let name = namespace["metadata"]["name"].as_str().unwrap_or_default();
    let host_name = caller
        .tenant
        .names
        .namespace_to_host(name)
        .unwrap_or_default();
    let reservation = api.provisioner.reserve(&caller.tenant, &host_name);
    let _reservation =
        reservation.map_err(|limit| reserved::forbidden(namespace, &limit.to_string()))?;
    let response = for_tenant(api, caller).forward(call).await?;
    if response.status() == StatusCode::CREATED && call.request.query.get("dryRun").is_none() {
        api.provisioner.prepare(&caller.tenant, &host_name).await?;
    }
    Ok(response)
}

/// The host counts the prefix, so its limit of 63 is not the one that the tenant has to keep to.
pub(super) fn with_true_length_limit(caller: &Caller, status: Status) -> Status {
    let limit = MAX_HOST_NAME - caller.tenant.name.namespace_prefix().len();
    let name = status
        .message()
        .strip_prefix("Namespace \"")
        .and_then(|rest| Some(rest.split_once('"')?.0));
    match name
        .filter(|name| status.code() == StatusCode::UNPROCESSABLE_ENTITY && name.len() > limit)
    {
        Some(name) => invalid_name(name, &format!("must be no more than {limit} characters")),
        None => status,
    }
}

fn invalid_name(name: &str, why: &str) -> Status {
    let cause = format!("Invalid value: {name:?}: {why}");
    Status::new(
        StatusCode::UNPROCESSABLE_ENTITY,
        format!("Namespace {name:?} is invalid: metadata.name: {cause}"),
    )
    .about("", "Namespace", name)
    .caused_by("metadata.name", &cause)
}
