//! Limits that a group of callers, such as a tenant, shares.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, select};
use http::StatusCode;
use kubeveil_translate::{ApiRequest, Verb};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::lock::locked;
use crate::metrics::OpenGauge;
use crate::{Budget, Charge, MemoryPool, Status, call};

/// How much a [`Throttle`] lets through. Zero means no limit.
///
/// It reads from a configuration file with its fields in camel case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rates {
    /// Requests a second: 500. Two seconds' worth may come at once.
    pub requests_per_second: u32,
    /// Ordinary requests that are being served: 200.
    pub in_flight: u32,
    /// Open watches: 5,000.
    pub watches: u32,
    /// Open logs, terminals, port-forwards and calls through the `proxy` subresource: 500.
    pub tunnels: u32,
    /// Open connections: 2,000. One counts for the throttle that admits its first request.
    pub connections: u32,
    /// The memory that all of those may hold, with their bodies and unread responses: 256 MiB.
    pub memory_bytes: usize,
}

impl Default for Rates {
    fn default() -> Self {
        Self {
            requests_per_second: 500,
            in_flight: 200,
            watches: 5000,
            tunnels: 500,
            connections: 2000,
            memory_bytes: 256 << 20,
        }
    }
}

/// Refuses at once, with 429, what is past its [`Rates`]. Nothing queues.
#[derive(Debug)]
pub struct Throttle {
    rates: Rates,
    /// When all the requests so far would have been let through at the steady rate.
    caught_up_at: Mutex<Instant>,
    in_flight: Slots,
    watches: Slots,
    tunnels: Slots,
    group: Arc<Group>,
}

/// What a permit needs of its throttle.
#[derive(Debug)]
struct Group {
    budget: Budget,
    connections: Slots,
}

/// A limit on how many of one thing may be open at a time.
#[derive(Debug)]
struct Slots {
    free: Arc<Semaphore>,
    limit: u32,
    /// What is counted, as a refusal names it.
    what: &'static str,
}

impl Slots {
    fn new(limit: u32, what: &'static str) -> Self {
        let count = if limit == 0 {
            Semaphore::MAX_PERMITS
        } else {
            limit as usize
        };
        Self {
            free: Arc::new(Semaphore::new(count)),
            limit,
            what,
        }
    }

    #[inline]
    fn take(&self) -> Result<OwnedSemaphorePermit, Status> {
        Arc::clone(&self.free)
            .try_acquire_owned()
            .map_err(|_| too_many(self.limit, self.what))
    }
}

/// A connection's place, held until it closes.
#[derive(Debug)]
pub(crate) struct ConnectionSlot {
    _place: OwnedSemaphorePermit,
    _memory: Charge,
}

// The memory that each takes before it has a body: buffers, futures, and what a list reads ahead.
const CONNECTION_BYTES: usize = 48 << 10;
const WATCH_BYTES: usize = 8 << 10;
const TUNNEL_BYTES: usize = 64 << 10;
const CALL_BYTES: usize = 64 << 10;
const LIST_BYTES: usize = 192 << 10;

/// Permission to serve one request. It is held until the response, or the tunnel, has ended.
#[derive(Default)]
pub struct Permit {
    _place: Option<(OwnedSemaphorePermit, Charge)>,
    group: Option<Arc<Group>>,
    _stream: Option<OpenGauge>,
    end: Option<BoxFuture<'static, ()>>,
}

impl Throttle {
    const BURST: Duration = Duration::from_secs(2);

    /// A throttle that has let nothing through yet.
    pub fn new(rates: Rates) -> Self {
        Self::with_budget(rates, Budget::new(rates.memory_bytes, None))
    }

    /// Like [`new`](Self::new), but its memory also comes out of `pool`.
    pub fn sharing(rates: Rates, pool: &MemoryPool) -> Self {
        Self::with_budget(rates, Budget::new(rates.memory_bytes, Some(pool.clone())))
    }

    fn with_budget(rates: Rates, budget: Budget) -> Self {
        Self {
            rates,
            caught_up_at: Mutex::new(Instant::now()),
            in_flight: Slots::new(rates.in_flight, "requests in flight"),
            watches: Slots::new(rates.watches, "open watches"),
            tunnels: Slots::new(rates.tunnels, "open streams"),
            group: Arc::new(Group {
                budget,
                connections: Slots::new(rates.connections, "open connections"),
            }),
        }
    }

    /// Takes a place for this request.
    pub fn admit(&self, request: &ApiRequest) -> Result<Permit, Status> {
        let (slots, bytes) = match request.verb {
            Verb::Watch => (&self.watches, WATCH_BYTES),
            _ if call::is_opaque(request) => (&self.tunnels, TUNNEL_BYTES),
            Verb::List => (&self.in_flight, LIST_BYTES),
            _ => (&self.in_flight, CALL_BYTES),
        };

        let place = slots.take()?;
        let memory = self.group.budget.charge(bytes)?;
        // Last, so that a request that is refused for another reason uses up none of the rate.
        self.count_against_rate()?;
        Ok(Permit {
            _place: Some((place, memory)),
            group: Some(Arc::clone(&self.group)),
            ..Permit::default()
        })
    }

    fn count_against_rate(&self) -> Result<(), Status> {
        let rate = self.rates.requests_per_second;
        let Some(interval) = Duration::from_secs(1).checked_div(rate) else {
            return Ok(());
        };
        let now = Instant::now();
        let mut caught_up_at = locked(&self.caught_up_at);
        let next = now.max(*caught_up_at) + interval;
        if next > now + Self::BURST {
            return Err(too_many(rate, "requests a second"));
        }
        *caught_up_at = next;
        Ok(())
    }
}

impl Permit {
    /// Ends a watch, a stream or a tunnel when `end` completes: for a credential that is revoked,
    /// say. Of several ends, the first counts. An object or a list that is on its way is finished.
    #[must_use]
    pub fn until(self, end: impl Future<Output = ()> + Send + 'static) -> Self {
        let end: BoxFuture<'static, ()> = match self.end {
            None => Box::pin(end),
            Some(other) => Box::pin(select(other, Box::pin(end)).map(drop)),
        };
        Self {
            end: Some(end),
            ..self
        }
    }

    pub(crate) fn budget(&self) -> &Budget {
        self.group
            .as_ref()
            .map_or(&call::COMMON_BUDGET, |group| &group.budget)
    }

    /// A place for the request's connection, if a throttle has admitted it.
    pub(crate) fn connection_slot(&self) -> Result<Option<ConnectionSlot>, Status> {
        let Some(group) = &self.group else {
            return Ok(None);
        };

        Ok(Some(ConnectionSlot {
            _place: group.connections.take()?,
            _memory: group.budget.charge(CONNECTION_BYTES)?,
        }))
    }

    pub(crate) fn counted_as(self, stream: Option<OpenGauge>) -> Self {
        Self {
            _stream: stream,
            ..self
        }
    }

    /// What completes when the permit has been withdrawn.
    pub(crate) fn take_end(&mut self) -> BoxFuture<'static, ()> {
        self.end
            .take()
            .unwrap_or_else(|| Box::pin(std::future::pending()))
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Permit").finish_non_exhaustive()
    }
}

fn too_many(limit: u32, what: &str) -> Status {
    Status::new(
        StatusCode::TOO_MANY_REQUESTS,
        format!("too many requests: the limit is {limit} {what}"),
    )
    .retry_after(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(url: &str) -> ApiRequest {
        ApiRequest::parse("GET", url).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_and_then_the_steady_rate() {
        let throttle = Throttle::new(Rates {
            requests_per_second: 10,
            ..Rates::default()
        });
        let admitted = || {
            (0..100)
                .filter(|_| throttle.admit(&request("/version")).is_ok())
                .count()
        };
        assert_eq!(admitted(), 20);
        tokio::time::advance(Duration::from_millis(500)).await;
        assert_eq!(admitted(), 5);
    }

    #[test]
    fn a_further_end_does_not_replace_the_first() {
        let mut permit = Permit::default()
            .until(async {})
            .until(std::future::pending());
        assert!(permit.take_end().now_or_never().is_some());
    }

    #[tokio::test]
    async fn each_sort_of_request_has_its_own_places() {
        let throttle = Throttle::new(Rates {
            requests_per_second: 0,
            in_flight: 1,
            watches: 1,
            tunnels: 1,
            ..Rates::default()
        });
        let requests = [
            "/api/v1/pods",
            "/api/v1/pods?watch=1",
            "/api/v1/namespaces/a/pods/b/exec",
        ]
        .map(request);
        let permits = requests
            .each_ref()
            .map(|request| throttle.admit(request).unwrap());
        for request in &requests {
            let refusal = throttle.admit(request).unwrap_err().into_response();
            assert_eq!(
                (
                    refusal.status().as_u16(),
                    refusal.headers()["retry-after"].as_bytes()
                ),
                (429, &b"1"[..])
            );
        }
        drop(permits);
        assert!(
            requests
                .iter()
                .all(|request| throttle.admit(request).is_ok())
        );
    }
}
