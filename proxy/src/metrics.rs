//! What the proxy counts. No label is a client's own text, so their number is bounded.

mod requests;

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::TryStreamExt;
use http::StatusCode;
use kubeveil_translate::{ApiRequest, Verb};
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

use self::requests::Requests;
use crate::lock::locked;
use crate::{Body, Status, call};

/// A watch, and the subresources that carry no API objects.
const STREAM_KINDS: [&str; 6] = ["watch", "log", "exec", "attach", "portforward", "proxy"];

type NotAfter = Box<dyn Fn() -> Option<SystemTime> + Send>;
type ByLabel<M> = Family<[(&'static str, &'static str); 1], M>;

pub(crate) struct Metrics {
    registry: Mutex<Registry>,
    requests: Arc<Requests>,
    refusals: ByLabel<Counter>,
    request_bytes: Counter,
    response_bytes: Counter,
    streams: [Gauge; STREAM_KINDS.len()],
    connections: Gauge,
    tasks: Gauge,
    certificates: Mutex<Vec<(&'static str, NotAfter)>>,
    expiries: ByLabel<Gauge>,
}

/// Counts as one open connection or stream until it is dropped.
pub(crate) struct OpenGauge(Gauge);

impl Default for Metrics {
    fn default() -> Self {
        let bytes = ByLabel::<Counter>::default();
        let streams = ByLabel::<Gauge>::default();
        let metrics = Self {
            registry: Registry::with_prefix("kubeveil").into(),
            requests: Arc::default(),
            refusals: Family::default(),
            request_bytes: bytes.get_or_create_owned(&[("direction", "request")]),
            response_bytes: bytes.get_or_create_owned(&[("direction", "response")]),
            streams: STREAM_KINDS.map(|kind| streams.get_or_create_owned(&[("kind", kind)])),
            connections: Gauge::default(),
            tasks: Gauge::default(),
            certificates: Mutex::default(),
            expiries: Family::default(),
        };

        locked(&metrics.registry).register_collector(Box::new(metrics.requests.clone()));
        metrics.register(
            "refusals",
            "Failures that the proxy itself answered",
            metrics.refusals.clone(),
        );
        metrics.register(
            "rewritten_bytes",
            "Bytes of the bodies in which names are mapped",
            bytes,
        );
        metrics.register("streams", "Open watches, logs and tunnels", streams);
        metrics.register(
            "connections",
            "Open client connections",
            metrics.connections.clone(),
        );
        metrics.register(
            "tasks",
            "Live tasks of the async runtime",
            metrics.tasks.clone(),
        );
        metrics.register(
            "certificate_expiry_timestamp_seconds",
            "When a certificate expires",
            metrics.expiries.clone(),
        );
        metrics
    }
}

impl Metrics {
    pub(crate) fn register(&self, name: &str, help: &str, metric: impl Metric) {
        locked(&self.registry).register(name, help, metric);
    }

    pub(crate) fn certificate(&self, name: &'static str, not_after: NotAfter) {
        locked(&self.certificates).push((name, not_after));
    }

    pub(crate) fn count(&self, verb: Option<Verb>, code: StatusCode, elapsed: Duration) {
        self.requests.count(verb, code, elapsed);
    }

    pub(crate) fn count_refusal(&self, status: &Status) {
        self.refusals
            .get_or_create(&[("reason", status.bounded_reason())])
            .inc();
    }

    /// Counts a request's bytes now, and those of its response as they pass.
    pub(crate) fn count_rewritten(&self, request_bytes: usize, response: Body) -> Body {
        if request_bytes > 0 {
            self.request_bytes.inc_by(request_bytes as u64);
        }
        if let Some(whole) = response.whole() {
            self.response_bytes.inc_by(whole.len() as u64);
            return response;
        }
        let counter = self.response_bytes.clone();
        Body::from_stream(response.inspect_ok(move |chunk| _ = counter.inc_by(chunk.len() as u64)))
    }

    pub(crate) fn connection(&self) -> OpenGauge {
        OpenGauge::new(&self.connections)
    }

    /// `None` for an ordinary request.
    pub(crate) fn stream(&self, request: &ApiRequest) -> Option<OpenGauge> {
        let kind = match request.verb {
            Verb::Watch => "watch",
            _ if call::is_opaque(request) => request.resource()?.subresource.as_deref()?,
            _ => return None,
        };
        STREAM_KINDS
            .iter()
            .position(|known| *known == kind)
            .map(|index| OpenGauge::new(&self.streams[index]))
    }

    /// Brings the gauges that are read on demand up to date, and encodes every metric.
    pub(crate) fn text(&self) -> Result<String, std::fmt::Error> {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.tasks.set(runtime.metrics().num_alive_tasks() as i64);
        }

        for (name, not_after) in locked(&self.certificates).iter() {
            let labels = [("certificate", *name)];
            if let Some(since_epoch) =
                not_after().and_then(|time| time.duration_since(UNIX_EPOCH).ok())
            {
                self.expiries
                    .get_or_create(&labels)
                    .set(since_epoch.as_secs() as i64);
            } else {
                self.expiries.remove(&labels);
            }
        }
        let mut output = String::new();
        text::encode(&mut output, &locked(&self.registry)).map(|()| output)
    }
}

impl OpenGauge {
    fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for OpenGauge {
    fn drop(&mut self) {
        self.0.dec();
    }
}
