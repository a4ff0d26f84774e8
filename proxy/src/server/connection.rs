//! One client's connection. Nothing here is generic, so it is compiled once, in this crate.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::Request;
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use kubeveil_certs::ServerTls;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::gather::Gathering;
use super::streams::{Executor, Streams};
use crate::error::BoxError;
use crate::pipeline::Settings;
use crate::wake::rarely;
use crate::{Limits, Peer, Response};

/// Finds clients that vanished, and keeps idle watches alive through load balancers.
const KEEPALIVE: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: u32 = 64 << 10;
/// What one stream may queue for a client that has stopped reading.
const MAX_SEND_BUFFER_BYTES: usize = 256 << 10;

/// Boxed, so that a long watch does not keep the room that routing it took.
pub(super) type Answer = BoxFuture<'static, Result<Response, Infallible>>;

/// What all the connections of a listener share.
pub(super) struct Server {
    pub(super) settings: Arc<Settings>,
    pub(super) tls: ServerTls,
    pub(super) respond: Box<dyn Fn(Peer, Request<Incoming>) -> Answer + Send + Sync>,
}

struct Session {
    server: Arc<Server>,
    peer: Peer,
}

impl Server {
    /// The handshake runs in the connection's own task, so a stalled one delays nobody.
    pub(super) fn spawn(self: &Arc<Self>, tcp: TcpStream, address: SocketAddr) {
        let server = Arc::clone(self);
        self.settings.lifecycle.spawn(async move {
            if let Err(error) = server.serve(tcp, address).await {
                tracing::debug!(%address, %error, "a connection failed");
            }
        });
    }

    async fn serve(self: &Arc<Self>, tcp: TcpStream, address: SocketAddr) -> Result<(), BoxError> {
        let limits = &self.settings.limits();
        let draining = &self.settings.lifecycle.draining;
        let _open = self.settings.ops.metrics().connection();
        tcp.set_nodelay(true)?;
        SockRef::from(&tcp).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        let handshake = timeout(
            limits.handshake_timeout,
            TlsAcceptor::from(self.tls.current()).accept(tcp),
        );
        let Some(handshake) = draining.run_until_cancelled(handshake).await else {
            return Ok(());
        };
        let stream = handshake.map_err(|_| "timed out waiting for the TLS handshake")??;

        let (_, session) = stream.get_ref();
        let chain = session.peer_certificates().unwrap_or_default().to_vec();
        let peer = Peer::new(address, chain);
        let service = Session {
            server: Arc::clone(self),
            peer: peer.clone(),
        };

        let mut streams = Streams::default();
        let builder = http_builder(limits, streams.executor());
        let io = TokioIo::new(Gathering::new(stream));
        let mut connection = pin!(builder.serve_connection_with_upgrades(io, service));

        let end = rarely(async {
            tokio::select! {
                () = stayed_anonymous(&peer, limits.header_timeout) => {
                    Err("timed out waiting for an authenticated request")
                }
                () = peer.refused() => Ok(()),
                () = draining.cancelled() => Ok(()),
            }
        });
        tokio::select! {
            result = streams.run_with(connection.as_mut()) => return result,
            may_finish = end => may_finish?,
        }
        connection.as_mut().graceful_shutdown();

        // The connection takes no new requests now, and finishes those that it has.
        streams.run_with(connection).await
    }
}

impl Service<Request<Incoming>> for Session {
    type Response = Response;
    type Error = Infallible;
    type Future = Answer;

    fn call(&self, request: Request<Incoming>) -> Answer {
        (self.server.respond)(self.peer.clone(), request)
    }
}

fn http_builder(limits: &Limits, executor: Executor) -> Builder<Executor> {
    let mut builder = Builder::new(executor);
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.header_timeout)
        .title_case_headers(true);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(KEEPALIVE)
        .max_concurrent_streams(limits.max_streams)
        .max_pending_accept_reset_streams(limits.max_pending_resets)
        .max_header_list_size(MAX_HEADER_BYTES)
        .max_send_buf_size(MAX_SEND_BUFFER_BYTES);
    builder
}

/// Completes if the peer has not authenticated within `time_limit`. No throttle counts such a
/// connection, so nothing else would bound how long it stays.
async fn stayed_anonymous(peer: &Peer, time_limit: Duration) {
    sleep(time_limit).await;
    if peer.has_authenticated() {
        std::future::pending::<()>().await;
    }
}
