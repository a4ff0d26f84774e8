//! Ordinary calls, each alone on an HTTP/1.1 connection that is kept for the next.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use tokio::time::{Instant, sleep};

use super::dial::Dialer;
use super::http1::{self, Connection, Incoming};
use super::outgoing::Outgoing;
use super::{broken, unanswered};
use crate::body::ChunkSource;
use crate::lock::locked;
use crate::{Body, Response, Status};

const MAX_IDLE_CONNECTIONS: usize = 256;
/// Shorter than the idle timeouts of the API server (90 s) and of cloud load balancers (60 s).
const MAX_IDLE_TIME: Duration = Duration::from_secs(50);
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Calls {
    /// The most recently used last.
    idle: Mutex<Vec<Idle>>,
}

struct Idle {
    connection: Connection,
    since: Instant,
}

impl Calls {
    pub(super) fn new() -> Arc<Self> {
        let calls = Arc::new(Self {
            idle: Mutex::default(),
        });
        tokio::spawn(Self::sweep(Arc::downgrade(&calls)));
        calls
    }

    /// A pooled connection may have died unnoticed. A read is then sent again on a new connection.
    /// A write is not, since it may have arrived.
    pub(super) async fn send(
        self: &Arc<Self>,
        dialer: &Dialer,
        call: &Outgoing<'_>,
    ) -> Result<Response, Status> {
        let head = http1::request_head(call, &dialer.host, &dialer.path_prefix)?;
        let is_read = call.method == Method::GET;
        let mut idle = self.take_idle();
        let (head, mut incoming) = loop {
            let may_repeat = is_read && idle.is_some();
            let connection = match idle.take() {
                Some(connection) => connection,
                None => {
                    Box::pin(async { dialer.dial(false).await.map(|(io, _)| Connection::new(io)) })
                        .await?
                }
            };
            match connection.send(&head, &call.body).await {
                Ok(response) => break response,
                Err(_) if may_repeat => {}
                Err(cause) => return Err(unanswered(&cause, is_read)),
            }
        };

        // Most bodies arrive with their head, and then the response needs no stream.
        let start = poll_fn(|context| Poll::Ready(incoming.arrived(context))).await;
        let start = start.map_err(|cause| broken(&cause))?;
        let body = match self.unless_ended(incoming) {
            None => start.into(),
            Some(incoming) => Arc::clone(self).rest_of(incoming).starting_with(start),
        };
        Ok(Response::from_parts(head, body))
    }

    fn rest_of(self: Arc<Self>, incoming: Incoming) -> Body {
        Body::from_source(RestOfBody {
            calls: self,
            incoming: Some(incoming),
        })
    }

    /// Takes the connection back if the body has ended.
    fn unless_ended(&self, incoming: Incoming) -> Option<Incoming> {
        if !incoming.has_ended() {
            return Some(incoming);
        }
        let connection = incoming.into_connection()?;
        let mut idle = self.idle();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(Idle {
                connection,
                since: Instant::now(),
            });
        }
        None
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut candidates = std::iter::from_fn(|| self.idle().pop());
        candidates.find_map(|mut idle| idle.is_usable().then_some(idle.connection))
    }

    /// Nothing reads an idle connection, so nothing else would close it while there are no calls.
    async fn sweep(calls: Weak<Self>) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            let Some(calls) = calls.upgrade() else { return };
            calls.idle().retain_mut(Idle::is_usable);
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Idle>> {
        locked(&self.idle)
    }
}

impl Idle {
    fn is_usable(&mut self) -> bool {
        self.since.elapsed() < MAX_IDLE_TIME && self.connection.is_quiet()
    }
}

/// The part of a body that had not arrived with its head.
struct RestOfBody {
    calls: Arc<Calls>,
    /// `None` once the body has ended, and its connection is back in the pool.
    incoming: Option<Incoming>,
}

impl ChunkSource for RestOfBody {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Status> {
        let Some(mut incoming) = self.incoming.take() else {
            return Ok(None);
        };
        let piece = incoming
            .next_piece()
            .await
            .map_err(|cause| broken(&cause))?;
        self.incoming = self.calls.unless_ended(incoming);
        Ok((!piece.is_empty()).then_some(piece))
    }
}
