//! The `limits` section. What it leaves out keeps the proxy's default.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use kubeveil_proxy::Rates;
use serde::{Deserialize, Deserializer};

use super::checked;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Limits {
    tenant_requests_in_flight: Option<u32>,
    tenant_watches: Option<u32>,
    tenant_unshared_watches: Option<u32>,
    tenant_tunnels: Option<u32>,
    handshake_timeout: Option<Timeout>,
    header_timeout: Option<Timeout>,
    body_timeout: Option<Timeout>,
    response_timeout: Option<Timeout>,
    drain_timeout: Option<Timeout>,
    max_body_bytes: Option<NonZeroUsize>,
    max_streams: Option<NonZeroU32>,
    max_pending_resets: Option<NonZeroUsize>,
}

#[derive(Debug, Clone, Copy)]
struct Timeout(Duration);

impl Limits {
    /// For each tenant, on each replica.
    pub(crate) fn rates(&self, requests_per_second: u32) -> Rates {
        let mut rates = Rates::default();
        rates.requests_per_second = requests_per_second;
        set(&mut rates.in_flight, self.tenant_requests_in_flight);
        set(&mut rates.watches, self.tenant_watches);
        set(&mut rates.tunnels, self.tenant_tunnels);
        rates
    }

    /// Each of these makes the host send, and the gateway read, every tenant's events.
    pub(crate) fn unshared_watches(&self) -> u32 {
        self.tenant_unshared_watches.unwrap_or(200)
    }

    pub(crate) fn for_connections(&self) -> kubeveil_proxy::Limits {
        let mut limits = kubeveil_proxy::Limits::default();
        set(&mut limits.handshake_timeout, self.handshake_timeout);
        set(&mut limits.header_timeout, self.header_timeout);
        set(&mut limits.body_timeout, self.body_timeout);
        set(&mut limits.response_timeout, self.response_timeout);
        set(&mut limits.drain_timeout, self.drain_timeout);
        set(&mut limits.max_body_bytes, self.max_body_bytes);
        set(&mut limits.max_streams, self.max_streams);
        set(&mut limits.max_pending_resets, self.max_pending_resets);
        limits
    }
}

fn set<T>(setting: &mut T, configured: Option<impl Into<T>>) {
    if let Some(value) = configured {
        *setting = value.into();
    }
}

impl From<Timeout> for Duration {
    fn from(timeout: Timeout) -> Self {
        timeout.0
    }
}

impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        const LONGEST: Duration = Duration::from_secs(24 * 3600);
        checked::parsed(input, |text| match humantime::parse_duration(text) {
            Ok(duration) if !duration.is_zero() && duration <= LONGEST => Ok(Self(duration)),
            _ => Err(format!("{text:?} is not a duration above zero and up to 24h, like 30s")),
        })
    }
}
