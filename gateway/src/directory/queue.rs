//! The work queue of tenants. kube's `Controller` would drop the events of namespaces whose Tenant
//! is gone.

use std::time::Duration;

use kubeveil_controller::{Key, Next, Workers};
use kubeveil_program::Monitor;

use super::owners::Owners;
use crate::model::tenant::TenantName;

/// Lets the watches show the last round's own writes, and the rest of the change that started this
/// round.
const GATHER: Duration = Duration::from_millis(20);
const CONCURRENCY: usize = 64;

/// Takes the names of tenants that need a look. Clones are cheap.
#[derive(Clone)]
pub(crate) struct Queue {
    keys: kubeveil_controller::Queue,
    /// The directory keeps this current.
    pub(super) owners: Owners,
}

/// The other end of a [`Queue`].
pub(crate) struct Backlog(Workers);

impl Queue {
    pub(crate) fn new() -> (Self, Backlog) {
        let (queue, workers) = kubeveil_controller::Queue::new();
        (
            Self {
                keys: queue,
                owners: Owners::default(),
            },
            Backlog(workers),
        )
    }

    pub(crate) fn push(&self, tenant: TenantName) {
        self.keys.add(Key::cluster(tenant.as_str()));
    }

    pub(crate) fn show_on(&self, monitor: &Monitor) {
        monitor.set_queues(vec![self.keys.clone()]);
    }

    /// Pushes the tenant of a host namespace, or of the object with the key `NAMESPACE/NAME`.
    pub(crate) fn push_owner_of(&self, key: &str) {
        let host_namespace = key.split('/').next().unwrap_or_default();
        if let Some(tenant) = self.owners.of(host_namespace) {
            self.push(tenant);
        }
    }
}

impl Backlog {
    /// Works for ever: on several tenants at once, but never twice on one. A failing tenant backs
    /// off alone.
    pub(crate) async fn run<F>(self, work: impl Fn(TenantName) -> F)
    where
        F: Future<Output = anyhow::Result<Option<Duration>>>,
    {
        let work = &work;
        let round = |key: Key| async move {
            let Ok(tenant) = key.name.parse() else {
                return Next::Settled;
            };
            tokio::time::sleep(GATHER).await;
            match work(tenant).await {
                Ok(Some(delay)) => Next::After(delay),
                Ok(None) => Next::Settled,
                Err(_) => Next::Backoff,
            }
        };
        self.0.run(CONCURRENCY, round).await;
    }
}
