//! Puts a running gateway together.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use kube::Client;
use kubeveil_proxy::Ops;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::api;
use crate::config::Config;
use crate::directory::Directory;
use crate::host::{self, Host, Rules};
use crate::pki::{Keeper, ServingOptions};
use crate::provision::Provisioner;
use crate::reconcile::{Queue, Reconciler};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// A gateway that has its ports and settings, and has not started yet.
pub(crate) struct Gateway {
    pub(crate) host: Host,
    pub(crate) config: Config,
    pub(crate) listener: TcpListener,
    pub(crate) ops_listener: TcpListener,
    pub(crate) serving: ServingOptions,
    /// Requests a second for each tenant. 0 is no limit. It wins over the configuration's.
    pub(crate) tenant_qps: Option<u32>,
}

impl Gateway {
    /// Serves until `shutdown` is cancelled and the open requests have drained. `on_started` is called once
    /// connections are about to be accepted.
    pub(crate) async fn run(self, shutdown: CancellationToken, on_started: impl FnOnce()) -> Result<()> {
        let Self {
            host: Host { config: kube_config, client },
            config,
            listener,
            ops_listener,
            serving,
            tenant_qps,
        } = self;
        let (config, url) = (Arc::new(config), serving.url.clone());
        // None of these ends by itself, and all end with this function.
        let (mut tasks, ops) = (JoinSet::new(), Ops::default());
        ops.wait_for("start", "reading the CA and applying the admission policies");
        tasks.spawn(ops.clone().serve(ops_listener));

        let start = async {
            host::require_installed(&client).await?;
            let keeper = Keeper::new(&client, serving).await?;
            host::apply_rules(&client, &Rules::from(&*config)).await?;

            ops.wait_for("start", "listing tenants and their namespaces");
            let (queue, backlog) = Queue::new();
            let directory = Directory::start(&client, &queue, &mut tasks).await?;
            let provisioner =
                Provisioner::start(&client, directory.clone(), config.clone(), &queue, &mut tasks).await?;
            anyhow::Ok((keeper, directory, provisioner, backlog))
        };
        let Some(started) = shutdown.run_until_cancelled(start).await else { return Ok(()) };
        let (keeper, directory, provisioner, backlog) = started?;
        let (tls, seal_key) = (keeper.tls(), keeper.seal_key());

        let reconciler = Reconciler {
            client: client.clone(),
            directory: directory.clone(),
            provisioner: provisioner.clone(),
        };
        tasks.spawn(reconciler.run(backlog));
        tasks.spawn(keeper.run());
        tasks.spawn(host::keep_rules(client.clone()));
        tasks.spawn(report_staleness(directory.clone(), ops.clone()));
        tasks.spawn(report_reachability(client.clone(), ops.clone()));

        tracing::info!(address = %listener.local_addr()?, %url, "listening");
        ops.ready("start");
        on_started();
        let parts = api::Parts {
            listener,
            tls,
            ops,
            kube_config,
            directory,
            provisioner,
            config,
            seal_key,
            tenant_qps,
        };
        tokio::select! {
            served = api::serve(parts, shutdown) => served,
            // With a watch gone, revocations would go unseen: better to be restarted.
            Some(ended) = tasks.join_next() => Err(anyhow!("a background task ended: {ended:?}")),
        }
    }
}

/// Takes the replica out of service while it cannot reach the host. One failed probe is not enough for that.
async fn report_reachability(client: Client, ops: Ops) {
    let mut failed_before = false;
    loop {
        tokio::time::sleep(PROBE_INTERVAL).await;
        let outcome = host::call("reach its API server", client.apiserver_version()).await;
        match &outcome {
            Ok(_) => ops.ready("host"),
            Err(error) if failed_before => ops.wait_for("host", error.to_string()),
            Err(_) => {}
        }
        failed_before = outcome.is_err();
    }
}

/// Takes the replica out of service while it would miss revocations and deletions.
async fn report_staleness(directory: Directory, ops: Ops) {
    loop {
        tokio::time::sleep(PROBE_INTERVAL).await;
        match directory.staleness() {
            Some(why) => ops.wait_for("watches", why),
            None => ops.ready("watches"),
        }
    }
}
