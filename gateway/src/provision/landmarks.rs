//! The private addresses of the host that every pod needs: its API server, and its DNS Service.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use tokio::task::JoinSet;

use crate::host::Mirror;

/// The addresses at one moment, sorted.
#[derive(Default)]
pub(super) struct Landmarks {
    pub(super) api_servers: Vec<(IpAddr, i32)>,
    /// A cache on the node answers at these, so no policy sees them become the addresses of pods.
    pub(super) dns_services: Vec<IpAddr>,
}

/// The addresses as they change.
#[derive(Clone)]
pub(super) struct LandmarkWatch {
    api_servers: Mirror<Vec<(IpAddr, i32)>>,
    dns_services: Mirror<Vec<IpAddr>>,
}

impl LandmarkWatch {
    /// Starts the watches in `tasks`, and returns once they have caught up.
    pub(super) async fn start(
        client: &Client,
        tasks: &mut JoinSet<()>,
        changed: impl Fn(&str) + Clone + Send + 'static,
    ) -> anyhow::Result<Self> {
        let (api_servers, dns_services) = (
            Mirror::new("the API server's addresses"),
            Mirror::new("the host's DNS Services"),
        );
        tasks.spawn(api_servers.clone().follow(
            Api::namespaced(client.clone(), "default"),
            Config::default().labels("kubernetes.io/service-name=kubernetes"),
            |slice| Some(endpoints(&slice)),
            changed.clone(),
        ));
        tasks.spawn(dns_services.clone().follow(
            Api::<Service>::namespaced(client.clone(), "kube-system"),
            Config::default().labels("k8s-app in (kube-dns,coredns)"),
            |service| {
                Some(
                    service
                        .spec?
                        .cluster_ips?
                        .iter()
                        .filter_map(|ip| ip.parse().ok())
                        .collect(),
                )
            },
            changed,
        ));
        tokio::try_join!(api_servers.synced(), dns_services.synced())?;
        Ok(Self {
            api_servers,
            dns_services,
        })
    }

    pub(super) fn get(&self) -> Landmarks {
        Landmarks {
            api_servers: sorted(&self.api_servers),
            dns_services: sorted(&self.dns_services),
        }
    }
}

fn endpoints(slice: &EndpointSlice) -> Vec<(IpAddr, i32)> {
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

fn sorted<T: Clone + Ord + PartialEq + Send + Sync + 'static>(mirror: &Mirror<Vec<T>>) -> Vec<T> {
    let mut all = Vec::from_iter(
        mirror
            .with_prefix("")
            .into_iter()
            .flat_map(|(_, some)| some),
    );
    all.sort();
    all
}
