//! Puts a running gateway together. Each part is built in a function of its own, and
//! [`Gateway::run`] gives the order.

mod config;
mod leader;
mod listener;
mod memory;
mod pods;
mod probes;
mod rejection;
mod start;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use kubeveil_proxy::{Ops, TokenReviews, Upstream};
use kubeveil_view::View;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub(crate) use self::config::ConfigSource;
use self::listener::Listener;
pub(crate) use self::pods::PodOptions;
use self::start::{Parts, Settings};
use crate::admission::{Converter, EgressHook, Relayer, Webhooks};
use crate::api::Services;
use crate::guards::Address;
use crate::host::Host;
use crate::pki::{ServiceOptions, ServingOptions};

/// A gateway that has its ports and settings, and has not started yet.
pub(crate) struct Gateway {
    pub(crate) host: Host,
    pub(crate) config: ConfigSource,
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
            host,
            config,
            listener: socket,
            ops_listener,
            serving,
            mut options,
        } = self;
        // None of these ends by itself, and all end with this function.
        let mut tasks = JoinSet::new();
        let ops = start_ops(ops_listener, &config, &mut tasks);

        let settings = Settings {
            serving,
            service: options.service.take(),
            webhook_address: options.webhook_address.take(),
            pods: options.pods.take(),
        };
        let start = Parts::start(&host.client, &config, settings, &ops, &mut tasks);
        let Some(started) = shutdown.run_until_cancelled(start).await else {
            return Ok(());
        };
        let (parts, keeper, backlog) = started?;

        let address = socket.local_addr()?;
        let mut election = leader::election(&host.client, address);
        leader::spawn_duties(&parts, backlog, &election, &ops, &mut tasks);
        spawn_reports(&parts, &config, &ops, &mut tasks);

        let view_key = keeper.seal_key();
        let listener = Listener {
            socket,
            tls: keeper.tls(),
            ops: ops.clone(),
            config,
            services: services(host, &parts, &options, view_key).await?,
            webhooks: webhooks(parts),
        };
        tracing::info!(%address, url = %keeper.url(), "listening");
        keeper.report_expiry(&ops);
        tasks.spawn(keeper.run());
        ops.ready("start");
        on_started();

        let serving = listener.serve(stop_accepting(&shutdown, options.shutdown_delay, ops));
        // The lead is handed on at the signal, since draining can take long.
        let candidacy = async {
            shutdown.run_until_cancelled(election.run()).await;
            election.resign().await;
            Ok(())
        };
        tokio::select! {
            served = async { tokio::try_join!(serving, candidacy) } => served.map(drop),
            // With a watch gone, revocations would go unseen: better to be restarted.
            Some(ended) = tasks.join_next() => Err(anyhow!("a background task ended: {ended:?}")),
        }
    }
}

/// First of all, so that the probes can say what a slow start waits for.
fn start_ops(listener: TcpListener, config: &ConfigSource, tasks: &mut JoinSet<()>) -> Ops {
    let ops = Ops::default();
    ops.wait_for(
        "start",
        "reading the CA and applying the admission policies",
    );
    ops.register(
        "config_valid",
        "Whether the configuration file is in force",
        config.validity(),
    );
    tasks.spawn(ops.clone().serve(listener));
    ops
}

/// What every replica tells the host and its probes, whether or not it leads.
fn spawn_reports(parts: &Parts, config: &ConfigSource, ops: &Ops, tasks: &mut JoinSet<()>) {
    let client = &parts.client;
    tasks.spawn(rejection::report(client.clone(), config.validity()));
    tasks.spawn(crate::reconcile::publish_rules(
        client.clone(),
        config.subscribe(),
    ));
    tasks.spawn(crate::reconcile::record_last_uses(
        client.clone(),
        parts.directory.clone(),
    ));
    tasks.spawn(probes::report_reachability(client.clone(), ops.clone()));
    let directory = parts.directory.clone();
    tasks.spawn(probes::report_staleness(
        "watches",
        move || directory.staleness(),
        ops.clone(),
    ));
}

async fn services(
    host: Host,
    parts: &Parts,
    options: &Options,
    view_key: [u8; 32],
) -> Result<Arc<Services>> {
    let upstream = Upstream::new(host.config).await?;
    let owners = parts.directory.owners().clone();
    Ok(Arc::new(Services {
        view: View::with_token_key(upstream.clone(), view_key)
            .sharing_watches_by(move |namespace| Some(owners.of(namespace)?.to_string())),
        tokens: TokenReviews::new(upstream.clone()),
        upstream,
        client: host.client,
        directory: parts.directory.clone(),
        provisioner: parts.provisioner.clone(),
        relay: parts.relay.clone(),
        published: parts.registrar.published.clone(),
        pod_service: parts.pod_view.as_ref().map(|view| view.service.clone()),
        memory: memory::pool(options.memory_limit),
        tenant_qps: options.tenant_qps,
        is_audited: options.audit_log,
    }))
}

fn webhooks(parts: Parts) -> Webhooks {
    let relay = parts.relay;
    Webhooks {
        paths: parts.registrar.paths,
        pod_view: parts.pod_view,
        quotas: parts.quotas,
        ingress_hosts: parts.ingress_hosts,
        converter: Converter {
            directory: parts.directory.clone(),
            relay: relay.clone(),
        },
        relayer: Relayer {
            directory: parts.directory.clone(),
            relay,
        },
        egress: EgressHook {
            directory: parts.directory,
            provisioner: parts.provisioner,
        },
    }
}

/// A Service goes on sending connections to a pod for a moment after its signal.
async fn stop_accepting(shutdown: &CancellationToken, delay: Duration, ops: Ops) {
    shutdown.cancelled().await;
    ops.wait_for("shutdown", "the gateway is shutting down");
    tokio::time::sleep(delay).await;
}
