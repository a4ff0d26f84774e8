use http::StatusCode;
use kubeveil_proxy::{Call, Response, Status};
use kubeveil_translate::{BodyFormat, Verb};
use serde_json::{Value, json};

use super::{Api, Caller, create, dry_run, exported, for_tenant, read, reserved};
use crate::api::refusals;

/// How often a write starts over because someone else changed the namespace meanwhile.
const ATTEMPTS: usize = 10;

/// A `PUT` or `PATCH`. An apply makes a missing namespace only if the caller `may_create`.
pub(super) async fn update(
    api: &Api,
    caller: &Caller,
    call: &Call,
    name: &str,
    may_create: bool,
) -> Result<Response, Status> {
    let mut stored = read(api, caller, name).await?;
    let is_creation = may_create
        && stored.is_none()
        && call.request.verb == Verb::Patch
        && call.body_format()? == BodyFormat::Apply;
    if is_creation {
        if let Some(trial) = create_for_apply(api, caller, call).await? {
            return Ok(trial);
        }
        stored = read(api, caller, name).await?;
    }
    for _ in 0..ATTEMPTS {
        let before = stored.ok_or_else(|| refusals::no_such_namespace(name))?;
        let mut result = checked_write(api, caller, call, &before).await;
        // Only a refusal is certain to have written nothing.
        let code = result.as_ref().map_or_else(Status::code, Response::status);
        if matches!(
            code,
            StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY
        ) {
            stored = read(api, caller, name).await?;
            if stored.as_ref().map(version) != Some(version(&before)) {
                continue;
            }
        }
        if let (Ok(response), true) = (&mut result, is_creation && code == StatusCode::OK) {
            *response.status_mut() = StatusCode::CREATED;
        }
        return result;
    }
    Err(Status::new(
        StatusCode::CONFLICT,
        format!("the namespace {name:?} keeps changing; try again"),
    ))
}

/// Makes the namespace with our markers alone, so that the apply that follows owns just its own
/// fields. For a dry run it makes nothing, and returns the answer.
async fn create_for_apply(
    api: &Api,
    caller: &Caller,
    call: &Call,
) -> Result<Option<Response>, Status> {
    let (mut wanted, _) = dry_run(api, caller, call).await?;
    let bare = create::check_new(api, caller, &mut wanted).await?;
    if call.request.query.get("dryRun").is_some() {
        return Ok(Some(kubeveil_proxy::Body::json_response(
            StatusCode::CREATED,
            &wanted,
        )));
    }
    match Status::check(create::store(api, caller, &bare, &wanted).await?).await {
        // Someone else was first, and the apply goes on top of theirs.
        Err(status) if status.code() != StatusCode::CONFLICT => Err(status),
        _ => Ok(None),
    }
}

/// The write is tied to the version that was checked, since a patch can do something else to
/// another.
async fn checked_write(
    api: &Api,
    caller: &Caller,
    call: &Call,
    before: &Value,
) -> Result<Response, Status> {
    let mut call = call.clone();
    let after = if call.request.verb == Verb::Patch {
        tie_patch(caller, &mut call, before)?;
        dry_run(api, caller, &call).await?.0
    } else {
        let (mut after, _) = dry_run(api, caller, &call).await?;
        if version(&after) != version(before) {
            return Err(Status::new(
                StatusCode::CONFLICT,
                "the namespace has changed",
            ));
        }
        exported::disown(caller, &mut after);
        reserved::fill_in(api, caller, before, &mut after);
        call.set_json(&after)?;
        after
    };
    reserved::check_unchanged(api, caller, before, &after)?;
    for_tenant(api, caller).forward(&call).await
}

fn tie_patch(caller: &Caller, call: &mut Call, before: &Value) -> Result<(), Status> {
    let version = version(before);
    let (format, json) = call.body_format()?.without_yaml(call.body().clone())?;
    let mut patch = serde_json::from_slice(&json)
        .map_err(|cause| Status::bad_request(format!("invalid JSON: {cause}")))?;
    if format == BodyFormat::Apply || exported::is_from_manifest(&patch, before) {
        exported::disown(caller, &mut patch);
    }
    match &mut patch {
        Value::Array(operations) if format == BodyFormat::JsonPatch => {
            operations.insert(
                0,
                json!({"op": "test", "path": "/metadata/resourceVersion", "value": version}),
            );
        }
        Value::Object(members) => {
            let metadata = members
                .entry("metadata")
                .or_insert(json!({}))
                .as_object_mut();
            let metadata = metadata
                .ok_or_else(|| Status::bad_request("a patch's metadata must be an object"))?;
            match metadata.insert("resourceVersion".into(), version.clone()) {
                Some(own) if own != *version && own.as_str().is_some_and(|own| !own.is_empty()) => {
                    let message = "the object has been modified; please apply your changes to the latest version and try again";
                    return Err(Status::new(StatusCode::CONFLICT, message));
                }
                _ => {}
            }
        }
        _ => {
            return Err(Status::bad_request(
                "the patch does not have the shape that its type calls for",
            ));
        }
    }
    call.set_body(format, patch.to_string().into());
    Ok(())
}

fn version(namespace: &Value) -> &Value {
    &namespace["metadata"]["resourceVersion"]
}
