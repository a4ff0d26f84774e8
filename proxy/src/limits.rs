//! The deadlines and sizes that bound one connection or request.

use std::time::Duration;

use serde::Deserialize;

use crate::settings;

/// What any one connection or request may take. Each default is above real use.
///
/// It reads from a configuration file with its fields in camel case, and durations such as `30s`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Limits {
    /// For the TLS handshake: 10 s.
    #[serde(deserialize_with = "settings::timeout")]
    pub handshake_timeout: Duration,
    /// For a request's headers, and for a connection's first authenticated request: 60 s. An idle
    /// HTTP/1.1 connection is closed after this long too.
    #[serde(deserialize_with = "settings::timeout")]
    pub header_timeout: Duration,
    /// For a request's body: 60 s.
    #[serde(deserialize_with = "settings::timeout")]
    pub body_timeout: Duration,
    /// For the start of a response, and for each further part unless it is a stream: 75 s, which is
    /// longer than the API server's own limit, so that its answer is the one that clients see.
    #[serde(deserialize_with = "settings::timeout")]
    pub response_timeout: Duration,
    /// For requests and tunnels to end after shutdown has begun: 25 s, within a pod's grace period.
    #[serde(deserialize_with = "settings::timeout")]
    pub drain_timeout: Duration,
    /// The size of a request's body: 3 MiB, as in the API server.
    #[serde(deserialize_with = "settings::size")]
    pub max_body_bytes: usize,
    /// Open HTTP/2 streams on a connection: 1,000, as in the API server.
    #[serde(deserialize_with = "settings::count")]
    pub max_streams: u32,
    /// HTTP/2 streams that a client has reset before they were served: 100. More end the
    /// connection.
    #[serde(deserialize_with = "settings::size")]
    pub max_pending_resets: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            handshake_timeout: Duration::from_secs(10),
            header_timeout: Duration::from_secs(60),
            body_timeout: Duration::from_secs(60),
            response_timeout: Duration::from_secs(75),
            drain_timeout: Duration::from_secs(25),
            max_body_bytes: 3 << 20,
            max_streams: 1000,
            max_pending_resets: 100,
        }
    }
}
