//! A request on its way to the upstream, in host names.

use bytes::Bytes;
use http::{HeaderMap, Method};

use crate::Body;

pub(crate) struct Outgoing {
    pub(crate) method: Method,
    pub(crate) url: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    /// In place of `body`, for a call to a pod's own server.
    pub(crate) streamed_body: Option<Body>,
    pub(crate) connection_type: ConnectionType,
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
