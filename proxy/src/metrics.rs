//! What the proxy counts. No label comes from a client, so their number is bounded.

use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::StatusCode;
use kubeveil_translate::Verb;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry, Unit};

use crate::ops::locked;

type NotAfter = Box<dyn Fn() -> Option<SystemTime> + Send>;

pub(crate) struct Metrics {
    registry: Mutex<Registry>,
    certificates: Mutex<Vec<(&'static str, NotAfter)>>,
    expiries: Family<[(&'static str, &'static str); 1], Gauge>,
    requests: Family<Outcome, Counter>,
    latency: Histogram,
    connections: Gauge,
    tasks: Gauge,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Outcome {
    verb: &'static str,
    code: u16,
}

/// Counts as one open connection until it is dropped.
pub(crate) struct OpenConnection(Gauge);

impl Default for Metrics {
    fn default() -> Self {
        let (requests, connections) = (Family::default(), Gauge::default());
        let latency = Histogram::new(exponential_buckets(0.000_5, 4.0, 9));
        let mut registry = Registry::with_prefix("kubeveil");
        registry.register("requests", "Requests answered", requests.clone());
        registry.register_with_unit(
            "request_duration",
            "Time until a response starts",
            Unit::Seconds,
            latency.clone(),
        );
        registry.register("connections", "Open client connections", connections.clone());
        let tasks = Gauge::default();
        registry.register("tasks", "Live tasks of the async runtime", tasks.clone());
        let expiries = Family::default();
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "When a certificate expires",
            expiries.clone(),
        );
        Self {
            registry: registry.into(),
            certificates: Mutex::default(),
            expiries,
            requests,
            latency,
            connections,
            tasks,
        }
    }
}

impl Metrics {
    pub(crate) fn count(&self, verb: Option<Verb>, code: StatusCode, elapsed: Duration) {
        self.requests
            .get_or_create(&Outcome { verb: verb.map_or("invalid", Verb::as_str), code: code.as_u16() })
            .inc();
        self.latency.observe(elapsed.as_secs_f64());
    }

    pub(crate) fn register(&self, name: &str, help: &str, metric: impl Metric) {
        locked(&self.registry).register(name, help, metric);
    }

    pub(crate) fn certificate(&self, name: &'static str, not_after: NotAfter) {
        locked(&self.certificates).push((name, not_after));
    }

    pub(crate) fn connection(&self) -> OpenConnection {
        self.connections.inc();
        OpenConnection(self.connections.clone())
    }

    pub(crate) fn text(&self) -> Result<String, std::fmt::Error> {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.tasks.set(runtime.metrics().num_alive_tasks() as i64);
        }
        for (name, not_after) in locked(&self.certificates).iter() {
            let labels = [("certificate", *name)];
            match not_after().and_then(|time| time.duration_since(UNIX_EPOCH).ok()) {
                Some(time) => _ = self.expiries.get_or_create(&labels).set(time.as_secs() as i64),
                None => _ = self.expiries.remove(&labels),
            }
        }
        let mut output = String::new();
        text::encode(&mut output, &locked(&self.registry)).map(|()| output)
    }
}

impl Drop for OpenConnection {
    fn drop(&mut self) {
        self.0.dec();
    }
}
