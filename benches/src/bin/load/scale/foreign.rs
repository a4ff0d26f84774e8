//! A tenant's list of all its namespaces, with and without foreign objects on the host.

use std::time::Instant;

use anyhow::{Result, ensure};
use kubeveil_benches::workload::{self, HOST_NAMESPACE};
use kubeveil_benches::{Client, JSON, LocalCluster};
use serde_json::Value;

use crate::drive::milliseconds_since;
use crate::gateway::{self, Gateway, NO_RATE_LIMIT};
use crate::stats::quantile;

const LISTS: usize = 200;

#[derive(clap::Args)]
pub(crate) struct Foreign {
    /// The tenant's pods
    #[arg(long, default_value_t = 20)]
    pods: usize,
    /// Foreign namespaces, each with as many pods
    #[arg(long, default_value_t = 100)]
    namespaces: usize,
}

impl Foreign {
    pub(crate) async fn run(self, launch: &gateway::Options) -> Result<()> {
        let cluster = LocalCluster::start().await?;
        let gateway = Gateway::start(launch, &cluster.admin, &[NO_RATE_LIMIT]).await?;
        let tenant = Client::connect(&gateway.create_workload_tenant().await?).await?;
        let admin = Client::connect(&cluster.admin).await?;
        workload::create_pods(&admin, HOST_NAMESPACE, self.pods).await?;

        let alone = self.median_list_ms(&tenant).await?;
        for namespace in (0..self.namespaces).map(|index| format!("foreign-{index}")) {
            workload::create_named(&admin, "/api/v1/namespaces", &namespace).await?;
            workload::create_pods(&admin, &namespace, self.pods).await?;
        }
        let crowded = self.median_list_ms(&tenant).await?;
        let own = self.pods;
        let foreign = self.pods * self.namespaces;
        let ratio = crowded / alone;
        println!("A tenant's {own} pods in all its namespaces: {alone:.2} ms alone on the host");
        println!("Beside {foreign} foreign pods: {crowded:.2} ms, {ratio:.2} times as long");
        Ok(())
    }

    /// The first half of the lists only warms up.
    async fn median_list_ms(&self, tenant: &Client) -> Result<f64> {
        let mut latencies = Vec::new();
        for _ in 0..2 * LISTS {
            let start = Instant::now();
            let body = tenant.get("/api/v1/pods", JSON).await?;
            latencies.push(milliseconds_since(start));
            let listed = serde_json::from_slice::<Value>(&body)?["items"]
                .as_array()
                .map_or(0, Vec::len);
            ensure!(
                listed == self.pods,
                "the list has {listed} pods, and the tenant has {}",
                self.pods
            );
        }
        Ok(quantile(&latencies[LISTS..], 0.5))
    }
}
