//! Which headers cross the proxy.

use http::header::{self, HeaderMap, HeaderName, HeaderValue};

use crate::Call;

pub(crate) const TRACE_PARENT: &str = "traceparent";
const TRACE_STATE: &str = "tracestate";
/// All that the API itself has a use for.
const API_HEADERS: [&str; 9] = [
    "accept",
    "content-type",
    "user-agent",
    "if-none-match",
    "cache-control",
    "kubectl-command",
    "kubectl-session",
    TRACE_PARENT,
    TRACE_STATE,
];
const UPGRADE_HEADERS: [&str; 5] = [
    "sec-websocket-key",
    "sec-websocket-version",
    "sec-websocket-extensions",
    "x-stream-protocol-version",
    "origin",
];
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
/// Prefixes of the headers that say who is calling, or from where, which only the proxy may.
const ASSERTIONS: [&str; 6] = [
    "authorization",
    "impersonate-",
    "x-remote-",
    "x-forwarded-",
    "x-real-ip",
    "forwarded",
];

pub(crate) const TOKEN_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

impl Call {
    /// Puts a call of the embedder's own into the trace of the call on whose behalf it is made.
    #[must_use]
    pub fn in_trace_of(mut self, cause: &Self) -> Self {
        for name in [TRACE_PARENT, TRACE_STATE] {
            cause
                .headers
                .get_all(name)
                .iter()
                .for_each(|value| _ = self.headers.append(name, value.clone()));
        }
        self
    }
}

/// The client's headers that may go upstream. A pod behind the `proxy` subresource can want any
/// header.
pub(crate) fn forwardable(client: &HeaderMap, is_for_a_pod: bool) -> HeaderMap {
    let is_forwardable = |name: &str| match is_for_a_pod {
        false => API_HEADERS.contains(&name),
        true => {
            !HOP_BY_HOP.contains(&name)
                && !UPGRADE_HEADERS[..4].contains(&name)
                && !matches!(
                    name,
                    "host" | "expect" | "audit-id" | "sec-websocket-protocol"
                )
                && !ASSERTIONS.iter().any(|prefix| name.starts_with(prefix))
        }
    };
    let is_hop_only = |name: &str| {
        tokens(client, header::CONNECTION).any(|token| token.eq_ignore_ascii_case(name))
    };
    let kept = client
        .iter()
        .filter(|(name, _)| is_forwardable(name.as_str()) && !is_hop_only(name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// The protocol to which the client asks to switch.
pub(crate) fn wanted_upgrade(client: &HeaderMap) -> Option<&HeaderValue> {
    let protocol = client
        .get(header::UPGRADE)
        .filter(|protocol| *protocol != "h2c")?;
    tokens(client, header::CONNECTION)
        .any(|token| token.eq_ignore_ascii_case("upgrade"))
        .then_some(protocol)
}

/// Adds the client's request for an upgrade, without the token that it may carry.
pub(crate) fn copy_upgrade(client: &HeaderMap, protocol: &HeaderValue, upstream: &mut HeaderMap) {
    upstream.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    upstream.insert(header::UPGRADE, protocol.clone());
    for name in UPGRADE_HEADERS {
        upstream.remove(name);
        client
            .get_all(name)
            .iter()
            .for_each(|value| _ = upstream.append(name, value.clone()));
    }
    let offered = subprotocols(client).collect::<Vec<_>>().join(", ");
    if let Some(offered) = HeaderValue::try_from(offered)
        .ok()
        .filter(|offered| !offered.is_empty())
    {
        upstream.insert(header::SEC_WEBSOCKET_PROTOCOL, offered);
    }
}

/// The WebSocket subprotocols on offer, but for a token.
pub(crate) fn subprotocols(client: &HeaderMap) -> impl Iterator<Item = &str> {
    tokens(client, header::SEC_WEBSOCKET_PROTOCOL)
        .filter(|protocol| !protocol.starts_with(TOKEN_PROTOCOL))
}

pub(crate) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let listed = tokens(headers, header::CONNECTION)
        .map(str::to_ascii_lowercase)
        .collect::<Vec<_>>();
    let is_hop_by_hop = |name: &&HeaderName| {
        HOP_BY_HOP.contains(&name.as_str()) || listed.iter().any(|token| token == name.as_str())
    };
    for name in headers
        .keys()
        .filter(is_hop_by_hop)
        .cloned()
        .collect::<Vec<_>>()
    {
        headers.remove(name);
    }
}

/// The `Content-Type` without its parameters, or the empty string.
pub(crate) fn media_type(headers: &HeaderMap) -> &str {
    let value = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    value.split(';').next().unwrap_or_default().trim()
}

/// The items of a header that is a comma list.
pub(crate) fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let values = headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok());
    values
        .flat_map(|value| value.split(','))
        .map(str::trim)
        .filter(|token| !token.is_empty())
}
