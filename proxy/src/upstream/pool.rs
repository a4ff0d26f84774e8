//! Sends a request over the right sort of connection, and takes the connection back afterwards.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use http::header::HOST;
use http::{Method, Request};
use http_body::Body as _;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::time::Instant;

use super::dial::{Dialer, Io};
use super::{Lane, Outgoing};
use crate::{Body, Response, Status, error};

const MAX_IDLE_CONNECTIONS: usize = 256;
/// Shorter than the idle timeouts of the API server (90 s) and of cloud load balancers (60 s).
const MAX_IDLE_TIME: Duration = Duration::from_secs(50);
/// The least that an HTTP/2 server should allow.
const STREAMS_PER_CONNECTION: usize = 100;
/// What a watch whose client has stopped reading can make us hold.
const STREAM_WINDOW: u32 = 256 << 10;
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Pool {
    dialer: Dialer,
    /// The most recently used last.
    idle: Mutex<Vec<(http1::SendRequest<Body>, Instant)>>,
    multiplexed: tokio::sync::Mutex<Multiplexed>,
}

#[derive(Default)]
struct Multiplexed {
    /// Each with a token that its open streams share.
    open: Vec<(http2::SendRequest<Body>, Arc<()>)>,
    last_failure: Option<(Instant, Status)>,
}

enum Connection {
    Http1(http1::SendRequest<Body>),
    Http2 { sender: http2::SendRequest<Body>, _stream: Arc<()> },
}

impl Pool {
    pub(super) fn new(dialer: Dialer) -> Self {
        Self { dialer, idle: Mutex::default(), multiplexed: tokio::sync::Mutex::default() }
    }

    /// A connection that was open already may have died unnoticed. Then a read is sent again, and so is
    /// a write that never left; a write that may have arrived is not.
    pub(super) async fn send(self: Arc<Self>, mut outgoing: Outgoing) -> Result<Response, Status> {
        let is_read = matches!(outgoing.method, Method::GET | Method::HEAD);
        let mut may_reuse = outgoing.lane != Lane::Dedicated;
        loop {
            let (mut connection, is_reused) = self.connection(outgoing.lane, may_reuse).await?;
            let request = self.request(&mut outgoing, matches!(connection, Connection::Http2 { .. }))?;
            let result = match &mut connection {
                Connection::Http1(sender) => sender.try_send_request(request).await,
                Connection::Http2 { sender, .. } => sender.try_send_request(request).await,
            };
            match result {
                Ok(response) => {
                    let pool = (outgoing.lane == Lane::Calls).then_some(self);
                    return Ok(response
                        .map(|body| Body::from_stream(Leased { body, connection: Some(connection), pool })));
                }
                Err(failure) if is_reused && (is_read || failure.message().is_some()) => may_reuse = false,
                Err(failure) => {
                    let cause = error::with_causes(&failure.into_error());
                    let doubt = if is_read { "" } else { ", and may or may not have made the change" };
                    return Err(Status::bad_gateway(format!(
                        "the API server did not answer{doubt}: {cause}"
                    )));
                }
            }
        }
    }

    fn request(&self, outgoing: &mut Outgoing, is_http2: bool) -> Result<Request<Body>, Status> {
        let mut request =
            Request::new(outgoing.streamed_body.take().unwrap_or_else(|| outgoing.body.clone().into()));
        let origin = if is_http2 { &self.dialer.origin } else { "" };
        let url = [origin, &self.dialer.path_prefix, &outgoing.url].concat();
        *request.uri_mut() =
            url.try_into().map_err(|cause| Status::bad_request(format!("invalid URL: {cause}")))?;
        *request.method_mut() = outgoing.method.clone();
        *request.headers_mut() = outgoing.headers.clone();
        if !is_http2 {
            request.headers_mut().insert(HOST, self.dialer.host.clone());
        }
        Ok(request)
    }

    /// Also says whether the connection was open already.
    async fn connection(&self, lane: Lane, may_reuse: bool) -> Result<(Connection, bool), Status> {
        if lane == Lane::Streams {
            return Box::pin(self.multiplexed_connection(may_reuse)).await;
        }
        while let Some(mut sender) = may_reuse.then(|| self.take_idle()).flatten() {
            if sender.ready().await.is_ok() {
                return Ok((Connection::Http1(sender), true));
            }
        }
        Box::pin(async { Ok((start_http1(self.dialer.dial(false).await?.0).await?, false)) }).await
    }

    async fn multiplexed_connection(&self, may_reuse: bool) -> Result<(Connection, bool), Status> {
        // Dialling under the lock makes a burst of watches share the new connection, or the failure.
        let arrived = Instant::now();
        let Multiplexed { open, last_failure } = &mut *self.multiplexed.lock().await;
        let mut spares = 0;
        open.retain(|(sender, streams)| {
            spares += usize::from(Arc::strong_count(streams) == 1);
            !sender.is_closed() && (Arc::strong_count(streams) > 1 || spares == 1)
        });
        let with_room =
            open.iter().rev().find(|(_, streams)| Arc::strong_count(streams) <= STREAMS_PER_CONNECTION);
        if let Some((sender, streams)) = with_room.filter(|_| may_reuse) {
            return Ok((Connection::Http2 { sender: sender.clone(), _stream: Arc::clone(streams) }, true));
        }
        if let Some((_, failure)) = last_failure.as_ref().filter(|(at, _)| *at > arrived) {
            return Err(failure.clone());
        }
        let dialled = self.dialer.dial(true).await;
        let (io, is_http2) =
            dialled.inspect_err(|failure| *last_failure = Some((Instant::now(), failure.clone())))?;
        if !is_http2 {
            return Ok((start_http1(io).await?, false));
        }
        let (sender, driver) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW)
            // Room for every stream to stall, so that none can starve another.
            .initial_connection_window_size(STREAM_WINDOW * STREAMS_PER_CONNECTION as u32)
            .handshake(TokioIo::new(io))
            .await
            .map_err(broken)?;
        tokio::spawn(driver);
        let streams = Arc::new(());
        open.push((sender.clone(), Arc::clone(&streams)));
        Ok((Connection::Http2 { sender, _stream: streams }, false))
    }

    fn take_idle(&self) -> Option<http1::SendRequest<Body>> {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let stale = idle.partition_point(|(_, since)| now - *since > MAX_IDLE_TIME);
        idle.drain(..stale);
        idle.pop().map(|(sender, _)| sender)
    }

    fn put_idle(&self, sender: http1::SendRequest<Body>) {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push((sender, Instant::now()));
        }
    }
}

async fn start_http1(io: Io) -> Result<Connection, Status> {
    let (sender, driver) = http1::handshake(TokioIo::new(io)).await.map_err(broken)?;
    tokio::spawn(driver.with_upgrades());
    Ok(Connection::Http1(sender))
}

fn broken(cause: hyper::Error) -> Status {
    Status::bad_gateway(format!("the connection to the API server broke: {}", error::with_causes(&cause)))
}

/// A response's body, with the connection that it arrives on. Dropping it early cancels the request.
struct Leased {
    body: Incoming,
    connection: Option<Connection>,
    pool: Option<Arc<Pool>>,
}

impl Stream for Leased {
    type Item = Result<Bytes, Status>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while let Some(frame) = ready!(Pin::new(&mut self.body).poll_frame(context)) {
            if let Ok(data) = frame.map_err(broken)?.into_data() {
                return Poll::Ready(Some(Ok(data)));
            }
        }
        if let (Some(pool), Some(Connection::Http1(sender))) = (self.pool.take(), self.connection.take()) {
            pool.put_idle(sender);
        }
        Poll::Ready(None)
    }
}
