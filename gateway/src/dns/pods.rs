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

type Owners = BTreeMap<PodIp, TenantName>;

pub(super) struct Pods {
    owners: Arc<watch::Sender<Owners>>,
    cache: Cache<Arc<IndexedPod>>,
}

/// One version of a pod. Its addresses are among the `owners` for as long as the cache keeps it.
struct IndexedPod {
    ips: Box<[PodIp]>,
    owners: Arc<watch::Sender<Owners>>,
}

impl Pods {
    /// Starts the watch in `tasks`, and returns once it has listed everything.
    pub(super) async fn start(client: &Client, tasks: &mut JoinSet<()>) -> Result<Self> {
        let scope = Scope::default().with_fields(WITH_OWN_ADDRESS);
        let cache = Cache::new(client, &PODS, scope);
        let owners = Arc::<watch::Sender<Owners>>::default();

        let serials = AtomicU64::new(0);
        let shared = owners.clone();
        let index = move |pod: &Value| {
            let serial = serials.fetch_add(1, Ordering::Relaxed);
            IndexedPod::new(pod, serial, &shared).map(Arc::new)
        };
        tasks.spawn(cache.follow(index, |_| ()));

        cache.synced().await?;
        Ok(Self { owners, cache })
    }

    pub(super) fn staleness(&self) -> Option<String> {
        self.cache.staleness()
    }

    pub(super) fn owner(&self, address: IpAddr) -> Option<TenantName> {
        owner(&self.owners.borrow(), address)
    }

    /// A container can run for a second or two before the kubelet reports its pod's address.
    pub(super) async fn await_owner(
        &self,
        address: IpAddr,
        patience: Duration,
    ) -> Option<TenantName> {
        let mut owners = self.owners.subscribe();
        let reported = owners.wait_for(|owners| owner(owners, address).is_some());
        let known = tokio::time::timeout(patience, reported).await;
        owner(&*known.ok()?.ok()?, address)
    }
}

fn owner(owners: &Owners, address: IpAddr) -> Option<TenantName> {
    let address = address.to_canonical();
    let last_possible = PodIp {
        address,
        created: i64::MAX,
        serial: u64::MAX,
    };
    let (youngest, tenant) = owners.range(..=last_possible).next_back()?;
    (youngest.address == address).then(|| tenant.clone())
}

impl IndexedPod {
    /// `None` for a pod outside tenants' namespaces.
    fn new(pod: &Value, serial: u64, owners: &Arc<watch::Sender<Owners>>) -> Option<Self> {
        let tenant = TenantName::of_namespace(pod.namespace())?;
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

        owners.send_modify(|owners| owners.extend(ips.iter().map(|ip| (*ip, tenant.clone()))));
        Some(Self {
            ips,
            owners: owners.clone(),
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
        self.owners.send_modify(|owners| {
            for ip in &self.ips {
                owners.remove(ip);
            }
        });
    }
}
