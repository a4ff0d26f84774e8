//! Writes of RoleBindings. The host lets nobody bind a role that does not exist, and the one that stands
//! for a built-in ClusterRole, or for one that has not come yet, is made only when it is needed.

use std::time::Duration;

use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Route, Status};
use kubeveil_translate::{BodyFormat, Resource, Verb};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::authorized::is_dry_run;
use super::parsing::{parse_body, room_to_parse};
use crate::api::caller::Caller;
use crate::api::services::Services;
use crate::kinds::{MAX_PARSED_BYTES, decode_binding};
use crate::model::host_names::{AUTHENTICATION_READER, HOSTS_ROLES};
use crate::model::rbac::{Action, RBAC_GROUP};
use crate::model::stored::name_problem;

/// Another replica may take the new role for a leftover, until it sees the binding.
const PATIENCE: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(super) fn is_write(verb: Verb, resource: &Resource) -> bool {
    matches!(verb, Verb::Create | Verb::Patch) && resource.is(RBAC_GROUP, "rolebindings")
}

pub(super) async fn write(
    services: &Services,
    caller: &Caller,
    call: &mut Call,
) -> Result<Response, Status> {
    let route = caller.route(&services.upstream);
    let mut response = route.forward(call).await?;
    if response.status() != StatusCode::NOT_FOUND {
        return Ok(response);
    }

    let _room = room_to_parse(call, MAX_PARSED_BYTES).await?;
    let binding = parse_body(call.body_format()?, call.body(), decode_binding)?;
    let role = binding.text("roleRef.name");
    if is_dry_run(call) && role == AUTHENTICATION_READER && caller.is_admin() {
        return try_with_view(route, call, binding).await;
    }
    if binding.at("roleRef.kind") != "ClusterRole"
        || HOSTS_ROLES.contains(&role)
        || name_problem(role).is_some()
    {
        return Ok(response);
    }
    // The host checks the writer's rights against a built-in role. One that comes later could say anything.
    let bind = Action {
        name: Some(role),
        ..Action::new("bind", RBAC_GROUP, "clusterroles")
    };
    let directory = &services.directory;
    if !directory.is_built_in_role(role) && !caller.may_in_cluster(directory, bind) {
        return Ok(response);
    }

    if is_dry_run(call) {
        return try_with_view(route, call, binding).await;
    }
    if !services.provisioner.has_room_for_role(&caller.tenant, role) {
        return Err(Status::forbidden(
            "exceeded quota: the tenant's RoleBindings refer to too many different ClusterRoles",
        ));
    }

    let deadline = Instant::now() + PATIENCE;
    while response.status() == StatusCode::NOT_FOUND && Instant::now() < deadline {
        if !services
            .provisioner
            .derive_for_binding(&caller.tenant, role)
            .await?
        {
            sleep(RETRY_PAUSE).await;
        }
        response = route.forward(call).await?;
    }
    Ok(response)
}

/// A dry run must make no role. With any other one, the host still checks the rest of the binding.
async fn try_with_view(
    route: Route<'_>,
    call: &Call,
    mut binding: Value,
) -> Result<Response, Status> {
    let mut written = binding["roleRef"].take();
    written.set("apiGroup", RBAC_GROUP);
    binding["roleRef"] = json!({"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": "view"});
    binding["apiVersion"] = format!("{RBAC_GROUP}/v1").into();
    binding["kind"] = "RoleBinding".into();

    let mut trial = call.clone();
    match call.request.verb {
        Verb::Patch => trial.set_body(BodyFormat::Apply, binding.to_string().into()),
        _ => trial.set_json(&binding)?,
    }
    let mut answer: Value = route.json(&trial).await?;
    answer["roleRef"] = written;
    Ok(Body::json_response(StatusCode::CREATED, &answer))
}
