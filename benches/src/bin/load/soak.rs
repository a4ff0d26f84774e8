//! A long run under faults. It fails if an informer ends with the wrong state, and prints what the
//! gateway held along the way.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::config::Kubeconfig;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use kubeveil_benches::workload::{HOST_NAMESPACE, NAMESPACE};
use kubeveil_benches::{Endpoint, LocalCluster};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::gateway::{self, Gateway};

const INFORMERS: usize = 20;
const OBJECTS: usize = 50;
const LABEL: &str = "soak";
const SAMPLES: u32 = 10;
/// The API server restarts after these samples.
const RESTARTS: [u32; 2] = [3, 6];
/// Longer than an informer's longest pause between attempts.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(90);

/// Each object's name, with its namespace and resourceVersion.
type State = BTreeMap<String, (Option<String>, Option<String>)>;

#[derive(clap::Args)]
pub(crate) struct Soak {
    /// How long to go on, not counting the restarts
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    duration: Duration,
}

#[derive(Default)]
struct Tally {
    writes: usize,
    failed_writes: usize,
    certificates: BTreeSet<Vec<u8>>,
}

impl Soak {
    pub(crate) async fn run(self, launch: &gateway::Options) -> Result<()> {
        let cluster = LocalCluster::start().await?;
        let gateway = Gateway::start(launch, &cluster.admin, &["--tls-lifetime=9s"]).await?;
        let tenant = gateway.create_workload_tenant().await?;
        let client = kube_client(&tenant).await?;
        let mut tasks = JoinSet::new();
        let mut tally = Tally::default();
        let namespaced = Api::namespaced(client.clone(), NAMESPACE);
        let apis = [namespaced.clone(), Api::all(client)].into_iter().cycle();
        let stores: Vec<_> = apis
            .take(INFORMERS)
            .map(|api| inform(api, &mut tasks))
            .collect();

        tokio::select! {
            outcome = self.restart_and_sample(&cluster, &gateway) => outcome?,
            never = write(&namespaced, &mut tally.writes, &mut tally.failed_writes) => match never {},
            Err(error) = shake_hands(&tenant, &mut tally.certificates) => return Err(error),
        }
        let host = Api::namespaced(kube_client(&cluster.admin).await?, HOST_NAMESPACE);
        let objects = timeout(SETTLE_TIMEOUT, settled(&host, &stores))
            .await
            .context("an informer has the wrong state")??;
        let Tally {
            writes,
            failed_writes,
            certificates,
        } = tally;
        ensure!(
            objects > 0,
            "nothing was stored: {failed_writes} writes failed"
        );
        ensure!(
            certificates.len() > 1,
            "the run ended before a certificate was renewed"
        );
        println!(
            "\n{INFORMERS} informers agree with the host on {objects} objects, after {writes} writes ({failed_writes} \
             more failed), {} serving certificates and {} restarts of the API server.",
            certificates.len(),
            RESTARTS.len(),
        );
        Ok(())
    }

    async fn restart_and_sample(&self, cluster: &LocalCluster, gateway: &Gateway) -> Result<()> {
        let start = Instant::now();
        let meter = gateway.meter()?;
        println!("| Second | Resident MiB | Tasks | Descriptors |\n|---|---|---|---|");
        for sample in 1..=SAMPLES {
            sleep(self.duration / SAMPLES).await;
            let second = start.elapsed().as_secs();
            let tasks = gateway.metric("kubeveil_tasks").await?;
            println!(
                "| {second} | {:.1} | {tasks} | {} |",
                meter.resident_mib()?,
                meter.descriptors()?
            );
            if RESTARTS.contains(&sample) {
                cluster.control_plane.restart_api_server().await?;
            }
        }
        Ok(())
    }
}

async fn kube_client(endpoint: &Endpoint) -> Result<kube::Client> {
    let kubeconfig = Kubeconfig::from_yaml(&endpoint.to_kubeconfig())?;
    Ok(
        kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default())
            .await?
            .try_into()?,
    )
}

fn inform(api: Api<ConfigMap>, tasks: &mut JoinSet<()>) -> Store<ConfigMap> {
    let (store, writer) = reflector::store();
    // Short watches, so that they are resumed all the time.
    let events =
        watcher(api, watcher::Config::default().labels(LABEL).timeout(15)).default_backoff();
    tasks.spawn(events.reflect(writer).for_each(|_| async {}));
    store
}

/// Creates, changes and deletes objects. Writes fail while the API server is down.
async fn write(api: &Api<ConfigMap>, succeeded: &mut usize, failed: &mut usize) -> Infallible {
    loop {
        let step = *succeeded;
        let name = format!("object-{}", step % OBJECTS);
        let object = json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": name, "labels": {LABEL: ""}}, "data": {"step": step.to_string().repeat(200)},
        });
        let mut outcome = api
            .patch(&name, &PatchParams::apply(LABEL), &Patch::Apply(object))
            .await
            .map(drop);
        if outcome.is_ok() && step % 7 == 6 {
            outcome = api.delete(&name, &Default::default()).await.map(drop);
        }
        *if outcome.is_ok() {
            &mut *succeeded
        } else {
            &mut *failed
        } += 1;
        sleep(Duration::from_millis(25)).await;
    }
}

/// Connects again and again, and notes the certificates. No handshake may fail.
async fn shake_hands(
    gateway: &Endpoint,
    certificates: &mut BTreeSet<Vec<u8>>,
) -> Result<Infallible> {
    let tls = gateway.tls("h2")?;
    loop {
        let stream = gateway.dial(&tls).await?;
        certificates.extend(
            stream
                .get_ref()
                .1
                .peer_certificates()
                .and_then(<[_]>::first)
                .map(|leaf| leaf.to_vec()),
        );
        drop(stream);
        sleep(Duration::from_millis(200)).await;
    }
}

/// Waits until each informer has what the host has, and returns how many objects that is.
async fn settled(host: &Api<ConfigMap>, stores: &[Store<ConfigMap>]) -> Result<usize> {
    loop {
        let stored = host
            .list(&kube::api::ListParams::default().labels(LABEL))
            .await?;
        let expected: State = stored
            .iter()
            .map(|one| {
                (
                    one.name_any(),
                    (Some(NAMESPACE.into()), one.resource_version()),
                )
            })
            .collect();
        let state = |store: &Store<ConfigMap>| -> State {
            store
                .state()
                .iter()
                .map(|one| (one.name_any(), (one.namespace(), one.resource_version())))
                .collect()
        };
        if stores.iter().all(|store| state(store) == expected) {
            return Ok(expected.len());
        }
        sleep(Duration::from_millis(500)).await;
    }
}
