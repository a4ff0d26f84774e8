//! A request on its way to the upstream, in host names.

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use crate::Body;

pub(crate) struct Outgoing<'a> {
    pub(crate) method: Method,
    pub(crate) url: String,
    pub(crate) headers: Headers<'a>,
    pub(crate) body: Bytes,
    /// In place of `body`, for a call to a pod's own server.
    pub(crate) streamed_body: Option<Body>,
    pub(crate) connection_type: ConnectionType,
}

/// A request's headers, left where they are. Joining them in one map would cost a copy and a hash
/// of each.
pub(crate) struct Headers<'a> {
    of_call: &'a HeaderMap,
    /// The upstream's own, and those of the identity.
    pub(super) added: [&'a [(HeaderName, HeaderValue)]; 2],
    // Each of these takes the place of any other of its name.
    pub(crate) accept: Option<HeaderValue>,
    pub(crate) content_type: Option<HeaderValue>,
    pub(super) authorization: Option<HeaderValue>,
}

impl<'a> Headers<'a> {
    pub(crate) fn of(call: &'a HeaderMap) -> Self {
        Self {
            of_call: call,
            added: [&[]; 2],
            accept: None,
            content_type: None,
            authorization: None,
        }
    }

    pub(super) fn for_each(&self, mut visit: impl FnMut(&HeaderName, &HeaderValue)) {
        let replacements = [
            (ACCEPT, &self.accept),
            (CONTENT_TYPE, &self.content_type),
            (AUTHORIZATION, &self.authorization),
        ];
        let added = self
            .added
            .iter()
            .copied()
            .flatten()
            .map(|(name, value)| (name, value));
        for (name, value) in self.of_call.iter().chain(added) {
            let is_replaced =
                |(other, new): &(HeaderName, &Option<_>)| new.is_some() && other == name;
            if !replacements.iter().any(is_replaced) {
                visit(name, value);
            }
        }
        for (name, value) in &replacements {
            if let Some(value) = value {
                visit(name, value);
            }
        }
    }
}

/// Which connection a request goes over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ConnectionType {
    /// HTTP/1.1, kept for the next call. Never for a `HEAD`, an upgrade or a streamed body.
    Pooled,
    /// HTTP/2, shared with other watches and followed logs.
    Multiplexed,
    /// HTTP/1.1, for this request alone.
    Dedicated,
}
