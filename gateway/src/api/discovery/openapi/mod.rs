//! OpenAPI for one tenant. Kubernetes' own kinds are the same for all, and pass as they are.

mod encoding;
mod gnostic;
mod json;
mod renaming;
mod selection;
mod v2;
mod v3;

use kubeveil_proxy::{Call, Response, Status};

use crate::api::caller::Caller;
use crate::api::refusals;
use crate::api::services::Services;

/// `segments` follow `/openapi`.
pub(super) async fn serve(
    services: &Services,
    caller: &Caller,
    call: &Call,
    segments: &[&str],
) -> Result<Response, Status> {
    let route = caller.route(&services.upstream);
    match segments {
        ["v2"] => v2::serve(route, caller, call).await,
        ["v3"] => v3::index(route, caller, call).await,
        ["v3", "apis", group, version @ ..] if version.len() <= 1 => {
            v3::group(route, caller, call, group, version.first().copied()).await
        }
        ["v3", "apis", _, ..] => Err(refusals::no_such_path()),
        ["v3", ..] => route.forward(call).await,
        _ => Err(refusals::no_such_path()),
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Status {
    Status::bad_gateway(format!("cannot read the host's OpenAPI: {cause}"))
}
