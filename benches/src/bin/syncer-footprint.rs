//! What the syncer's own process costs, idle and for each pod. Its control plane's processes are
//! not counted.
//!
//! Each pod is created through the syncer's proxy, copied, given a token, bound, and reported as
//! running.

#[allow(dead_code, reason = "the load harness uses the rest")]
#[path = "load/process.rs"]
mod process;

use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;
use kube::config::Kubeconfig;
use kubeveil_benches::workload::{NAMESPACE, create_named, pod_name, pods_path};
use kubeveil_benches::{Client, Endpoint, JSON};
use kubeveil_control_plane::{ControlPlane, Finder, Port, Program};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::process::Child;

const POD: &str = include_str!("../../workload/pod.json");
const STATUS: &str = include_str!("../../workload/status.json");
const HOST_NAMESPACE: &str = "team-a";
const WRITERS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(30 * 60);

/// Measures the memory and CPU time of kubeveil-syncer's own process
#[derive(Parser)]
struct Arguments {
    /// The program [default: kubeveil-syncer, beside this one]
    #[arg(long, value_name = "FILE")]
    syncer: Option<PathBuf>,
    /// The numbers of pods at which to measure, rising
    #[arg(long, value_delimiter = ',', default_value = "500,5000")]
    pods: Vec<usize>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { syncer, pods } = Arguments::parse();
    let program = syncer.unwrap_or(std::env::current_exe()?.with_file_name("kubeveil-syncer"));
    ensure!(
        program.is_file(),
        "{} is missing: build the package kubeveil-syncer",
        program.display()
    );
    ensure!(
        pods.first() != Some(&0) && pods.is_sorted_by(|a, b| a < b),
        "--pods must rise from 1 or more"
    );

    let data = tempfile::tempdir()?;
    let builder = ControlPlane::builder(Finder::new().find().await?, data.path().join("host"));
    // The node has no kubelet, and this controller would evict its pods.
    let cluster = builder
        .flag(Program::ControllerManager, "--controllers=*,-nodelifecycle")
        .start()
        .await?;
    let host = connect(cluster.kubeconfig().into()).await?;
    let labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
    host.write(
        Method::POST,
        "/api/v1/namespaces",
        &json!({"metadata": {"name": HOST_NAMESPACE, "labels": labels}}),
    )
    .await?;
    create_named(&host, "/api/v1/nodes", "worker").await?;

    let api = Port::reserve()?;
    let ops = Port::reserve()?;
    let mut command = Child::command(program);
    command
        .args([
            "--name=vc",
            "--target-namespace",
            HOST_NAMESPACE,
            "--kubeconfig",
        ])
        .arg(cluster.kubeconfig());
    command.arg("--data-dir").arg(data.path().join("virtual"));
    command.args([
        format!("--listen=127.0.0.1:{}", api.number()),
        format!("--ops-listen=127.0.0.1:{}", ops.number()),
    ]);
    let mut child = Child::spawn("syncer", &mut command, data.path())?;
    let inner = child
        .wait_until(async || connect(data.path().join("virtual/kubeconfig")).await)
        .await?;
    create_named(&inner, "/api/v1/namespaces", NAMESPACE).await?;
    for resource in ["serviceaccounts", "configmaps", "secrets"] {
        create_named(
            &inner,
            &format!("/api/v1/namespaces/{NAMESPACE}/{resource}"),
            "storefront",
        )
        .await?;
    }
    let host = connect(cluster.kubeconfig().into()).await?;
    // CoreDNS is the one pod that is there from the start.
    until(async || Ok(count(&host, "pods").await? == 1)).await?;

    let meter = child.meter()?;
    let memory = async || {
        sleep(Duration::from_secs(3)).await;
        anyhow::Ok(format!(
            "{:.1} | {:.1}",
            meter.resident_mib()?,
            meter.anonymous_mib()?
        ))
    };
    println!(
        "| Pods | Resident, MiB | Of that anonymous | CPU for each added pod, ms | Time until on the host / time to create |"
    );
    println!("|---|---|---|---|---|\n| 0 | {} | | |", memory().await?);
    let mut existing = 0;
    for total in pods {
        let cpu = meter.cpu()?;
        let started = Instant::now();
        create(&inner, existing..total).await?;
        let created = started.elapsed();
        // The API server closes a connection that is idle for 90 s.
        let host = connect(cluster.kubeconfig().into()).await?;
        until(async || Ok(count(&host, "pods").await? > total)).await?;
        let ratio = started.elapsed().as_secs_f64() / created.as_secs_f64();

        run_on_host(&host, existing..total).await?;
        let pending = format!(
            "{}?fieldSelector=status.phase!%3DRunning&limit=1",
            pods_path(NAMESPACE)
        );
        until(async || {
            Ok(read(&inner, &pending).await?["items"] == json!([])
                && count(&host, "secrets").await? > total)
        })
        .await?;
        let each =
            meter.cpu()?.saturating_sub(cpu).as_secs_f64() * 1000.0 / (total - existing) as f64;
        println!("| {total} | {} | {each:.2} | {ratio:.2} |", memory().await?);
        existing = total;
    }
    Ok(())
}

async fn connect(kubeconfig: PathBuf) -> Result<Client> {
    Client::connect(&Endpoint::from_kubeconfig(&Kubeconfig::read_from(
        kubeconfig,
    )?)?)
    .await
}

async fn read(client: &Client, path: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&client.get(path, JSON).await?)?)
}

async fn count(host: &Client, resource: &str) -> Result<usize> {
    let page = read(
        host,
        &format!("/api/v1/namespaces/{HOST_NAMESPACE}/{resource}?limit=1"),
    )
    .await?;
    let remaining = page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0);
    Ok(page["items"].as_array().map_or(0, Vec::len) + remaining as usize)
}

async fn until(is_done: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !is_done().await? {
        ensure!(
            started.elapsed() < PATIENCE,
            "the syncer did not catch up within {PATIENCE:?}"
        );
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

async fn create(inner: &Client, indices: Range<usize>) -> Result<()> {
    let template: &Value = &serde_json::from_str(POD)?;
    let create = |index| async move {
        let mut pod = template.clone();
        pod["metadata"]["name"] = pod_name(index).into();
        inner
            .write(Method::POST, &pods_path(NAMESPACE), &pod)
            .await
            .map(drop)
    };
    stream::iter(indices)
        .map(create)
        .buffer_unordered(WRITERS)
        .try_collect()
        .await
}

/// Does the work of the host's scheduler and kubelet.
async fn run_on_host(host: &Client, indices: Range<usize>) -> Result<()> {
    let blanks = [
        ("$POD_IP", "10.244.0.2"),
        ("$HOST_IP", "192.0.2.1"),
        ("$CONTAINER_ID", &"c".repeat(64)),
        ("$TIME", "2026-01-01T00:00:00Z"),
    ];
    let status = blanks
        .iter()
        .fold(STATUS.to_owned(), |status, (blank, value)| {
            status.replace(blank, value)
        });
    let status: &Value = &serde_json::from_str(&status)?;
    let run = |index| async move {
        let name = format!("{}-x-{NAMESPACE}-x-vc", pod_name(index));
        let path = format!("{}/{name}", pods_path(HOST_NAMESPACE));
        let binding = json!({"metadata": {"name": name}, "target": {"name": "worker"}});
        host.write(Method::POST, &format!("{path}/binding"), &binding)
            .await?;
        host.write(Method::PATCH, &format!("{path}/status"), status)
            .await
            .map(drop)
    };
    stream::iter(indices)
        .map(run)
        .buffer_unordered(WRITERS)
        .try_collect()
        .await
}
