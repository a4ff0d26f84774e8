//! URLs that are not resources. Discovery and OpenAPI show only what a tenant can use: some clients
//! list and watch all that they discover, and the rest is other tenants' business.

mod audience;
mod documents;
mod openapi;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, ETAG, IF_NONE_MATCH, LAST_MODIFIED};
use http::response::Parts;
use http::{HeaderValue, StatusCode};
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{Target, Verb};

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

/// The call for a whole document at this path of the host, whatever the client has already.
fn for_whole(call: &Call, host_segments: &[&str]) -> Call {
    let mut call = call.clone();
    call.request.target = Target::Other(format!("/{}", host_segments.join("/")));
    call.headers.remove(IF_NONE_MATCH);
    call
}

/// A tag for what the tenant gets. The host's would change with other tenants' CRDs, and not with our
/// configuration.
fn tag_of(document: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(digest(&SHA256, document))
}

/// The host's answer with `document` as its body, or 304 if the client has the one with this tag.
fn respond(call: &Call, mut head: Parts, document: Bytes, tag: &str) -> Response {
    head.headers.remove(CONTENT_LENGTH);
    head.headers.remove(LAST_MODIFIED);
    let tag = HeaderValue::try_from(format!("\"{tag}\"")).ok();
    if let Some(tag) = head.headers.remove(ETAG).and(tag) {
        let is_unchanged = call.headers.get(IF_NONE_MATCH) == Some(&tag);
        head.headers.insert(ETAG, tag);
        if is_unchanged {
            head.status = StatusCode::NOT_MODIFIED;
            return Response::from_parts(head, Body::default());
        }
    }
    Response::from_parts(head, document.into())
}

/// The tag in a header, without its quotes.
fn unquoted(header: Option<&HeaderValue>) -> &str {
    header
        .and_then(|tag| tag.to_str().ok())
        .unwrap_or_default()
        .trim_matches('"')
}
