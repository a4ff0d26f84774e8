//! The TLS listener.

mod connection;
mod gather;
mod streams;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use hyper::body::Incoming;
use kubeveil_certs::ServerTls;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use self::connection::{Answer, Server};
use crate::{Authenticator, Peer, Proxy, Router, pipeline};

const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

impl<A: Authenticator, R: Router<A::Caller>> Proxy<A, R> {
    /// Serves HTTP/1.1 and HTTP/2 over TLS until `shutdown` completes, and then drains: watches end
    /// cleanly at once, and other requests and tunnels get
    /// [`drain_timeout`](crate::Limits::drain_timeout).
    ///
    /// Clones of a proxy drain together, so give each listener that stops by itself a proxy of its
    /// own.
    pub async fn serve(
        self,
        listener: TcpListener,
        tls: ServerTls,
        shutdown: impl Future<Output = ()>,
    ) {
        let lifecycle = &self.settings.lifecycle;
        // Also if this future is dropped.
        let _cut_what_is_left = lifecycle.closing.clone().drop_guard();
        let proxy = self.clone();
        let respond = Box::new(move |peer, request| proxy.clone().answer(peer, request));
        let server = Arc::new(Server {
            settings: Arc::clone(&self.settings),
            tls,
            respond,
        });
        let mut shutdown = pin!(shutdown);
        loop {
            tokio::select! {
                (tcp, address) = accept(&listener) => server.spawn(tcp, address),
                () = &mut shutdown => break,
            }
        }
        drop(listener);
        self.settings
            .ops
            .wait_for("shutdown", "the proxy is shutting down");
        lifecycle.draining.cancel();
        lifecycle.tasks.close();
        if timeout(self.settings.limits().drain_timeout, lifecycle.tasks.wait())
            .await
            .is_err()
        {
            tracing::warn!(
                open = lifecycle.tasks.len(),
                "cutting the connections that did not drain in time"
            );
        }
    }

    fn answer(self, peer: Peer, request: Request<Incoming>) -> Answer {
        let (head, body) = request.into_parts();
        Box::pin(async move {
            Ok(self
                .respond(Some(&peer), head, pipeline::request_body(body))
                .await)
        })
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
