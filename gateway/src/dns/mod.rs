//! Tenants' DNS: a forwarder that knows the asking pod by its address, and maps names both ways.
//!
//! It caches nothing. The cluster's DNS does, and a cache here would cost memory for each tenant.

mod in_flight;
mod listen;
mod names;
mod pods;
mod resolve;
mod upstream;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, Result};
use hickory_proto::rr::Name;
use kubeveil_controller::Key;
use kubeveil_proxy::Ops;
use kubeveil_proxy::prometheus_client::metrics::counter::Counter;
use kubeveil_proxy::prometheus_client::metrics::family::Family;
use tokio::net::{TcpListener, UdpSocket};
use tokio::task::JoinSet;

use self::in_flight::InFlight;
use self::pods::Pods;
use crate::directory::Directory;
use crate::host::{Client, ClusterDns};
use crate::model::config::InForce;

/// A name server that has its ports, and has not started yet.
pub(crate) struct NameServer {
    udp: UdpSocket,
    tcp: TcpListener,
    upstream: SocketAddr,
    domain: Name,
}

struct Forwarder {
    upstream: SocketAddr,
    domain: Name,
    /// What `kubernetes.default` stands for.
    api_service: Key,
    directory: Directory,
    config: InForce,
    pods: Pods,
    in_flight: InFlight,
    last_warning: Mutex<Option<Instant>>,
    answers: Family<[(&'static str, &'static str); 1], Counter>,
}

impl NameServer {
    pub(crate) async fn bind(address: SocketAddr, cluster: &ClusterDns) -> Result<Self> {
        let taken =
            || format!("cannot listen on {address}; pick another address with --dns-listen");
        let tcp = TcpListener::bind(address).await.with_context(taken)?;
        let udp = UdpSocket::bind(tcp.local_addr()?)
            .await
            .with_context(taken)?;
        Ok(Self {
            udp,
            tcp,
            upstream: cluster.server,
            domain: Name::from_ascii(format!("{}.", cluster.domain))?,
        })
    }

    /// Starts to answer in `tasks`, once it knows the tenants' pods. The returned function says
    /// why that knowledge is stale, whenever it is.
    pub(crate) async fn start(
        self,
        client: &Client,
        directory: Directory,
        config: InForce,
        api_service: Key,
        ops: &Ops,
        tasks: &mut JoinSet<()>,
    ) -> Result<impl Fn() -> Option<String> + use<>> {
        let Self {
            udp,
            tcp,
            upstream,
            domain,
        } = self;
        let pods = Pods::start(client, directory.owners().clone(), tasks).await?;
        let answers = Family::default();
        ops.register(
            "dns_answers",
            "Answers to tenants' DNS queries",
            answers.clone(),
        );

        let forwarder = Arc::new(Forwarder {
            upstream,
            domain,
            api_service,
            directory,
            config,
            pods,
            in_flight: InFlight::default(),
            last_warning: Mutex::default(),
            answers,
        });
        tasks.spawn(forwarder.clone().serve_udp(udp));
        tasks.spawn(forwarder.clone().serve_tcp(tcp));
        Ok(move || forwarder.pods.staleness())
    }
}
