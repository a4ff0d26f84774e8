//! Writes of Roles. One that says more than its tenant has is stored cut down, and reads back whole:
//! see [`kubeveil_translate::WrittenRules`]. Every write goes to the host as the caller.

use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kubeveil_controller::Json;
use kubeveil_proxy::{Call, Response, Route, Status};
use kubeveil_translate::{BodyFormat, Resource, Verb, WrittenRules};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::authorized::get_of;
use super::parsing::{inspect_refusal, parse_body, room_to_parse, warn};
use super::patch;
use crate::api::caller::Caller;
use crate::api::refusals;
use crate::api::services::Services;
use crate::kinds::{MAX_PARSED_BYTES, decode_role, read_role_rules};
use crate::model::rbac::{Action, RBAC_GROUP, narrowed};
use crate::model::schema::what_is_cut;

/// How long the host may take to see the admins' rights on a new API group.
const BINDING_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
const ESCALATION: &str = "is attempting to grant RBAC permissions not currently held";

pub(super) fn is_write(verb: Verb, resource: &Resource) -> bool {
    matches!(verb, Verb::Create | Verb::Update | Verb::Patch) && resource.is(RBAC_GROUP, "roles")
}

/// The Role goes as it is first, since the operator may have given the caller more than admins have.
pub(super) async fn write(
    services: &Services,
    caller: &Caller,
    call: &mut Call,
) -> Result<Response, Status> {
    let route = caller.route(&services.upstream);
    let mut room = None;
    if call.body_format()? == BodyFormat::JsonPatch {
        room = Some(room_to_parse(call, MAX_PARSED_BYTES).await?);
        *call = as_merge_patch(route, call).await?;
    }
    let (plain, is_escalation) = attempt(route, call).await?;
    // An apply of the very rules that another manager has written conflicts with their stored form.
    let is_conflict =
        plain.status() == StatusCode::CONFLICT && call.body_format()? == BodyFormat::Apply;
    if !is_escalation && !is_conflict {
        return Ok(plain);
    }

    let _room = match room {
        Some(room) => room,
        None => room_to_parse(call, MAX_PARSED_BYTES).await?,
    };
    let Some((mut role, written)) = with_rules(route, call).await? else {
        return Ok(plain);
    };
    let ceiling = caller.schema.ceiling()?;
    role["rules"] = json!(narrowed(&written, ceiling));
    let mut cut_down = call.clone();
    let format = call.body_format()?;
    cut_down.set_body(
        if call.request.verb == Verb::Patch {
            format
        } else {
            BodyFormat::Json
        },
        role.to_string().into(),
    );

    let declare = Action::new(
        WrittenRules::VERB,
        WrittenRules::GROUP,
        WrittenRules::RESOURCE,
    );
    let deadline = Instant::now() + BINDING_TIMEOUT;
    loop {
        let (mut response, is_escalation) = attempt(route, &cut_down).await?;
        if !is_escalation {
            if let Some(cut) =
                what_is_cut(&written, &caller.schema).filter(|_| response.status().is_success())
            {
                warn(&mut response, &cut);
            }
            return Ok(response);
        }
        if Instant::now() > deadline || !caller.may_everywhere(&services.directory, declare) {
            return Ok(plain);
        }
        sleep(RETRY_PAUSE).await;
    }
}

/// Also says whether the host has refused the Role as more than its writer holds.
async fn attempt(route: Route<'_>, call: &Call) -> Result<(Response, bool), Status> {
    let response = route.forward(call).await?;
    inspect_refusal(response, |body| {
        String::from_utf8_lossy(body).contains(ESCALATION)
    })
    .await
}

/// The call's body, and the rules that the Role will have. `None` for an apply that has none.
async fn with_rules(
    route: Route<'_>,
    call: &Call,
) -> Result<Option<(Value, Vec<PolicyRule>)>, Status> {
    let resource = call.request.resource().ok_or_else(refusals::no_such_path)?;
    let format = call.body_format()?;
    let mut role = parse_body(format, call.body(), decode_role)?;
    if !role.has("rules") {
        let Some(name) = resource
            .name
            .as_ref()
            .filter(|_| format != BodyFormat::Apply)
        else {
            return Ok(None);
        };
        let old: Value = route.json(&get_of(call, name)).await?;
        role.set("rules", old["rules"].clone());
        if role.resource_version().is_empty() {
            role.set("metadata.resourceVersion", old.resource_version());
        }
    }
    let name = resource.name.as_deref().unwrap_or(role.name());
    let rules = read_role_rules(&role["rules"])
        .map_err(|invalid| refusals::invalid(resource, "Role", name, invalid))?;
    Ok(role.is_object().then_some((role, rules)))
}

/// A JSON patch counts the rules as the client sees them, so it is applied here.
async fn as_merge_patch(route: Route<'_>, call: &Call) -> Result<Call, Status> {
    let name = call
        .request
        .resource()
        .and_then(|resource| resource.name.as_deref());
    let old: Value = route
        .json(&get_of(call, name.ok_or_else(refusals::no_such_method)?))
        .await?;
    let operations = parse_body(BodyFormat::JsonPatch, call.body(), decode_role)?;
    let new = patch::apply(BodyFormat::JsonPatch, &old, &operations, MAX_PARSED_BYTES)?;

    let mut merge = patch::difference(&old, &new);
    merge.set("metadata.resourceVersion", new.resource_version());
    let mut call = call.clone();
    call.set_body(BodyFormat::MergePatch, merge.to_string().into());
    Ok(call)
}
