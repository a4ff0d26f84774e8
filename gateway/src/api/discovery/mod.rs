//! URLs that are not resources. Discovery and OpenAPI show only what a tenant can use: some clients
//! list and watch all that they discover, and the rest is other tenants' business.

mod audience;
mod caching;
mod documents;
mod openapi;

use kubeveil_proxy::{Call, Response, Status};
use kubeveil_translate::Verb;

use super::caller::Caller;
use super::services::Services;

/// The first segments of the paths that are passed on as they are.
const PASSED_ON: [&str; 6] = [
    "version",
    "healthz",
    "livez",
    "readyz",
    "openid",
    ".well-known",
];

pub(super) async fn serve(
    services: &Services,
    caller: &Caller,
    call: &Call,
    path: &str,
) -> Result<Response, Status> {
    if !allows(call.request.verb.as_str(), path) {
        let user = &caller.user.name;
        let verb = call.method().as_str().to_ascii_lowercase();
        let message = format!("forbidden: User {user:?} cannot {verb} path {path:?}");
        return Err(Status::forbidden(message));
    }

    let segments: Vec<_> = path.split('/').skip(1).collect();
    match segments[..] {
        ["api" | "apis", ..] => documents::serve(services, caller, call, &segments).await,
        ["openapi", ref rest @ ..] => openapi::serve(services, caller, call, rest).await,
        _ => caller.route(&services.upstream).forward(call).await,
    }
}

/// Whether tenants may use this path at all.
pub(super) fn allows(verb: &str, path: &str) -> bool {
    let first = path.split('/').nth(1).unwrap_or_default();
    verb == Verb::Get.as_str()
        && (PASSED_ON.contains(&first) || matches!(first, "api" | "apis" | "openapi"))
}
