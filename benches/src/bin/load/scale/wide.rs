//! What lists and watches across a tenant's namespaces cost the host and the gateway.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::BodyExt;
use kubeveil_benches::workload::{self, HOST_NAMESPACE, TENANT};
use kubeveil_benches::{Client, JSON, LocalCluster, PROTOBUF};
use serde_json::Value;
use tokio::time::timeout;

use super::host_metrics::HostMetrics;
use crate::drive::milliseconds_since;
use crate::gateway::{self, Gateway, NO_RATE_LIMIT};

const PODS: &str = "/api/v1/pods";
const STREAMED: &str = "/api/v1/pods?watch=1&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan";
const END_OF_STREAMED: &[u8] = b"k8s.io/initial-events-end";
/// `default`, `kube-system` and the workload's.
const FIRST_NAMESPACES: usize = 3;
const PODS_IN_A_NAMESPACE: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Wide {
    /// The pods by which the encodings are compared
    #[arg(long, default_value_t = 500)]
    pods: usize,
    /// The tenant's namespaces, up to 200
    #[arg(long, default_value_t = 200)]
    namespaces: usize,
    /// How many of them get ten pods each
    #[arg(long, default_value_t = 4)]
    occupied: usize,
    /// Pods of others, which come after the tenant's in the host's order
    #[arg(long, default_value_t = 2000)]
    foreign: usize,
    /// Calls for each figure
    #[arg(long, default_value_t = 100)]
    calls: u32,
}

struct Bench {
    gateway: Gateway,
    admin: Client,
    tenant: Client,
    calls: u32,
}

impl Wide {
    pub(crate) async fn run(self, launch: &gateway::Options) -> Result<()> {
        let cluster = LocalCluster::start().await?;
        let gateway = Gateway::start(launch, &cluster.admin, &[NO_RATE_LIMIT]).await?;
        let bench = Bench {
            tenant: Client::connect(&gateway.create_workload_tenant().await?).await?,
            admin: Client::connect(&cluster.admin).await?,
            gateway,
            calls: self.calls,
        };
        self.compare_encodings(&bench).await?;
        self.count_lists(&bench).await
    }

    async fn compare_encodings(&self, bench: &Bench) -> Result<()> {
        workload::create_pods(&bench.admin, HOST_NAMESPACE, self.pods).await?;
        for (what, path) in [("A list", PODS), ("A watch's initial events", STREAMED)] {
            for (preferred, accept) in [("JSON", JSON), ("protobuf", PROTOBUF)] {
                let is_json = bench.read(path, accept).await?.starts_with(b"{");
                let answered = if is_json { "JSON" } else { "protobuf" };
                let label = format!(
                    "{what} of {} pods, {preferred} preferred, comes as {answered}",
                    self.pods
                );
                bench.report(&label, path, accept).await?;
            }
        }
        Ok(())
    }

    /// The workload's pods are left out by a selector, so that the namespaces' cost shows.
    async fn count_lists(&self, bench: &Bench) -> Result<()> {
        let added = self.namespaces.saturating_sub(FIRST_NAMESPACES);
        let occupied = Vec::from_iter(
            (0..self.occupied).map(|index| (2 * index + 1) * added / (2 * self.occupied)),
        );
        for index in 0..added {
            let name = format!("n{index:03}");
            workload::create_named(&bench.tenant, "/api/v1/namespaces", &name).await?;
            if occupied.contains(&index) {
                workload::create_pods(
                    &bench.admin,
                    &format!("{TENANT}--{name}"),
                    PODS_IN_A_NAMESPACE,
                )
                .await?;
            }
        }
        let path = format!(
            "{PODS}?fieldSelector=metadata.namespace!%3D{}",
            workload::NAMESPACE
        );
        let list: Value = serde_json::from_slice(&bench.read(&path, JSON).await?)?;
        let listed = list["items"].as_array().map_or(0, Vec::len);
        ensure!(
            listed == self.occupied * PODS_IN_A_NAMESPACE,
            "the list has {listed} pods"
        );

        let label = format!(
            "A list over {} namespaces, {} with pods",
            self.namespaces,
            self.occupied + 1
        );
        bench.report(&label, &path, JSON).await?;
        workload::create_named(&bench.admin, "/api/v1/namespaces", "foreign").await?;
        workload::create_pods(&bench.admin, "foreign", self.foreign).await?;
        bench
            .report(
                &format!("The same beside {} foreign pods", self.foreign),
                &path,
                JSON,
            )
            .await?;
        let label = "A list of service accounts, which every namespace has";
        for index in 0..added {
            let accounts = format!("/api/v1/namespaces/n{index:03}/serviceaccounts");
            workload::create_named(&bench.tenant, &accounts, "bench").await?;
        }
        bench.report(label, "/api/v1/serviceaccounts", JSON).await
    }
}

impl Bench {
    /// Prints what one such call takes.
    async fn report(&self, label: &str, path: &str, accept: &str) -> Result<()> {
        let meter = self.gateway.meter()?;
        let before = HostMetrics::read(&self.admin).await?;
        let cpu_before = meter.cpu()?;
        let start = Instant::now();
        for _ in 0..self.calls {
            self.read(path, accept).await?;
        }
        let calls = f64::from(self.calls);
        let latency = milliseconds_since(start) / calls;
        let own_cpu = (meter.cpu()? - cpu_before).as_secs_f64() * 1e3 / calls;
        let host = before.growth(&self.admin).await?;
        let resource = path.split(['/', '?']).nth(3).unwrap_or_default();
        println!(
            "{label}: {latency:.1} ms, {:.1} host lists and {:.1} of namespaces, CPU {:.1} ms in the API server and {own_cpu:.1} ms in the gateway",
            host.requests("LIST", resource) / calls,
            host.requests("LIST", "namespaces") / calls,
            host.cpu_ms() / calls,
        );
        Ok(())
    }

    /// A list, or a watch up to the end of its initial events.
    async fn read(&self, path: &str, accept: &str) -> Result<Bytes> {
        if path != STREAMED {
            return self.tenant.get(path, accept).await;
        }
        let mut body = self.tenant.open(path, accept).await?;
        let mut read = Vec::new();
        // The bookmark is the last that comes, and is shorter than this.
        let tail = |read: &[u8]| read.len().saturating_sub(1024);
        while !read[tail(&read)..]
            .windows(END_OF_STREAMED.len())
            .any(|part| part == END_OF_STREAMED)
        {
            let frame = timeout(Duration::from_secs(60), body.frame())
                .await
                .context("the initial events stall")?;
            let frame = frame.context("the watch has ended")??;
            read.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
        Ok(read.into())
    }
}
