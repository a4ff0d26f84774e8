//! Puts a running gateway together.

mod memory;
mod pods;
mod probes;
mod rejection;

use std::time::Duration;

use anyhow::{Result, anyhow};
use kubeveil_controller::{Election, Key, while_leading};
use kubeveil_proxy::Ops;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub(crate) use self::pods::PodOptions;
pub(crate) use self::probes::report_staleness;
use crate::admission::{Address, Egress, Paths, Registrar, Webhooks};
use crate::api;
use crate::config::Source;
use crate::directory::Directory;
use crate::host::{self, Host, Rules, SYSTEM_NAMESPACE};
use crate::pki::{FrontService, Keeper, ServiceOptions, ServingOptions};
use crate::provision::Provisioner;
use crate::quota::Quotas;
use crate::reconcile::{self, Census, Queue, Reconciler};
use crate::upgrade;

const LEASE: &str = "kubeveil-gateway";
/// Short, because new tenants wait this long after a leader's crash, and two leaders at once would
/// do no harm.
const LEASE_SECONDS: u32 = 8;

/// A gateway that has its ports and settings, and has not started yet.
pub(crate) struct Gateway {
    pub(crate) host: Host,
    pub(crate) config: Source,
    pub(crate) listener: TcpListener,
    pub(crate) ops_listener: TcpListener,
    pub(crate) serving: ServingOptions,
    pub(crate) options: Options,
}

/// The flags that a gateway can do without.
#[derive(Default)]
pub(crate) struct Options {
    /// Requests a second for each tenant. 0 is no limit. It wins over the configuration's.
    pub(crate) tenant_qps: Option<u32>,
    /// In bytes, where it is not the container's.
    pub(crate) memory_limit: Option<usize>,
    pub(crate) service: Option<ServiceOptions>,
    /// In place of the Service, or else of the public URL.
    pub(crate) webhook_address: Option<Address>,
    pub(crate) pods: Option<PodOptions>,
    pub(crate) shutdown_delay: Duration,
    pub(crate) audit_log: bool,
}

impl Gateway {
    /// Serves until `shutdown` is cancelled and the open requests have drained. `on_started` is
    /// called once connections are about to be accepted.
    pub(crate) async fn run(
        self,
        shutdown: CancellationToken,
        on_started: impl FnOnce(),
    ) -> Result<()> {
        let Self {
            host:
                Host {
                    config: kube_config,
                    client,
                    ..
                },
            config,
            listener,
            ops_listener,
            serving,
            options,
        } = self;
        let Options {
            tenant_qps,
            memory_limit,
            service,
            webhook_address,
            pods,
            shutdown_delay,
            audit_log,
        } = options;
        // One that runs outside the cluster may be a guest beside those that serve the webhook for
        // pods.
        let decides_on_pods = service.is_some() || pods.is_some();
        // None of these ends by itself, and all end with this function.
        let (mut tasks, ops) = (JoinSet::new(), Ops::default());
        ops.wait_for(
            "start",
            "reading the CA and applying the admission policies",
        );
        ops.register(
            "config_valid",
            "Whether the configuration file is in force",
            config.validity(),
        );
        tasks.spawn(ops.clone().serve(ops_listener));

        let (queue, backlog) = Queue::new();
        let start = async {
            host::require_installed(&client).await?;
            let service = match service {
                Some(service) => Some(FrontService::start(&client, service, &mut tasks).await?),
                None => None,
            };
            let pod_service = match &pods {
                Some(pods) => Some(pods.watch_service(&client, &mut tasks).await?),
                None => None,
            };
            let services = service.iter().chain(&pod_service).cloned().collect();
            upgrade::require_done(&client).await?;
            let keeper = Keeper::new(&client, serving, services).await?;
            host::apply_rules(&client, &Rules::from(&*config.current())).await?;

            ops.wait_for("start", "listing tenants and their namespaces");
            let directory = Directory::start(&client, &queue, &mut tasks).await?;
            let provisioner = Provisioner::start(
                &client,
                directory.clone(),
                config.subscribe(),
                &queue,
                &mut tasks,
            )
            .await?;

            let registrar = Registrar {
                client: client.clone(),
                paths: Paths::new(&keeper.seal_key()),
                address: webhook_address
                    .or(service.map(Address::Service))
                    .unwrap_or(Address::Public),
                published: keeper.published(),
            };
            let pod_view = match pods.zip(pod_service) {
                Some((pods, service)) => {
                    ops.wait_for("start", "listing tenants' pods");
                    let known = (directory.clone(), config.subscribe());
                    Some(
                        pods.start(service, &registrar, known, &ops, &mut tasks)
                            .await?,
                    )
                }
                None => {
                    tracing::info!(
                        "tenants' pods keep the host's names, DNS and API server, as there is no --pod-service"
                    );
                    None
                }
            };
            anyhow::Ok((keeper, directory, provisioner, registrar, pod_view))
        };
        let Some(started) = shutdown.run_until_cancelled(start).await else {
            return Ok(());
        };
        let (keeper, directory, provisioner, registrar, pod_view) = started?;
        let (quotas, published) = (Quotas::new(client.clone()), keeper.published());
        let (tls, seal_key, url, address) = (
            keeper.tls(),
            keeper.seal_key(),
            keeper.url(),
            listener.local_addr()?,
        );

        let mut election = Election::new(client.clone(), Key::new(SYSTEM_NAMESPACE, LEASE))
            .with_seat(address)
            .with_lease_seconds(LEASE_SECONDS);
        let reconciler = Reconciler {
            client: client.clone(),
            directory: directory.clone(),
            provisioner: provisioner.clone(),
            config: config.subscribe(),
            registrar: registrar.clone(),
            quotas: quotas.clone(),
            quota_checks: Default::default(),
            register: Default::default(),
        };
        tasks.spawn(reconciler.run(queue, backlog, election.leadership(), &ops));
        let repairer = client.clone();
        tasks.spawn(while_leading(election.leadership(), move || {
            host::keep_rules(repairer.clone())
        }));
        let narrower = registrar.clone();
        tasks.spawn(while_leading(election.leadership(), move || {
            narrower.clone().keep_egress()
        }));
        let census = Census {
            client: client.clone(),
            directory: directory.clone(),
            config: config.subscribe(),
        };
        tasks.spawn(while_leading(election.leadership(), move || {
            census.clone().run()
        }));
        let (sorter, known) = (client.clone(), directory.clone());
        tasks.spawn(while_leading(election.leadership(), move || {
            reconcile::keep_flows(sorter.clone(), known.clone())
        }));
        if decides_on_pods {
            let (registrar, is_on) = (registrar.clone(), pod_view.is_some());
            tasks.spawn(while_leading(election.leadership(), move || {
                registrar.clone().keep_pod_view(is_on)
            }));
        }
        tasks.spawn(rejection::report(client.clone(), config.validity()));
        tasks.spawn(reconcile::publish_rules(client.clone(), config.subscribe()));
        keeper.report_expiry(&ops);
        tasks.spawn(keeper.run());
        let watched = directory.clone();
        tasks.spawn(report_staleness(
            "watches",
            move || watched.staleness(),
            ops.clone(),
        ));
        tasks.spawn(probes::report_reachability(client, ops.clone()));

        tracing::info!(%address, %url, "listening");
        ops.ready("start");
        on_started();
        let stop_accepting = stop_accepting(&shutdown, shutdown_delay, ops.clone());
        let egress = Egress {
            directory: directory.clone(),
            provisioner: provisioner.clone(),
        };
        let parts = api::Parts {
            listener,
            tls,
            ops,
            kube_config,
            directory,
            provisioner,
            config,
            seal_key,
            published,
            webhooks: Webhooks {
                paths: registrar.paths,
                pod_view,
                quotas,
                egress,
            },
            tenant_qps,
            memory: memory::pool(memory_limit),
            audit_log,
        };
        // The lead is handed on at the signal, since draining can take long.
        let candidacy = async {
            shutdown.run_until_cancelled(election.run()).await;
            election.resign().await;
            Ok(())
        };
        tokio::select! {
            served = async { tokio::try_join!(api::serve(parts, stop_accepting), candidacy) } => served.map(drop),
            // With a watch gone, revocations would go unseen: better to be restarted.
            Some(ended) = tasks.join_next() => Err(anyhow!("a background task ended: {ended:?}")),
        }
    }
}

/// A Service goes on sending connections to a pod for a moment after its signal.
async fn stop_accepting(shutdown: &CancellationToken, delay: Duration, ops: Ops) {
    shutdown.cancelled().await;
    ops.wait_for("shutdown", "the gateway is shutting down");
    tokio::time::sleep(delay).await;
}
