//! Tags for the documents that a tenant gets, and answers to a client that has one already.

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, ETAG, IF_NONE_MATCH, LAST_MODIFIED};
use http::response::Parts;
use http::{HeaderValue, StatusCode};
use kubeveil_proxy::{Body, Call, Response};
use kubeveil_translate::Target;

/// The call for a whole document at this path of the host, whatever the client has already.
pub(super) fn for_whole(call: &Call, host_segments: &[&str]) -> Call {
    let mut call = call.clone();
    call.request.target = Target::Other(format!("/{}", host_segments.join("/")));
    call.headers.remove(IF_NONE_MATCH);
    call
}

/// A tag for what the tenant gets. The host's would change with other tenants' CRDs, and not with our
/// configuration.
pub(super) fn tag_of(document: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(digest(&SHA256, document))
}

/// The host's answer with `document` as its body, or 304 if the client has the one with this tag.
pub(super) fn respond(call: &Call, mut head: Parts, document: Bytes, tag: &str) -> Response {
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
pub(super) fn unquoted(header: Option<&HeaderValue>) -> &str {
    header
        .and_then(|tag| tag.to_str().ok())
        .unwrap_or_default()
        .trim_matches('"')
}
