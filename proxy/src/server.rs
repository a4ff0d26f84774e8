//! The TLS listener.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use kubeveil_certs::ServerTls;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::{Authenticator, BoxError, Limits, Peer, Proxy, Router, pipeline};

/// Finds clients that vanished, and keeps idle watches alive through load balancers.
const KEEPALIVE: Duration = Duration::from_secs(30);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
const MAX_HEADER_BYTES: u32 = 64 << 10;
/// What one stream may queue for a client that has stopped reading.
const MAX_SEND_BUFFER_BYTES: usize = 256 << 10;

impl<A: Authenticator, R: Router<A::Caller>> Proxy<A, R> {
    /// Serves HTTP/1.1 and HTTP/2 over TLS until `shutdown` completes, and then drains: watches end
    /// cleanly at once, and other requests and tunnels get [`Limits::drain_timeout`].
    pub async fn serve(self, listener: TcpListener, tls: ServerTls, shutdown: impl Future<Output = ()>) {
        let lifecycle = &self.settings.lifecycle;
        // Also if this future is dropped.
        let _cut_what_is_left = lifecycle.closing.clone().drop_guard();
        let mut shutdown = pin!(shutdown);
        loop {
            let (tcp, address) = tokio::select! {
                accepted = accept(&listener) => accepted,
                () = &mut shutdown => break,
            };
            // The handshake runs in the connection's own task, so a stalled one delays nobody.
            let connection = self.clone().serve_connection(tcp, address, tls.clone());
            lifecycle.tasks.spawn(lifecycle.closing.clone().run_until_cancelled_owned(async move {
                if let Err(error) = connection.await {
                    tracing::debug!(%address, %error, "a connection failed");
                }
            }));
        }
        drop(listener);
        self.settings.ops.wait_for("shutdown", "the proxy is shutting down");
        lifecycle.draining.cancel();
        lifecycle.tasks.close();
        if timeout(self.settings.limits.drain_timeout, lifecycle.tasks.wait()).await.is_err() {
            tracing::warn!(
                open = lifecycle.tasks.len(),
                "cutting the connections that did not drain in time"
            );
        }
    }

    async fn serve_connection(
        self,
        tcp: TcpStream,
        address: SocketAddr,
        tls: ServerTls,
    ) -> Result<(), BoxError> {
        let (limits, draining) = (&self.settings.limits, &self.settings.lifecycle.draining);
        let _open = self.settings.ops.metrics().connection();
        tcp.set_nodelay(true)?;
        SockRef::from(&tcp).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        let handshake = timeout(limits.handshake_timeout, TlsAcceptor::from(tls.current()).accept(tcp));
        let Some(handshake) = draining.run_until_cancelled(handshake).await else { return Ok(()) };
        let stream = handshake.map_err(|_| "timed out waiting for the TLS handshake")??;

        let peer = Peer::new(address, stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec());
        let service = service_fn(|request: http::Request<Incoming>| {
            let (proxy, peer) = (self.clone(), peer.clone());
            let (head, body) = request.into_parts();
            // Boxed, so that a long watch does not keep the room that routing it took.
            Box::pin(async move {
                Ok::<_, Infallible>(proxy.respond(Some(&peer), head, pipeline::request_body(body)).await)
            })
        });
        let builder = http_builder(limits);
        let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
        let stayed_anonymous = async {
            sleep(limits.header_timeout).await;
            if peer.has_authenticated() {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            result = connection.as_mut() => return result,
            () = stayed_anonymous => return Err("timed out waiting for an authenticated request".into()),
            () = draining.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        connection.await
    }
}

/// Waits out errors, such as running out of file descriptors, which must not end a listener.
pub(crate) async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

fn http_builder(limits: &Limits) -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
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
