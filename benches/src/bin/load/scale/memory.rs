//! Memory when idle, for each idle watch, and while a huge list goes to a slow reader.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use kubeveil_benches::workload::{NAMESPACE, pod_path, pods_path};
use kubeveil_benches::{Client, Endpoint, JSON, PROTOBUF};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::gateway::{self, Gateway, NO_RATE_LIMIT};
use crate::process::Meter;
use crate::stand_in::{HUGE_BYTES, HUGE_QUERY, IDLE_QUERY, StandIn};

/// About what one operator has.
const WATCHES_PER_CONNECTION: usize = 50;
const STALL: Duration = Duration::from_secs(2);
const READ_BYTES_PER_SECOND: f64 = 50e6;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Memory {
    /// How many idle watches to open
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u16).range(1..=5000))]
    watches: u16,
}

impl Memory {
    pub(crate) async fn run(self, launch: &gateway::Options) -> Result<()> {
        let stand_in = StandIn::start().await?;
        let gateway = Gateway::start(launch, &stand_in.admin, &[NO_RATE_LIMIT]).await?;
        let tenant = gateway.create_workload_tenant().await?;
        let meter = gateway.meter()?;
        let client = Client::connect(&tenant).await?;
        client.get(&pod_path(NAMESPACE, 0), JSON).await?;
        let resident = meter.resident_mib()?;
        let anonymous = meter.anonymous_mib()?;
        println!(
            "Idle, with one tenant: {resident:.1} MiB resident, of which {anonymous:.1} MiB are not mapped files"
        );

        let before = meter.resident_mib()?;
        for (name, accept) in [("JSON", JSON), ("protobuf", PROTOBUF)] {
            meter.forget_peak()?;
            let megabytes = read_slowly(&client, accept).await? / 1_000_000;
            let growth = meter.peak_mib()? - before;
            println!(
                "A list of {megabytes} MB to a slow reader, asked for as {name}: {growth:.1} MiB of growth"
            );
        }
        // A new process, which has no freed memory to use again.
        drop(gateway);
        let gateway = Gateway::start(launch, &stand_in.admin, &[NO_RATE_LIMIT]).await?;
        self.idle_watches(
            &gateway.admin_of(kubeveil_benches::workload::TENANT).await?,
            &gateway.meter()?,
        )
        .await
    }

    async fn idle_watches(&self, tenant: &Endpoint, meter: &Meter) -> Result<()> {
        let count = usize::from(self.watches);
        let path = format!("{}?watch=true&{IDLE_QUERY}", pods_path(NAMESPACE));
        let before = meter.resident_mib()?;
        let connect = stream::iter(0..count.div_ceil(WATCHES_PER_CONNECTION))
            .then(|_| Client::connect(tenant));
        let clients: Vec<_> = connect.try_collect().await?;
        let open = async |index: usize| {
            let mut watch = clients[index / WATCHES_PER_CONNECTION]
                .open(&path, JSON)
                .await?;
            timeout(PATIENCE, watch.frame())
                .await?
                .context("a watch ended before its first event")??;
            anyhow::Ok(watch)
        };
        let watches: Vec<_> = stream::iter(0..count)
            .map(open)
            .buffer_unordered(8)
            .try_collect()
            .await?;
        let each = (meter.resident_mib()? - before) * 1024.0 / watches.len() as f64;
        println!(
            "{count} watches on {} connections, idle after one event: {each:.1} KiB each",
            clients.len()
        );
        Ok(())
    }
}

/// Reads nothing at first, and then more slowly than the upstream sends. Returns the body's length.
async fn read_slowly(client: &Client, accept: &str) -> Result<usize> {
    let mut body = client
        .open(&format!("{}?{HUGE_QUERY}", pods_path(NAMESPACE)), accept)
        .await?;
    sleep(STALL).await;
    let start = Instant::now();
    let mut length = 0;
    while let Some(frame) = timeout(PATIENCE, body.frame())
        .await
        .context("the list stalled")?
    {
        length += frame?.into_data().unwrap_or_default().len();
        let due = start + Duration::from_secs_f64(length as f64 / READ_BYTES_PER_SECOND);
        if due > Instant::now() {
            sleep_until(due).await;
        }
    }
    // Virtual names are a little shorter.
    ensure!(
        length > HUGE_BYTES / 100 * 99,
        "the list ended after {length} bytes"
    );
    Ok(length)
}
