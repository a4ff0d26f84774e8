//! What a gateway costs as the number of its tenants grows.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;
use http_body_util::BodyExt;
use kubeveil_benches::workload::{self, HOST_NAMESPACE, NAMESPACE, TENANT};
use kubeveil_benches::{Client, Endpoint, JSON, LocalCluster};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::compare::{Caller, Load};
use crate::drive::{milliseconds_since, saturate};
use crate::gateway::{self, Gateway, NO_RATE_LIMIT};
use crate::stats::{Spread, quantile};

const TENANTS_PATH: &str = "/apis/kubeveil.dev/v1alpha1/tenants";
const TIMED_CREATES: usize = 7;
const EVENTS: usize = 50;
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(crate) struct Tenants {
    /// How many tenants to add
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..))]
    count: u16,
    /// How many of them watch pods in all their namespaces
    #[arg(long, default_value_t = 200)]
    watching: u16,
}

/// A host with the workload's tenant and one pod.
struct Site {
    gateway: Gateway,
    tenant: Endpoint,
    admin: Client,
    _cluster: LocalCluster,
}

impl Tenants {
    pub(crate) async fn run(self, launch: &gateway::Options) -> Result<()> {
        ensure!(
            self.watching <= self.count,
            "--watching cannot be more than --count"
        );
        // Two hosts, so that one tenant and many can be measured in turns.
        let (lone, crowded) = tokio::try_join!(Site::start(launch), Site::start(launch))?;
        crowded.time_creation().await?;

        let meter = crowded.gateway.meter()?;
        let names = (0..self.count).map(|index| format!("team-{index}"));
        let before = meter.resident_mib()?;
        stream::iter(names.clone())
            .map(|name| crowded.add_tenant(name))
            .buffer_unordered(16)
            .try_collect::<()>()
            .await?;
        let each = (meter.resident_mib()? - before) * 1024.0 / f64::from(self.count);
        println!(
            "{} more tenants, each with two namespaces: {each:.1} KiB each",
            self.count
        );

        let mut ratios = Vec::new();
        for _ in 0..9 {
            ratios.push(crowded.cpu_for_a_get().await? / lone.cpu_for_a_get().await?);
        }
        println!(
            "CPU for a get, over that with one tenant: {}",
            Spread::from_iter(ratios)
        );

        let watchers = names.take(self.watching.into()).chain([TENANT.to_owned()]);
        let copies = crowded.copies_of_an_event(watchers).await?;
        println!(
            "Copies of a pod event from the host, with {} more tenant-wide watches: {copies:.2}",
            self.watching
        );
        Ok(())
    }
}

impl Site {
    async fn start(launch: &gateway::Options) -> Result<Self> {
        let cluster = LocalCluster::start().await?;
        let gateway = Gateway::start(launch, &cluster.admin, &[NO_RATE_LIMIT]).await?;
        let tenant = gateway.create_workload_tenant().await?;
        let admin = Client::connect(&cluster.admin).await?;
        workload::create_pods(&admin, HOST_NAMESPACE, 1).await?;
        Ok(Self {
            gateway,
            tenant,
            admin,
            _cluster: cluster,
        })
    }

    async fn time_creation(&self) -> Result<()> {
        let mut direct = Vec::new();
        let mut tenants = Vec::new();
        for name in (0..TIMED_CREATES).map(|index| format!("timed-{index}")) {
            let start = Instant::now();
            workload::create_named(&self.admin, "/api/v1/namespaces", &name).await?;
            direct.push(milliseconds_since(start));

            let start = Instant::now();
            let client = Client::connect(&self.gateway.create_tenant(&name).await?).await?;
            workload::create_named(&client, "/api/v1/namespaces/default/configmaps", "first")
                .await?;
            tenants.push(milliseconds_since(start));
        }
        let direct = quantile(&direct, 0.5);
        let tenant = quantile(&tenants, 0.5);
        let ratio = tenant / direct;
        println!(
            "`tenant create`, `kubeconfig` and a first write: {tenant:.0} ms, {ratio:.0} times a direct namespace create ({direct:.1} ms)"
        );
        Ok(())
    }

    async fn add_tenant(&self, name: String) -> Result<()> {
        let tenant = json!({"apiVersion": "kubeveil.dev/v1alpha1", "kind": "Tenant", "metadata": {"name": name}, "spec": {}});
        self.admin
            .write(Method::POST, TENANTS_PATH, &tenant)
            .await?;
        let is_ready =
            |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        let ready = async {
            loop {
                sleep(Duration::from_millis(300)).await;
                let tenant: Value = serde_json::from_slice(
                    &self
                        .admin
                        .get(&format!("{TENANTS_PATH}/{name}"), JSON)
                        .await?,
                )?;
                if tenant["status"]["conditions"]
                    .as_array()
                    .is_some_and(|all| all.iter().any(is_ready))
                {
                    return Ok(());
                }
            }
        };
        timeout(PATIENCE, ready)
            .await
            .with_context(|| format!("the tenant {name} did not get ready"))?
    }

    async fn cpu_for_a_get(&self) -> Result<f64> {
        let caller = Caller::connect(Load::Get, &self.tenant, NAMESPACE).await?;
        let meter = self.gateway.meter()?;
        saturate(&caller, 8, Duration::from_millis(100)).await?;
        let before = meter.cpu()?;
        let count = saturate(&caller, 8, Duration::from_millis(500)).await?;
        Ok(meter.cpu()?.saturating_sub(before).as_secs_f64() / count as f64)
    }

    /// By the API server's own count, less what its other clients get. The last watcher owns the
    /// pod.
    async fn copies_of_an_event(&self, watchers: impl Iterator<Item = String>) -> Result<f64> {
        let to_others = self.events_sent_for_changes("unwatched").await?;
        let watch = async |name: String| {
            Client::connect(&self.gateway.admin_of(&name).await?)
                .await?
                .open("/api/v1/pods?watch=true", JSON)
                .await
        };
        let mut watches: Vec<_> = stream::iter(watchers)
            .map(watch)
            .buffered(4)
            .try_collect()
            .await?;
        let to_all = self.events_sent_for_changes("watched").await?;

        let mut owner = watches.pop().context("nobody watches")?;
        let mut events = 0;
        // The first event is the pod as it was.
        while events <= EVENTS {
            let frame = timeout(PATIENCE, owner.frame())
                .await?
                .context("the owner's watch ended")??;
            events += memchr::memchr_iter(b'\n', &frame.into_data().unwrap_or_default()).count();
        }
        Ok((to_all - to_others) / EVENTS as f64)
    }

    async fn events_sent_for_changes(&self, label: &str) -> Result<f64> {
        let before = self.pod_events_sent().await?;
        for change in 0..EVENTS {
            let patch = json!({"metadata": {"labels": {label: change.to_string()}}});
            self.admin
                .write(
                    Method::PATCH,
                    &workload::pod_path(HOST_NAMESPACE, 0),
                    &patch,
                )
                .await?;
        }
        Ok(self.pod_events_sent().await? - before)
    }

    async fn pod_events_sent(&self) -> Result<f64> {
        // Events that are under way are counted once they are sent.
        sleep(Duration::from_secs(1)).await;
        let page = self.admin.get("/metrics", "text/plain").await?;
        let is_ours = |line: &&str| {
            line.starts_with("apiserver_watch_events_total{")
                && (line.contains(r#""pods""#) || line.contains(r#""Pod""#))
        };
        let line = str::from_utf8(&page)?
            .lines()
            .find(is_ours)
            .context("the API server counts no pod events")?;
        Ok(line.rsplit(' ').next().unwrap_or_default().parse()?)
    }
}
