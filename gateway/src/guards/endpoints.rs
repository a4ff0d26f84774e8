//! The private addresses of the host that every pod needs: its API server, and its DNS Service.

use std::net::IpAddr;

use k8s_openapi::api::discovery::v1::EndpointSlice;
use kubeveil_controller::{Json, Scope};
use serde_json::Value;
use tokio::task::JoinSet;

use crate::host::resources::{ENDPOINT_SLICES, SERVICES};
use crate::host::{Cache, Client, decode};

/// The addresses at one moment, sorted.
#[derive(Default)]
pub(super) struct HostEndpoints {
    pub(super) api_servers: Vec<(IpAddr, i32)>,
    /// Cluster IPs. Where a DNS cache on the node answers at them, they are never translated to
    /// pods' addresses, so a policy that selects the DNS pods would not match.
    pub(super) dns_services: Vec<IpAddr>,
}

/// The addresses as they change.
#[derive(Clone)]
pub(super) struct EndpointWatch {
    api_servers: Cache<Vec<(IpAddr, i32)>>,
    dns_services: Cache<Vec<IpAddr>>,
}

impl EndpointWatch {
    /// Starts the watches in `tasks`, and returns once they have caught up.
    pub(super) async fn start(
        client: &Client,
        tasks: &mut JoinSet<()>,
        changed: impl Fn(&str) + Clone + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let slices =
            Scope::namespace("default").with_labels("kubernetes.io/service-name=kubernetes");
        let api_servers = Cache::new(client, &ENDPOINT_SLICES, slices);
        tasks.spawn(api_servers.follow(
            |slice| Some(socket_addresses(&decode(slice)?)),
            changed.clone(),
        ));

        let services = Scope::namespace("kube-system").with_labels("k8s-app in (kube-dns,coredns)");
        let dns_services = Cache::new(client, &SERVICES, services);
        tasks.spawn(dns_services.follow(|service| Some(cluster_ips(service)), changed));

        tokio::try_join!(api_servers.synced(), dns_services.synced())?;
        Ok(Self {
            api_servers,
            dns_services,
        })
    }

    pub(super) fn get(&self) -> HostEndpoints {
        HostEndpoints {
            api_servers: sorted(&self.api_servers),
            dns_services: sorted(&self.dns_services),
        }
    }
}

fn cluster_ips(service: &Value) -> Vec<IpAddr> {
    service
        .items("spec.clusterIPs")
        .iter()
        .filter_map(|ip| ip.as_str()?.parse().ok())
        .collect()
}

fn socket_addresses(slice: &EndpointSlice) -> Vec<(IpAddr, i32)> {
    let ports = || slice.ports.iter().flatten().filter_map(|port| port.port);
    let addresses = slice
        .endpoints
        .iter()
        .flat_map(|endpoint| &endpoint.addresses);
    addresses
        .filter_map(|address| address.parse().ok())
        .flat_map(|ip| ports().map(move |port| (ip, port)))
        .collect()
}

fn sorted<T: Clone + Ord + PartialEq + Send + Sync + 'static>(cache: &Cache<Vec<T>>) -> Vec<T> {
    let mut all = cache.values().concat();
    all.sort();
    all
}
