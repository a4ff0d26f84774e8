//! Which tenant's pod has an address.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kubeveil_controller::{Json, Scope};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::directory::Owners;
use crate::host::resources::PODS;
use crate::host::{Cache, Client};
use crate::model::tenant::TenantName;

/// A pod that has ended keeps an address in its status, which may be another's by now.
const WITH_OWN_ADDRESS: &str =
    "spec.hostNetwork=false,status.phase!=Succeeded,status.phase!=Failed";

/// An address in the status of one version of a pod.
///
/// The fields are in the order of comparison: of the pods that list one address, the youngest sorts
/// last, and has it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PodIp {
    address: IpAddr,
    /// The pod's creation time, in seconds.
    created: i64,
    /// Tells versions apart, so that dropping an old one leaves the new one's entry alone.
    serial: u64,
}

/// With each, its pod's namespace. Whose that is can change while the pod runs.
type Addresses = BTreeMap<PodIp, Arc<str>>;

pub(super) struct Pods {
    addresses: Arc<watch::Sender<Addresses>>,
    cache: Cache<Arc<IndexedPod>>,
    owners: Owners,
}

/// One version of a pod. Its addresses are among the `addresses` for as long as the cache keeps it.
struct IndexedPod {
    ips: Box<[PodIp]>,
    addresses: Arc<watch::Sender<Addresses>>,
}

impl Pods {
    /// Starts the watch in `tasks`, and returns once it has listed everything.
    pub(super) async fn start(
        client: &Client,
        owners: Owners,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self> {
        let scope = Scope::default().with_fields(WITH_OWN_ADDRESS);
        let cache = Cache::new(client, &PODS, scope);
        let addresses = Arc::<watch::Sender<Addresses>>::default();

        let serials = AtomicU64::new(0);
        let shared = addresses.clone();
        let index = move |pod: &Value| {
            let serial = serials.fetch_add(1, Ordering::Relaxed);
            IndexedPod::new(pod, serial, &shared).map(Arc::new)
        };
        tasks.spawn(cache.follow(index, |_| ()));

        cache.synced().await?;
        Ok(Self {
            addresses,
            cache,
            owners,
        })
    }

    pub(super) fn staleness(&self) -> Option<String> {
        self.cache.staleness()
    }

    pub(super) fn owner(&self, address: IpAddr) -> Option<TenantName> {
        self.owner_in(&self.addresses.borrow(), address)
    }

    /// A container can run for a second or two before the kubelet reports its pod's address.
    pub(super) async fn await_owner(
        &self,
        address: IpAddr,
        patience: Duration,
    ) -> Option<TenantName> {
        let mut addresses = self.addresses.subscribe();
        let reported = addresses.wait_for(|addresses| self.owner_in(addresses, address).is_some());
        let known = tokio::time::timeout(patience, reported).await;
        self.owner_in(&*known.ok()?.ok()?, address)
    }

    fn owner_in(&self, addresses: &Addresses, address: IpAddr) -> Option<TenantName> {
        let address = address.to_canonical();
        let last_possible = PodIp {
            address,
            created: i64::MAX,
            serial: u64::MAX,
        };
        let (youngest, namespace) = addresses.range(..=last_possible).next_back()?;
        self.owners
            .of(namespace)
            .filter(|_| youngest.address == address)
    }
}

impl IndexedPod {
    fn new(pod: &Value, serial: u64, addresses: &Arc<watch::Sender<Addresses>>) -> Option<Self> {
        let namespace = Arc::<str>::from(pod.namespace());
        let created: Timestamp = pod.text("metadata.creationTimestamp").parse().ok()?;
        let ips: Box<[_]> = pod
            .items("status.podIPs")
            .iter()
            .filter_map(|entry| entry.text("ip").parse().ok())
            .map(|address| PodIp {
                address,
                created: created.as_second(),
                serial,
            })
            .collect();

        addresses.send_modify(|addresses| {
            addresses.extend(ips.iter().map(|ip| (*ip, namespace.clone())))
        });
        Some(Self {
            ips,
            addresses: addresses.clone(),
        })
    }
}

impl PartialEq for IndexedPod {
    fn eq(&self, other: &Self) -> bool {
        self.ips == other.ips
    }
}

impl Drop for IndexedPod {
    fn drop(&mut self) {
        self.addresses.send_modify(|addresses| {
            for ip in &self.ips {
                addresses.remove(ip);
            }
        });
    }
}
