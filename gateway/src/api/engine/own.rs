//! The calls on a tenant's own kinds that name no namespace.
//!
//! All objects of such a kind are the tenant's, so the host serves the call whole. The gateway
//! authorizes it, and gives the caller the one group that has rights across the host.

use std::time::Duration;

use kubeveil_proxy::{Call, Response, Route, Status};
use kubeveil_translate::{BodyFormat, Resource, Verb};
use kubeveil_view::refusals::is_from_rbac;
use tokio::time::{Instant, sleep};

use super::authorized::get_of;
use super::parsing::inspect_refusal;
use crate::api::caller::Caller;
use crate::api::permission::Permission;
use crate::api::refusals;
use crate::api::services::Services;
use crate::model::api_groups::HIDDEN_VERSION;
use crate::model::rbac::Action;
use crate::model::schema::Way;

/// How long the rights on a new kind may take to appear.
const BINDING_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// For every call on one of the tenant's own kinds, with a namespace or without.
pub(super) fn check_served(caller: &Caller, verb: Verb, resource: &Resource) -> Result<(), Status> {
    if resource.version == HIDDEN_VERSION {
        return Err(refusals::no_such_path());
    }
    let definition = caller
        .schema
        .definitions()
        .get(&resource.group, &resource.plural);
    let is_deletion = matches!(verb, Verb::Delete | Verb::DeleteCollection);
    if definition.is_some_and(|definition| definition.is_halted) && !is_deletion {
        return Err(Status::unavailable(
            "an object of this kind is too large to be converted; delete it, or take the defaults that \
             swell it out of the schema, and then replace the CRD",
        ));
    }
    Ok(())
}

pub(super) async fn serve(
    services: &Services,
    caller: &Caller,
    call: &Call,
    (resource, action): (&Resource, Action<'_>),
    way: Way,
) -> Result<Response, Status> {
    let verb = call.request.verb;
    let permission = Permission::everywhere(&services.directory, caller, action)
        .ok_or_else(|| refusals::not_allowed(caller, verb, resource))?;
    // The host would answer 403 for any other, which looks like rights that are yet to appear.
    let is_known = matches!(action.subresource, None | Some("status" | "scale"));
    if !is_known || (way == Way::Own && resource.name.is_some()) {
        return Err(refusals::no_such_path());
    }
    if way == Way::Own && !action.is_read() {
        return Err(refusals::no_such_method());
    }

    let identity = permission.identity_for_own_kinds()?;
    let route = Route::new(&services.upstream, &identity).translated(&caller.translator);
    let obstacle = obstacle_to_creating(services, caller, resource, action);
    match (verb, &resource.name, obstacle) {
        (Verb::Create, _, Some(refusal)) => return Err(refusal),
        // An apply makes what is missing, and the host would let this identity.
        (Verb::Patch, Some(name), Some(refusal))
            if call.body_format()? == BodyFormat::Apply
                && !forward(route, &get_of(call, name))
                    .await?
                    .status()
                    .is_success() =>
        {
            return Err(refusal);
        }
        _ => {}
    }
    forward(route, call).await
}

/// The admission policies say the same of namespaced objects.
fn obstacle_to_creating(
    services: &Services,
    caller: &Caller,
    resource: &Resource,
    action: Action<'_>,
) -> Option<Status> {
    if !matches!(action.verb, "create" | "patch") {
        None
    } else if !caller.may_everywhere(&services.directory, action.with_verb("create")) {
        Some(refusals::not_allowed(caller, Verb::Create, resource))
    } else if caller.tenant.is_full() {
        let why = "exceeded quota: the tenant has more objects than spec.objectLimit of the Tenant allows; delete some";
        Some(refusals::forbidden(resource, why))
    } else {
        None
    }
}

/// The authorizer stops a request before it has done anything, so it can be sent again.
async fn forward(route: Route<'_>, call: &Call) -> Result<Response, Status> {
    let deadline = Instant::now() + BINDING_TIMEOUT;
    let mut pause = FIRST_PAUSE;
    loop {
        let response = route.forward(call).await?;
        if Instant::now() > deadline {
            return Ok(response);
        }
        let (response, lacks_rights) = inspect_refusal(response, is_from_rbac).await?;
        if !lacks_rights {
            return Ok(response);
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
