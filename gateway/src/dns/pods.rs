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

/// An address, when its pod was made, and a serial number. Of pods that claim one address, the
/// youngest has it.
type Claim = (IpAddr, i64, u64);
type Claims = Arc<watch::Sender<BTreeMap<Claim, TenantName>>>;

pub(super) struct Pods {
    claims: Claims,
    cache: Cache<Arc<Holder>>,
}

/// One version of a pod. Its claims last as long as the cache keeps it.
struct Holder {
    claims: Box<[Claim]>,
    all: Claims,
}

impl Pods {
    /// Starts the watch in `tasks`, and returns once it has listed everything.
    pub(super) async fn start(client: &Client, tasks: &mut JoinSet<()>) -> Result<Self> {
        let cache = Cache::new(
            client,
            &PODS,
            Scope::default().with_fields(WITH_OWN_ADDRESS),
        );
        let claims = Claims::default();
        let serial = AtomicU64::new(0);
        let all = claims.clone();
        let hold = move |pod: &Value| {
            let tenant = TenantName::of_namespace(pod.namespace())?;
            let made = pod
                .text("metadata.creationTimestamp")
                .parse::<Timestamp>()
                .ok()?
                .as_second();
            let serial = serial.fetch_add(1, Ordering::Relaxed);
            let addresses = pod
                .items("status.podIPs")
                .iter()
                .filter_map(|address| address.text("ip").parse().ok());
            let claims: Box<[_]> = addresses.map(|ip| (ip, made, serial)).collect();
            all.send_modify(|all| all.extend(claims.iter().map(|claim| (*claim, tenant.clone()))));
            Some(Arc::new(Holder {
                claims,
                all: all.clone(),
            }))
        };
        tasks.spawn(cache.follow(hold, |_| ()));
        cache.synced().await?;
        Ok(Self { claims, cache })
    }

    pub(super) fn staleness(&self) -> Option<String> {
        self.cache.staleness()
    }

    pub(super) fn owner(&self, address: IpAddr) -> Option<TenantName> {
        owner(&self.claims.borrow(), address)
    }

    /// A container can run for a second or two before the kubelet reports its pod's address.
    pub(super) async fn await_owner(
        &self,
        address: IpAddr,
        patience: Duration,
    ) -> Option<TenantName> {
        let mut claims = self.claims.subscribe();
        let known = tokio::time::timeout(
            patience,
            claims.wait_for(|all| owner(all, address).is_some()),
        )
        .await;
        owner(&*known.ok()?.ok()?, address)
    }
}

fn owner(claims: &BTreeMap<Claim, TenantName>, address: IpAddr) -> Option<TenantName> {
    let address = address.to_canonical();
    claims
        .range((address, i64::MIN, 0)..=(address, i64::MAX, u64::MAX))
        .next_back()
        .map(|(_, tenant)| tenant.clone())
}

impl PartialEq for Holder {
    fn eq(&self, other: &Self) -> bool {
        self.claims == other.claims
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.all
            .send_modify(|all| self.claims.iter().for_each(|claim| drop(all.remove(claim))));
    }
}
