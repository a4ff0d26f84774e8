//! The TLS listener.

mod connection;
mod gather;
mod streams;

use std::pin::pin;
use std::sync::Arc;

use http::Request;
use hyper::body::Incoming;
use kubeveil_certs::ServerTls;
use tokio::net::TcpListener;
use tokio::time::timeout;

use self::connection::{Answer, Server};
use crate::listener::accept;
use crate::{Authenticator, Peer, Proxy, Router, pipeline};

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
        // A guard, so that the connections are cut even if this future is dropped.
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
        self.drain().await;
    }

    async fn drain(&self) {
        let settings = &self.settings;
        let lifecycle = &settings.lifecycle;
        settings
            .ops
            .wait_for("shutdown", "the proxy is shutting down");
        lifecycle.draining.cancel();
        lifecycle.tasks.close();

        let drained = timeout(settings.limits().drain_timeout, lifecycle.tasks.wait()).await;
        if drained.is_err() {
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
