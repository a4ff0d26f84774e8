//! Which tenant's pod has an address.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, NotUsed, Object};
use kube::runtime::watcher;
use kube::{Api, Client};
use kubeveil_proxy::Ops;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::host::Mirror;
use crate::serve::report_staleness;
use crate::tenant::TenantName;

/// A pod that has ended keeps an address in its status, which may be another's by now.
const WITH_OWN_ADDRESS: &str =
    "spec.hostNetwork=false,status.phase!=Succeeded,status.phase!=Failed";

/// An address, when its pod was made, and a serial number. Of pods that claim one address, the
/// youngest has it.
type Claim = (IpAddr, i64, u64);
type Claims = Arc<watch::Sender<BTreeMap<Claim, TenantName>>>;

pub(super) struct Pods(Claims);

#[derive(Clone, Debug, Default, Deserialize)]
struct Status {
    #[serde(default, rename = "podIPs")]
    addresses: Vec<Address>,
}

#[derive(Clone, Debug, Deserialize)]
struct Address {
    ip: String,
}

/// One version of a pod. Its claims last as long as the mirror keeps it.
struct Holder {
    claims: Box<[Claim]>,
    all: Claims,
}

impl Pods {
    /// Starts the watch in `tasks`, and returns once it has listed everything.
    pub(super) async fn start(client: &Client, ops: &Ops, tasks: &mut JoinSet<()>) -> Result<Self> {
        let (mirror, claims, serial) = (Mirror::new("pods"), Claims::default(), AtomicU64::new(0));
        let all = claims.clone();
        let hold = move |pod: Object<NotUsed, Status>| {
            let tenant = TenantName::of_namespace(pod.metadata.namespace.as_deref()?)?;
            let (made, serial) = (
                pod.metadata.creation_timestamp?.0.as_second(),
                serial.fetch_add(1, Ordering::Relaxed),
            );
            let addresses = pod
                .status?
                .addresses
                .into_iter()
                .filter_map(|address| address.ip.parse().ok());
            let claims: Box<[_]> = addresses.map(|ip| (ip, made, serial)).collect();
            all.send_modify(|all| all.extend(claims.iter().map(|claim| (*claim, tenant.clone()))));
            Some(Arc::new(Holder {
                claims,
                all: all.clone(),
            }))
        };
        let api = Api::all_with(client.clone(), &ApiResource::erase::<Pod>(&()));
        tasks.spawn(mirror.clone().follow(
            api,
            watcher::Config::default().fields(WITH_OWN_ADDRESS),
            hold,
            |_| (),
        ));
        mirror.synced().await?;
        tasks.spawn(report_staleness(
            "pods",
            move || mirror.staleness(),
            ops.clone(),
        ));
        Ok(Self(claims))
    }

    pub(super) fn owner(&self, address: IpAddr) -> Option<TenantName> {
        owner(&self.0.borrow(), address)
    }

    /// A container can run for a second or two before the kubelet reports its pod's address.
    pub(super) async fn await_owner(
        &self,
        address: IpAddr,
        patience: Duration,
    ) -> Option<TenantName> {
        let mut claims = self.0.subscribe();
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
