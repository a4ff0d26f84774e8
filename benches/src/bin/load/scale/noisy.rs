//! One tenant's latency while handshakes stall and another tenant is at its rate limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use kubeveil_benches::workload::{self, HOST_NAMESPACE, NAMESPACE};
use kubeveil_benches::{Client, Endpoint, LocalCluster, RequestBody};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::compare::{Caller, Load};
use crate::drive::{Operation, pace, saturate};
use crate::gateway::{self, Gateway};
use crate::stats::quantile;

const MEASURED_RATE: f64 = 80.0;
/// Shorter than the gateway's deadline for a handshake, so that the stalled ones stay open.
const PHASE: Duration = Duration::from_secs(5);
const BURST_TIMEOUT: Duration = Duration::from_secs(30);
/// A TLS record that announces a ClientHello of 512 bytes, and brings one.
const START_OF_HELLO: [u8; 6] = [0x16, 3, 1, 2, 0, 1];

#[derive(clap::Args)]
pub(crate) struct Noisy {
    /// Connections that stop in their TLS handshake
    #[arg(long, default_value_t = 1000)]
    stalled: usize,
    /// Each tenant's limit. The noisy one asks for twice as much
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(100..))]
    tenant_qps: u32,
    /// How often a quiet and a noisy phase alternate
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

impl Noisy {
    pub(crate) async fn run(self, launch: &gateway::Options) -> Result<()> {
        let cluster = LocalCluster::start().await?;
        let gateway = Gateway::start(
            launch,
            &cluster.admin,
            &[&format!("--tenant-qps={}", self.tenant_qps)],
        )
        .await?;
        let tenant = gateway.create_workload_tenant().await?;
        workload::create_pods(&Client::connect(&cluster.admin).await?, HOST_NAMESPACE, 1).await?;
        let measured = Caller::connect(Load::Get, &tenant, NAMESPACE).await?;
        let flood = Flood(
            Client::connect(&gateway.create_tenant("loud").await?).await?,
            Arc::default(),
        );
        pace(&measured, MEASURED_RATE, PHASE / 2).await?;

        let mut quiet = Vec::new();
        let mut noisy = Vec::new();
        for _ in 0..self.rounds {
            quiet.extend(pace(&measured, MEASURED_RATE, PHASE).await?);
            timeout(BURST_TIMEOUT, flood.use_up_burst())
                .await
                .context("the host is slower than the rate limit")??;
            let _stalled = self.stall(&tenant).await?;
            let flooding = pace(&flood, 2.0 * f64::from(self.tenant_qps), PHASE);
            noisy.extend(tokio::try_join!(pace(&measured, MEASURED_RATE, PHASE), flooding)?.0);
            let open = gateway.metric("kubeveil_connections").await?;
            ensure!(
                open >= self.stalled as f64,
                "a phase outlasted the stalled handshakes: {open} were left"
            );
        }
        let [quiet, noisy] = [quiet, noisy]
            .map(|latencies| [0.5, 0.99].map(|fraction| quantile(&latencies, fraction)));
        println!("Quiet: p50 {:.2} ms, p99 {:.2} ms", quiet[0], quiet[1]);
        println!(
            "With {} stalled handshakes, and a tenant that got {} refusals: p50 {:.2} ms, p99 {:.2} ms, {:.2} times",
            self.stalled,
            flood.1.load(Relaxed),
            noisy[0],
            noisy[1],
            noisy[1] / quiet[1],
        );
        Ok(())
    }

    async fn stall(&self, gateway: &Endpoint) -> Result<Vec<TcpStream>> {
        let mut sockets = Vec::new();
        for _ in 0..self.stalled {
            let mut socket = TcpStream::connect(gateway.authority())
                .await
                .context("cannot open one more connection")?;
            socket.write_all(&START_OF_HELLO).await?;
            sockets.push(socket);
        }
        Ok(sockets)
    }
}

/// A tenant that ignores `Retry-After`, and a count of its refusals.
#[derive(Clone)]
struct Flood(Client, Arc<AtomicUsize>);

impl Flood {
    async fn use_up_burst(&self) -> Result<()> {
        let before = self.1.load(Relaxed);
        while self.1.load(Relaxed) == before {
            saturate(self, 16, Duration::from_millis(50)).await?;
        }
        Ok(())
    }

    async fn is_refused(&self) -> Result<bool> {
        let request = self
            .0
            .request(Method::GET, "/api/v1/namespaces/default/serviceaccounts");
        let (head, body) = self
            .0
            .send(request.body(RequestBody::default())?)
            .await?
            .into_parts();
        body.collect().await?;
        match head.status {
            StatusCode::OK => Ok(false),
            StatusCode::TOO_MANY_REQUESTS => Ok(true),
            other => bail!("the noisy tenant got {other}"),
        }
    }
}

impl Operation for Flood {
    async fn perform(&self, _: usize) -> Result<()> {
        self.1.fetch_add(self.is_refused().await?.into(), Relaxed);
        Ok(())
    }
}
