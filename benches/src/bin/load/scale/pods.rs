//! What the webhooks add to making a pod, and what the tenants' DNS costs.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use hickory_proto::op::{Message, MessageType, Query};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use http::Method;
use kubeveil_benches::{Client, LocalCluster, workload};
use kubeveil_control_plane::Port;
use serde_json::{Value, json};
use tokio::net::UdpSocket;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::host_metrics::HostMetrics;
use crate::drive::milliseconds_since;
use crate::gateway::{self, Gateway};
use crate::stats::quantile;

const CREATES: usize = 300;
/// Those that come alone, each after a pause that ends any burst.
const LONE_CREATES: usize = 15;
const PAUSE: Duration = Duration::from_millis(2500);
const QUERIES: usize = 5000;
/// For the host's watches to show what has just been written.
const SETTLE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Pods {
    /// Pods with an address, for the memory that each takes
    #[arg(long, default_value_t = 5000)]
    pods: u32,
}

impl Pods {
    pub(crate) async fn run(self, launch: &gateway::Options) -> Result<()> {
        let cluster = LocalCluster::start().await?;
        let admin = Client::connect(&cluster.admin).await?;
        workload::create_named(&admin, "/api/v1/namespaces", "kubeveil-system").await?;
        let service = json!({"metadata": {"name": "kubeveil"}, "spec": {"ports": [{"port": 443}]}});
        admin
            .write(
                Method::POST,
                "/api/v1/namespaces/kubeveil-system/services",
                &service,
            )
            .await?;
        let upstream = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let dns = Port::reserve()?;
        let mut tasks = JoinSet::new();
        // A `Port` holds its number for UDP on 127.0.0.1.
        let servers = [
            upstream.local_addr()?,
            (Ipv4Addr::new(127, 0, 0, 2), dns.number()).into(),
        ];
        tasks.spawn(answer_everything(upstream));
        let flags = format!(
            "--pod-service=kubeveil-system/kubeveil --hosts-image=kubeveil --cluster-dns={} --dns-listen={}",
            servers[0], servers[1]
        );
        let gateway =
            Gateway::start(launch, &cluster.admin, &Vec::from_iter(flags.split(' '))).await?;
        let tenants = [
            ("plain", json!({"podView": false})),
            ("viewed", json!({})),
            (
                "counted",
                json!({"quota": {"pods": CREATES + LONE_CREATES}}),
            ),
        ];
        for (name, spec) in tenants {
            gateway.run(&["tenant", "create", name]).await?;
            change_tenant(&admin, name, spec).await?;
        }
        sleep(SETTLE).await;

        add_pod(&admin, Ipv4Addr::LOCALHOST).await?;
        measure_dns(servers).await?;

        // Before any pod counts against the quota, since counting takes memory too.
        let meter = gateway.meter()?;
        let first = Ipv4Addr::new(198, 18, 0, 0).to_bits();
        let before = meter.anonymous_mib()?;
        let added = stream::iter(0..self.pods)
            .map(|index| add_pod(&admin, Ipv4Addr::from_bits(first + index)));
        added.buffer_unordered(4).try_collect::<()>().await?;
        sleep(SETTLE).await;
        let bytes = (meter.anonymous_mib()? - before) * f64::from(1 << 20) / f64::from(self.pods);
        println!(
            "Memory for each of {} pods with an address: {bytes:.0} bytes",
            self.pods
        );
        measure_webhooks(&admin, "a pod", CREATES, Duration::ZERO).await?;
        measure_webhooks(&admin, "a lone pod", LONE_CREATES, PAUSE).await
    }
}

async fn change_tenant(admin: &Client, name: &str, spec: Value) -> Result<()> {
    let path = format!("/apis/kubeveil.dev/v1alpha1/tenants/{name}");
    admin
        .write(Method::PATCH, &path, &json!({"spec": spec}))
        .await
        .map(drop)
}

/// Straight at the host, as a controller does, and in turns.
async fn measure_webhooks(
    admin: &Client,
    what: &str,
    creates: usize,
    pause: Duration,
) -> Result<()> {
    let before = HostMetrics::read(admin).await?;
    let mut latencies = [const { Vec::new() }; 3];
    for _ in 0..creates {
        sleep(pause).await;
        for (tenant, latencies) in ["plain", "viewed", "counted"]
            .into_iter()
            .zip(&mut latencies)
        {
            let start = Instant::now();
            let pod = create_pod(admin, tenant).await?;
            latencies.push(milliseconds_since(start));
            ensure!(
                (pod["spec"]["dnsPolicy"] == "None") == (tenant != "plain"),
                "the webhook is not in force"
            );
        }
    }
    let labels = [
        "with no webhook",
        "with the pod webhook",
        "with the quota webhook too",
    ];
    for (label, latencies) in labels.iter().zip(&latencies) {
        report(&format!("Making {what} {label}"), latencies);
    }
    let [_, viewed, counted] = &latencies;
    println!(
        "Making {what} under a quota, over with none: median {:.2}, mean {:.2}",
        quantile(counted, 0.5) / quantile(viewed, 0.5),
        counted.iter().sum::<f64>() / viewed.iter().sum::<f64>(),
    );

    let host = before.growth(admin).await?;
    let each = |total: f64| total / creates as f64;
    let in_webhook = host.of(
        "apiserver_admission_webhook_admission_duration_seconds_sum",
        &[("name", "quota.kubeveil.dev")],
    );
    println!(
        "  For each, the host waits {:.2} ms for the quota's webhook",
        each(1e3 * in_webhook)
    );
    for (verb, resource) in [("GET", "tenants"), ("PATCH", "tenants"), ("LIST", "pods")] {
        println!(
            "  and serves {:.2} {verb} of {resource}, in {:.2} ms",
            each(host.requests(verb, resource)),
            each(host.request_ms(verb, resource)),
        );
    }
    Ok(())
}

async fn measure_dns(servers: [SocketAddr; 2]) -> Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let mut buffer = [0; 512];
    let name = Name::from_ascii("db.default.svc.cluster.local.")?;
    let mut latencies = [const { Vec::new() }; 2];
    for _ in 0..QUERIES {
        for (server, latencies) in servers.iter().zip(&mut latencies) {
            let mut query = Message::query();
            query
                .queries
                .push(Query::query(name.clone(), RecordType::A));
            let query = query.to_vec()?;
            let start = Instant::now();
            socket.send_to(&query, server).await?;
            let length = timeout(Duration::from_secs(10), socket.recv(&mut buffer))
                .await
                .context("no DNS answer came")??;
            latencies.push(milliseconds_since(start));
            let answers = Message::from_vec(&buffer[..length])?.answers;
            ensure!(
                answers.first().is_some_and(|record| record.name == name),
                "{server} gave {answers:?}"
            );
        }
    }
    report("A DNS query straight at a stand-in", &latencies[0]);
    report("A DNS query through the gateway", &latencies[1]);
    Ok(())
}

fn report(what: &str, latencies: &[f64]) {
    println!(
        "{what}: p50 {:.3} ms, p99 {:.3} ms",
        quantile(latencies, 0.5),
        quantile(latencies, 0.99)
    );
}

async fn answer_everything(socket: UdpSocket) -> Result<()> {
    let mut buffer = [0; 512];
    loop {
        let (length, peer) = socket.recv_from(&mut buffer).await?;
        let mut message = Message::from_vec(&buffer[..length])?;
        let record = |query: &Query| {
            Record::from_rdata(
                query.name.clone(),
                5,
                RData::A(Ipv4Addr::new(192, 0, 2, 1).into()),
            )
        };
        message.answers = message.queries.iter().map(record).collect();
        message.metadata.message_type = MessageType::Response;
        socket.send_to(&message.to_vec()?, peer).await?;
    }
}

async fn create_pod(admin: &Client, tenant: &str) -> Result<Value> {
    let pod = json!({
        "metadata": {"generateName": "web-7c5ddbdf54-"},
        "spec": {"containers": [{"name": "web", "image": "example"}]},
    });
    admin
        .write(
            Method::POST,
            &workload::pods_path(&format!("{tenant}--default")),
            &pod,
        )
        .await
}

async fn add_pod(admin: &Client, address: Ipv4Addr) -> Result<()> {
    let name = create_pod(admin, "plain").await?["metadata"]["name"].take();
    let path = format!(
        "{}/{}/status",
        workload::pods_path("plain--default"),
        name.as_str().unwrap_or_default()
    );
    admin
        .write(
            Method::PATCH,
            &path,
            &json!({"status": {"podIP": address, "podIPs": [{"ip": address}]}}),
        )
        .await
        .map(drop)
}
