//! Requests that stay open: watches and logs, which share HTTP/2 connections, and upgrades and
//! calls to a pod's own server, which each have a connection that is never used again.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use http::header::HOST;
use http::{Method, Request};
use http_body_util::BodyExt;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::dial::Dialer;
use super::outgoing::{ConnectionType, Outgoing};
use super::socket::Io;
use super::{broken, unanswered};
use crate::{Body, Response, Status};

/// The least that an HTTP/2 server should allow.
const STREAMS_PER_CONNECTION: usize = 100;
/// What a watch whose client has stopped reading can make us hold.
pub(crate) const STREAM_WINDOW: u32 = 64 << 10;
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Streams(Mutex<Multiplexed>);

#[derive(Default)]
struct Multiplexed {
    open: Vec<Http2>,
    last_failure: Option<(Instant, Status)>,
}

/// A share of an HTTP/2 connection. The pool has one, and so has each stream that is open on it.
#[derive(Clone)]
struct Http2 {
    sender: http2::SendRequest<Body>,
    /// Only its reference count matters.
    shares: Arc<()>,
}

enum Connection {
    Http1(http1::SendRequest<Body>),
    Http2(Http2),
}

impl Http2 {
    /// Of the pool's own share: how many streams are open.
    fn open_streams(&self) -> usize {
        Arc::strong_count(&self.shares) - 1
    }
}

impl Streams {
    /// A connection that was open already may have died unnoticed. Then a read is sent again, and
    /// so is a write that never left; a write that may have arrived is not.
    pub(super) async fn send(
        &self,
        dialer: &Dialer,
        mut outgoing: Outgoing<'_>,
    ) -> Result<Response, Status> {
        let is_read = matches!(outgoing.method, Method::GET | Method::HEAD);
        let mut may_reuse = true;
        loop {
            let (mut connection, is_reused) = match outgoing.connection_type {
                ConnectionType::Multiplexed => {
                    self.multiplexed_connection(dialer, may_reuse).await?
                }
                _ => (start_http1(dialer.dial(false).await?.0).await?, false),
            };
            let is_http2 = matches!(connection, Connection::Http2(_));
            let request = request(dialer, &mut outgoing, is_http2)?;
            let result = match &mut connection {
                Connection::Http1(sender) => sender.try_send_request(request).await,
                Connection::Http2(http2) => http2.sender.try_send_request(request).await,
            };
            match result {
                Ok(response) => {
                    let explain = move |cause| {
                        let _until_the_body_is_dropped = &connection;
                        broken(&cause)
                    };
                    return Ok(response
                        .map(|body| Body::from_stream(body.into_data_stream().map_err(explain))));
                }
                Err(failure) if is_reused && (is_read || failure.message().is_some()) => {
                    may_reuse = false
                }
                Err(failure) => return Err(unanswered(&failure.into_error(), is_read)),
            }
        }
    }

    /// A connection with room for one more stream, and whether it was open already.
    async fn multiplexed_connection(
        &self,
        dialer: &Dialer,
        may_reuse: bool,
    ) -> Result<(Connection, bool), Status> {
        // Dialling under the lock makes a burst of watches share the new connection, or the
        // failure.
        let arrived = Instant::now();
        let Multiplexed { open, last_failure } = &mut *self.0.lock().await;
        close_spares(open);
        let has_room = |http2: &&Http2| http2.open_streams() < STREAMS_PER_CONNECTION;
        if may_reuse && let Some(http2) = open.iter().rev().find(has_room) {
            return Ok((Connection::Http2(http2.clone()), true));
        }

        if let Some((_, failure)) = last_failure.as_ref().filter(|(at, _)| *at > arrived) {
            return Err(failure.clone());
        }
        let dialled = dialer.dial(true).await;
        let (io, is_http2) = dialled
            .inspect_err(|failure| *last_failure = Some((Instant::now(), failure.clone())))?;
        if !is_http2 {
            return Ok((start_http1(io).await?, false));
        }

        let http2 = start_http2(io).await?;
        open.push(http2.clone());
        Ok((Connection::Http2(http2), false))
    }
}

/// Drops the connections that have closed, and all idle ones but the first.
fn close_spares(open: &mut Vec<Http2>) {
    let mut spares = 0;
    open.retain(|http2| {
        let is_idle = http2.open_streams() == 0;
        spares += usize::from(is_idle);
        !http2.sender.is_closed() && (!is_idle || spares == 1)
    });
}

fn request(
    dialer: &Dialer,
    outgoing: &mut Outgoing<'_>,
    is_http2: bool,
) -> Result<Request<Body>, Status> {
    let mut request = Request::new(
        outgoing
            .streamed_body
            .take()
            .unwrap_or_else(|| outgoing.body.clone().into()),
    );
    let origin = if is_http2 { &dialer.origin } else { "" };
    let url = [origin, &dialer.path_prefix, &outgoing.url].concat();
    *request.uri_mut() = url
        .try_into()
        .map_err(|cause| Status::bad_request(format!("invalid URL: {cause}")))?;
    *request.method_mut() = outgoing.method.clone();
    outgoing
        .headers
        .for_each(|name, value| _ = request.headers_mut().append(name, value.clone()));
    if !is_http2 {
        request.headers_mut().insert(HOST, dialer.host.clone());
    }
    Ok(request)
}

async fn start_http1(io: Io) -> Result<Connection, Status> {
    let (sender, driver) = http1::handshake(TokioIo::new(io))
        .await
        .map_err(|cause| broken(&cause))?;
    tokio::spawn(driver.with_upgrades());
    Ok(Connection::Http1(sender))
}

async fn start_http2(io: Io) -> Result<Http2, Status> {
    let (sender, driver) = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW)
        // Room for every stream to stall, so that none can starve another.
        .initial_connection_window_size(STREAM_WINDOW * STREAMS_PER_CONNECTION as u32)
        .handshake(TokioIo::new(io))
        .await
        .map_err(|cause| broken(&cause))?;
    tokio::spawn(driver);
    Ok(Http2 {
        sender,
        shares: Arc::new(()),
    })
}
