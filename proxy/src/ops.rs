//! The listener for probes and metrics.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use http::header::CONTENT_TYPE;
use http::{Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use prometheus_client::registry::Metric;
use tokio::net::TcpListener;

use crate::listener::accept;
use crate::lock::locked;
use crate::metrics::Metrics;

const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A program's readiness and metrics. Clones share them. It is ready while it waits for nothing.
#[derive(Clone, Default)]
pub struct Ops(Arc<OpsState>);

type Page = Arc<dyn Fn() -> String + Send + Sync>;

#[derive(Default)]
struct OpsState {
    awaited: Mutex<BTreeMap<String, String>>,
    pages: Mutex<BTreeMap<String, Page>>,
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

    /// Adds a metric of the program's own to `/metrics`, as `kubeveil_NAME`. A counter's name gains
    /// `_total`.
    pub fn register(&self, name: &str, help: &str, metric: impl Metric) {
        self.metrics().register(name, help, metric);
    }

    /// Reports when a certificate expires, as
    /// `kubeveil_certificate_expiry_timestamp_seconds{certificate=NAME}`.
    ///
    /// `not_after` is asked at each scrape, and gives `None` while there is no such certificate.
    pub fn certificate(
        &self,
        name: &'static str,
        not_after: impl Fn() -> Option<SystemTime> + Send + 'static,
    ) {
        self.metrics().certificate(name, Box::new(not_after));
    }

    /// Serves what `text` gives at `path`, such as `/modules`. It must not block.
    pub fn page(&self, path: &str, text: impl Fn() -> String + Send + Sync + 'static) {
        locked(&self.0.pages).insert(path.to_owned(), Arc::new(text));
    }

    /// Serves `/healthz`, `/readyz`, `/metrics` and the further pages over plain HTTP, until this
    /// future is dropped.
    pub async fn serve(self, listener: TcpListener) {
        loop {
            let (tcp, _) = accept(&listener).await;
            let ops = self.clone();
            let service =
                service_fn(move |request| std::future::ready(ops.answer(request.uri().path())));
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(tcp), service);
            tokio::spawn(tokio::time::timeout(CONNECTION_TIMEOUT, connection));
        }
    }

    pub(crate) fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

    fn answer(&self, path: &str) -> http::Result<Response<String>> {
        let (code, media_type, body) = match path {
            "/healthz" => (StatusCode::OK, TEXT, "ok\n".into()),
            "/readyz" => match self.reasons_not_ready() {
                nothing if nothing.is_empty() => (StatusCode::OK, TEXT, "ok\n".into()),
                reasons => (StatusCode::SERVICE_UNAVAILABLE, TEXT, reasons),
            },
            "/metrics" => match self.metrics().text() {
                Ok(text) => (StatusCode::OK, OPEN_METRICS, text),
                Err(cause) => (StatusCode::INTERNAL_SERVER_ERROR, TEXT, cause.to_string()),
            },
            _ => match self.page_at(path) {
                Ok(page) => (StatusCode::OK, TEXT, page()),
                Err(others) => (
                    StatusCode::NOT_FOUND,
                    TEXT,
                    format!("try /healthz, /readyz{others} or /metrics\n"),
                ),
            },
        };

        Response::builder()
            .status(code)
            .header(CONTENT_TYPE, media_type)
            .body(body)
    }

    fn reasons_not_ready(&self) -> String {
        self.awaited()
            .iter()
            .map(|(part, why)| format!("{part}: {why}\n"))
            .collect()
    }

    /// The page at `path`, or else the paths that there are.
    fn page_at(&self, path: &str) -> Result<Page, String> {
        let pages = locked(&self.0.pages);
        pages
            .get(path)
            .cloned()
            .ok_or_else(|| pages.keys().map(|path| format!(", {path}")).collect())
    }

    fn awaited(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        locked(&self.0.awaited)
    }
}

impl fmt::Debug for Ops {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ops")
            .field("awaited", &self.0.awaited)
            .finish_non_exhaustive()
    }
}
