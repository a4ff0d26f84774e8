//! The metrics by tenant. Only the leader serves them, so a sum over replicas counts each once.
//!
//! Following every pod and claim costs the host and us, so it starts with the first scrape.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use futures_util::future::join_all;
use kube::ResourceExt;
use kubeveil_controller::Scope;
use kubeveil_proxy::Ops;
use kubeveil_proxy::prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use kubeveil_proxy::prometheus_client::metrics::MetricType;
use serde_json::Value;
use tokio::sync::watch;

use crate::directory::{Directory, TenantEntry};
use crate::host::{Cache, Client};
use crate::model::tenant::Tenant;
use crate::quota::Footprint;

/// One for each of [`Footprint::SOURCES`].
type Caches = [Cache<Footprint>; 2];

#[derive(Clone, Copy)]
enum Reading {
    OfFootprint(fn(Footprint) -> f64),
    OfTenant(fn(&Tenant) -> Option<f64>),
    /// Always 1, with the owner as a label.
    Info,
}

const GAUGES: [(&str, &str, Reading); 7] = [
    ("tenant_info", "Each tenant, with its owner", Reading::Info),
    (
        "tenant_pods",
        "A tenant's pods that have not ended",
        Reading::OfFootprint(|used| used.pods as f64),
    ),
    (
        "tenant_cpu_cores",
        "The CPU that a tenant's pods request",
        Reading::OfFootprint(|used| used.millicores as f64 / 1000.0),
    ),
    (
        "tenant_memory_bytes",
        "The memory that a tenant's pods request",
        Reading::OfFootprint(|used| used.memory_bytes as f64),
    ),
    (
        "tenant_storage_bytes",
        "The size of a tenant's claims",
        Reading::OfFootprint(|used| used.storage_bytes as f64),
    ),
    (
        "tenant_asleep",
        "Whether a tenant sleeps",
        Reading::OfTenant(|tenant| {
            Some(tenant.sleep().is_some_and(|sleep| sleep.is_wanted()).into())
        }),
    ),
    (
        "tenant_last_use_timestamp_seconds",
        "When a person last made a request of a tenant",
        Reading::OfTenant(|tenant| Some(tenant.last_used()?.0.as_second() as f64)),
    ),
];

pub(crate) struct UsageMetrics {
    client: Client,
    directory: Directory,
    is_scraped: watch::Sender<bool>,
    /// Alive while [`Self::follow`] runs and has listed everything.
    caches: Mutex<Weak<Caches>>,
}

struct Gauge {
    metrics: Arc<UsageMetrics>,
    reading: Reading,
}

impl UsageMetrics {
    pub(crate) fn register(client: &Client, directory: &Directory, ops: &Ops) -> Arc<Self> {
        let metrics = Arc::new(Self {
            client: client.clone(),
            directory: directory.clone(),
            is_scraped: watch::Sender::new(false),
            caches: Mutex::default(),
        });
        for (name, help, reading) in GAUGES {
            let metrics = metrics.clone();
            ops.register(name, help, Gauge { metrics, reading });
        }
        metrics
    }

    /// Runs for ever. The gauges have no samples once it is dropped.
    pub(crate) async fn follow(self: Arc<Self>) {
        // The wait fails only when the sender is gone, and `self` holds the sender.
        drop(
            self.is_scraped
                .subscribe()
                .wait_for(|is_scraped| *is_scraped)
                .await,
        );
        let new = |source| Cache::new(&self.client, &source, Scope::default());
        let caches: Arc<Caches> = Arc::new(Footprint::SOURCES.map(new));
        let mut watches = Vec::new();
        for (cache, source) in caches.iter().zip(Footprint::SOURCES) {
            let digest = move |object: &Value| Some(Footprint::of(&source, object));
            watches.push(cache.follow(digest, |_| ()));
        }
        let publish = async {
            for cache in caches.iter() {
                while let Err(error) = cache.synced().await {
                    tracing::warn!("there are no metrics by tenant yet: {error:#}");
                }
            }
            *self.caches() = Arc::downgrade(&caches);
        };
        tokio::join!(join_all(watches), publish);
    }

    fn footprint(&self, caches: &Caches, tenant: &TenantEntry) -> Footprint {
        let namespaces = self.directory.namespaces_of(&tenant.name).into_iter();
        let objects = namespaces.flat_map(|(namespace, _)| {
            let prefix = format!("{namespace}/");
            caches
                .iter()
                .flat_map(move |cache| cache.with_prefix(&prefix))
        });
        objects.map(|(_, footprint)| footprint).sum()
    }

    fn caches(&self) -> MutexGuard<'_, Weak<Caches>> {
        self.caches.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl EncodeMetric for Gauge {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let metrics = &self.metrics;
        metrics.is_scraped.send_replace(true);
        let caches = metrics.caches().upgrade();
        let is_fresh =
            |caches: &Arc<Caches>| caches.iter().all(|cache| cache.staleness().is_none());
        let Some(caches) = caches.filter(is_fresh) else {
            return Ok(());
        };
        for tenant in metrics.directory.all_tenants() {
            let object = tenant.object();
            let mut labels = vec![("tenant", object.name_any())];
            let value = match self.reading {
                _ if !object.is_admitted() => None,
                Reading::OfFootprint(read) => Some(read(metrics.footprint(&caches, &tenant))),
                Reading::OfTenant(read) => read(object),
                Reading::Info => {
                    labels.push((
                        "owner",
                        escaped(object.spec.owner.as_deref().unwrap_or_default()),
                    ));
                    Some(1.0)
                }
            };
            if let Some(value) = value {
                encoder.encode_family(&labels)?.encode_gauge(&value)?;
            }
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}

impl fmt::Debug for Gauge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gauge").finish_non_exhaustive()
    }
}

/// The encoder writes a label's value as it is, and one quote would spoil the whole scrape.
fn escaped(value: &str) -> String {
    value
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
}
