//! The listener for probes and metrics.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use crate::metrics::Metrics;
use crate::server;

const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A program's readiness and metrics. Clones share them. It is ready while it waits for nothing.
#[derive(Debug, Clone, Default)]
pub struct Ops(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    awaited: Mutex<BTreeMap<String, String>>,
    metrics: Metrics,
}

impl Ops {
    /// Makes `/readyz` fail, and say `why`, until `part` is [`ready`](Self::ready).
    pub fn wait_for(&self, part: &str, why: impl Into<String>) {
        self.awaited().insert(part.to_owned(), why.into());
    }

    /// Stops waiting for `part`.
    pub fn ready(&self, part: &str) {
        self.awaited().remove(part);
    }

    /// Serves `/healthz`, `/readyz` and `/metrics` over plain HTTP, until this future is dropped.
    pub async fn serve(self, listener: TcpListener) {
        loop {
            let (tcp, _) = server::accept(&listener).await;
            let ops = self.clone();
            let service = service_fn(move |request| std::future::ready(ops.answer(request.uri().path())));
            let connection =
                http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(tcp), service);
            tokio::spawn(tokio::time::timeout(CONNECTION_TIMEOUT, connection));
        }
    }

    pub(crate) fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

    fn answer(&self, path: &str) -> http::Result<Response<String>> {
        let awaited =
            || self.awaited().iter().map(|(part, why)| format!("{part}: {why}\n")).collect::<String>();
        let (code, media_type, body) = match path {
            "/healthz" => (StatusCode::OK, TEXT, "ok\n".into()),
            "/readyz" => match awaited() {
                nothing if nothing.is_empty() => (StatusCode::OK, TEXT, "ok\n".into()),
                reasons => (StatusCode::SERVICE_UNAVAILABLE, TEXT, reasons),
            },
            "/metrics" => match self.metrics().text() {
                Ok(text) => (StatusCode::OK, OPEN_METRICS, text),
                Err(cause) => (StatusCode::INTERNAL_SERVER_ERROR, TEXT, cause.to_string()),
            },
            _ => (StatusCode::NOT_FOUND, TEXT, "try /healthz, /readyz or /metrics\n".into()),
        };
        Response::builder().status(code).header(CONTENT_TYPE, media_type).body(body)
    }

    fn awaited(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.0.awaited.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
