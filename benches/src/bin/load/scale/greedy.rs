//! What a greedy tenant costs the other tenants of a gateway.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use futures_util::future::join_all;
use kubeveil_benches::workload::{self, HOST_NAMESPACE, NAMESPACE};
use kubeveil_benches::{Client, JSON, LocalCluster, PROTOBUF};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::greed::{self, Excess, Greed};
use crate::compare::{Caller, Load};
use crate::drive::pace;
use crate::gateway::{self, Gateway};
use crate::stats::quantile;

const MEASURED_RATE: f64 = 50.0;
const LEASE: &str =
    "/apis/coordination.k8s.io/v1/namespaces/kubeveil-system/leases/kubeveil-gateway";

#[derive(clap::Args)]
pub(crate) struct Greedy {
    /// The gateway's --memory-limit in MiB. The run fails if more than that is ever resident
    #[arg(long, default_value_t = 256)]
    cap: u32,
    /// How long the quiet phase lasts, and the greedy one
    #[arg(long, default_value = "40s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Only these loads [default: all at once]
    #[arg(long, value_enum, value_delimiter = ',')]
    only: Vec<Excess>,
}

impl Greedy {
    pub(crate) async fn run(self, launch: &gateway::Options) -> Result<()> {
        let cluster = LocalCluster::start().await?;
        let gateway = Gateway::start(
            launch,
            &cluster.admin,
            &[&format!("--memory-limit={}Mi", self.cap)],
        )
        .await?;
        let neighbour = gateway.create_workload_tenant().await?;
        let host = Client::connect(&cluster.admin).await?;
        workload::create_pods(&host, HOST_NAMESPACE, 1).await?;
        let lister = Client::connect(&neighbour).await?;
        greed::create_large_maps(&lister).await?;
        let greed = Arc::new(Greed::prepare(gateway.create_tenant("greedy").await?).await?);

        // The same get straight at the host shows how much of a delay is the host's.
        let through = Caller::connect(Load::Get, &neighbour, NAMESPACE).await?;
        let direct = Caller::connect(Load::Get, &cluster.admin, HOST_NAMESPACE).await?;
        let measure = async |duration| {
            tokio::try_join!(
                pace(&through, MEASURED_RATE, duration),
                pace(&direct, MEASURED_RATE, duration)
            )
        };
        measure(self.duration / 4).await?;
        let quiet = measure(self.duration).await?;

        let meter = gateway.meter()?;
        let stop = self.start(greed.clone());
        let cpu_before = meter.cpu()?;
        let (loud, renewal) = tokio::try_join!(
            measure(self.duration),
            longest_renewal(&host, self.duration)
        )?;
        let cores = (meter.cpu()? - cpu_before).div_duration_f64(self.duration);
        let listed = lister
            .get(greed::MAPS, PROTOBUF)
            .await
            .context("the neighbour's protobuf list")?
            .len();
        let peak = meter.peak_mib()?;
        drop(stop);

        for ((excess, answer), count) in &*greed
            .answers
            .lock()
            .map_err(|_| anyhow!("the load has panicked"))?
        {
            println!("{excess:?}: {count} times {answer}");
        }
        println!(
            "The gateway: at most {peak:.0} of {} MiB resident, and {cores:.2} cores",
            self.cap
        );
        println!(
            "Its Lease: kept, and renewed at least every {:.1} s",
            renewal.as_secs_f64()
        );
        println!(
            "The neighbour's protobuf list: {} MB, whole",
            listed / 1_000_000
        );
        for (way, quiet, loud) in [
            ("through the gateway", quiet.0, loud.0),
            ("straight at the host", quiet.1, loud.1),
        ] {
            let [quiet, loud] =
                [quiet, loud].map(|all| [0.5, 0.99].map(|fraction| quantile(&all, fraction)));
            println!(
                "A get {way}: p50 {:.2} then {:.2} ms, p99 {:.2} then {:.2} ms, {:.2} times",
                quiet[0],
                loud[0],
                quiet[1],
                loud[1],
                loud[1] / quiet[1],
            );
        }
        ensure!(
            peak <= f64::from(self.cap),
            "the kernel would have ended the gateway"
        );
        Ok(())
    }

    /// Runs the loads until the result is dropped. A real tenant's clients have machines of their
    /// own, so their thread yields to everything else.
    fn start(&self, greed: Arc<Greed>) -> oneshot::Sender<()> {
        let excesses = if self.only.is_empty() {
            Excess::value_variants().to_vec()
        } else {
            self.only.clone()
        };
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            let run = || {
                rustix::process::setpriority_process(Some(rustix::thread::gettid()), 19)?;
                tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build()?
                    .block_on(async {
                        tokio::select! {
                            _ = join_all(excesses.iter().map(|&excess| greed.indulge(excess))) => {}
                            _ = stopped => {}
                        }
                    });
                anyhow::Ok(())
            };
            run().unwrap_or_else(|error| eprintln!("error: cannot start the load: {error:#}"));
        });
        stop
    }
}

/// The longest time between two renewals. It fails if the Lease is taken anew.
async fn longest_renewal(host: &Client, duration: Duration) -> Result<Duration> {
    let read = async || {
        anyhow::Ok(serde_json::from_slice::<Value>(&host.get(LEASE, JSON).await?)?["spec"].take())
    };
    let start = Instant::now();
    let mut last = read().await?;
    let mut renewed = start;
    let mut longest = Duration::ZERO;
    while start.elapsed() < duration {
        sleep(Duration::from_millis(200)).await;
        let now = read().await?;
        ensure!(
            now["acquireTime"] == last["acquireTime"],
            "the gateway has lost its Lease"
        );
        longest = longest.max(renewed.elapsed());
        if now["renewTime"] != last["renewTime"] {
            renewed = Instant::now();
            last = now;
        }
    }
    Ok(longest)
}
