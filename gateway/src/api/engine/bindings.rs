//! Writes of RoleBindings. The host lets nobody bind a role that does not exist, and the one that stands
//! for a built-in ClusterRole, or for one that has not come yet, is made only when it is needed.

use std::time::Duration;

use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_proxy::{Call, Response, Status};
use kubeveil_translate::{Resource, Verb};
use tokio::time::{Instant, sleep};

use super::parsing::{parse_body, room_to_parse};
use crate::api::caller::Caller;
use crate::api::services::Services;
use crate::kinds::{MAX_PARSED_BYTES, decode_binding};
use crate::model::host_names::HOSTS_ROLES;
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
