//! Which headers cross the proxy.

use http::header::{self, HeaderMap, HeaderName, HeaderValue};

pub(crate) const TRACE_PARENT: &str = "traceparent";
pub(crate) const TRACE_STATE: &str = "tracestate";
/// The only request headers that the Kubernetes API itself has a use for.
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
/// What belongs to a request for an upgrade, and goes upstream only with one.
const UPGRADE_HEADERS: [&str; 5] = [
    "sec-websocket-key",
    "sec-websocket-version",
    "sec-websocket-extensions",
    "x-stream-protocol-version",
    "origin",
];
/// Headers about one connection, which a proxy never passes on.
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

/// The client's headers that may go upstream. A pod behind the `proxy` subresource can want any
/// header.
pub(crate) fn forwardable(client: &HeaderMap, is_for_a_pod: bool) -> HeaderMap {
    let is_forwardable = |name: &str| {
        if is_for_a_pod {
            may_reach_a_pod(name)
        } else {
            API_HEADERS.contains(&name)
        }
    };

    let has_connection = client.contains_key(header::CONNECTION);
    let is_hop_only = |name: &str| {
        has_connection
            && tokens(client, header::CONNECTION).any(|token| token.eq_ignore_ascii_case(name))
    };
    // With room for the client's address, which is added later.
    let mut kept = HeaderMap::with_capacity(client.keys_len().min(API_HEADERS.len()) + 1);
    for (name, value) in client {
        if is_forwardable(name.as_str()) && !is_hop_only(name.as_str()) {
            kept.append(name, value.clone());
        }
    }
    kept
}

fn may_reach_a_pod(name: &str) -> bool {
    // A pod's server may check `Origin` on any request, and not only on an upgrade.
    let is_for_an_upgrade = name != "origin" && UPGRADE_HEADERS.contains(&name);
    !is_for_an_upgrade
        && !HOP_BY_HOP.contains(&name)
        && !matches!(
            name,
            "host" | "expect" | "audit-id" | "sec-websocket-protocol"
        )
        && !ASSERTIONS.iter().any(|prefix| name.starts_with(prefix))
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
        for value in client.get_all(name) {
            upstream.append(name, value.clone());
        }
    }

    let offered = subprotocols(client).collect::<Vec<_>>().join(", ");
    if let Ok(offered) = HeaderValue::try_from(offered)
        && !offered.is_empty()
    {
        upstream.insert(header::SEC_WEBSOCKET_PROTOCOL, offered);
    }
}

/// The WebSocket subprotocols on offer, but for a token.
pub(crate) fn subprotocols(client: &HeaderMap) -> impl Iterator<Item = &str> {
    tokens(client, header::SEC_WEBSOCKET_PROTOCOL)
        .filter(|protocol| !protocol.starts_with(TOKEN_PROTOCOL))
}

/// Removes the standard hop-by-hop headers, and those that `Connection` lists.
pub(crate) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let listed = tokens(headers, header::CONNECTION)
        .map(str::to_ascii_lowercase)
        .collect::<Vec<_>>();
    let is_hop_by_hop = |name: &&HeaderName| {
        HOP_BY_HOP.contains(&name.as_str()) || listed.iter().any(|token| token == name.as_str())
    };
    let names: Vec<_> = headers.keys().filter(is_hop_by_hop).cloned().collect();
    for name in names {
        headers.remove(name);
    }
}

/// The `Content-Type` without its parameters, or the empty string.
pub(crate) fn media_type(headers: &HeaderMap) -> &str {
    let value = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let end = value.bytes().position(|byte| byte == b';');
    value[..end.unwrap_or(value.len())].trim_ascii()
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
