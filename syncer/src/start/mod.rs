//! From the options to a running virtual cluster.

mod connect;
pub(crate) mod generation;
mod host;
pub(crate) mod owners;
pub(crate) mod pairing;
mod pod_security;
pub(crate) mod privileges;
mod readiness;
mod replica;
pub(crate) mod retry;

use std::{net::SocketAddr, path::Path, sync::Arc};

use kubeveil_control_plane::{ControlPlane, Finder, Program};
use kubeveil_proxy::Ops;
use tokio::{net::TcpListener, task::JoinSet};

pub(crate) use self::connect::connect;
use self::replica::Replica;
use crate::{
    Error, Names, Options,
    anchor::Anchor,
    context::{Context, Side, Watches},
    credentials::{Keeper, KeysSecret},
    error::Doing,
    proxy::{self, Front},
    switches::Switch,
    syncing::{Extensions, Syncing},
};

/// The host does these controllers' work.
const CONTROLLERS: &str = "--controllers=*,-nodeipam,-nodelifecycle,-persistentvolume-binder,-attachdetach,\
    -persistentvolume-expander,-cloud-node-lifecycle,-ttl,-taint-eviction-controller";
const API_SERVER_FLAGS: [&str; 3] = [
    // Nothing here would lift the first one's taint, and the second needs the host's storage
    // classes.
    "--disable-admission-plugins=TaintNodesByCondition,PersistentVolumeClaimResize",
    // The host assigns node ports, from whatever its range is.
    "--service-node-port-range=1-65535",
    // Otherwise a pod's default token, asked for 3607 seconds, is valid for a year.
    "--service-account-extend-token-expiration=false",
];

/// A virtual cluster that is syncing, and ready to serve. Dropping it stops it and keeps its data.
pub struct Syncer {
    tasks: JoinSet<Error>,
    front: Front,
    listener: TcpListener,
    keeper: Keeper,
    ops: Ops,
    control_plane: ControlPlane,
    replica: Replica,
    watches: Watches,
}

impl Syncer {
    pub(crate) async fn start(mut options: Options, extensions: Extensions) -> Result<Self, Error> {
        let names = Names::new(&options.name, &options.target_namespace);
        let mut tasks = JoinSet::new();
        let ops = Ops::default();
        let replica = Replica::new(&options, &names, &ops).await?;
        let syncing =
            Syncing::new(&options, extensions, replica.leadership(), &ops, &mut tasks).await?;
        let stage = |what: &str| {
            tracing::info!("waiting for {what}");
            ops.wait_for("start", format!("waiting for {what}"));
        };
        let listener = listen(options.listen, "--listen").await?;
        let port = listener.local_addr().doing("listen")?.port();
        stage("the host cluster");
        spawn(
            &mut tasks,
            ops.clone()
                .serve(listen(options.ops_listen, "--ops-listen").await?),
        );

        let (host_client, host_config) =
            connect(options.kubeconfig.as_deref(), options.context.as_deref()).await?;
        let host = Side::new(host_client.clone());
        if let Some(level) = &options.pod_security {
            pod_security::raise(&host, &names, level).await?;
        }
        if syncing.first_switches.has(Switch::Pods) && !options.allow_privileged_host {
            privileges::refuse_privileged(&host, &names).await?;
        }
        options.service_cidr = host::service_cidr(&host, &options).await?;
        stage("the control plane's programs");
        let version = options
            .kubernetes_version
            .or(replica.store.version().await?);
        let binaries = Finder::new()
            .folder(options.control_plane_bin.clone())
            .version(version)
            .find()
            .await?;
        let service = host::service(&host, &names, port).await?;
        host::check_range(&service, &options.service_cidr, binaries.version())?;
        host::warn_if_unreachable(&host, &service).await;
        let mut anchor = Anchor::of(&service);
        if let Some(name) = &options.delete_claims_with {
            anchor.installation = Some(owners::installation(&host, &names, name).await?);
        }
        replica
            .claim_data(&options, &names, binaries.version())
            .await?;
        let ca_dir = options.certificates.ca_dir.as_deref();
        let keys = KeysSecret::of(&host, &names)
            .ensure(&anchor, &options.data_dir, ca_dir)
            .await?;
        let pki = keys.pki.clone();

        stage("the virtual control plane");
        let ranges = options
            .service_cidr
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(",");
        let builder = ControlPlane::builder(binaries, &options.data_dir)
            .pki(pki.clone())
            .flag(Program::ControllerManager, CONTROLLERS)
            .flag(
                Program::ApiServer,
                format!("--service-cluster-ip-range={ranges}"),
            );
        let builder = API_SERVER_FLAGS.iter().fold(builder, |builder, flag| {
            builder.flag(Program::ApiServer, *flag)
        });
        let control_plane = replica.configure(builder).start().await?;
        let (client, inner_config) = connect(Some(control_plane.kubeconfig()), None).await?;
        let context =
            Arc::new(Context::new(names, options, anchor, Side::new(client.clone()), host).await?);
        let mut keeper = Keeper::new(&context, keys, port)?;
        keeper.report_expiry(&ops);
        syncing.plugins.offer(
            &context.options,
            keeper.keys(),
            port,
            &inner_config,
            &host_config,
        )?;
        let upstreams = [inner_config, host_config];
        let (front, reloading) = proxy::new(
            &context,
            keeper.keys(),
            syncing.config.clone(),
            upstreams,
            &ops,
        )
        .await?;
        spawn(&mut tasks, reloading);
        context.fill_caches().await?;

        stage("the plugins and the first lists of both clusters");
        replica
            .start(
                &syncing,
                &context,
                pki.front_proxy_ca(),
                host_client,
                &mut tasks,
            )
            .await?;
        keeper.start(&control_plane).await?;
        spawn(&mut tasks, readiness::report(client, ops.clone()));
        Ok(Self {
            tasks,
            front,
            listener,
            keeper,
            ops,
            control_plane,
            replica,
            watches: Watches(context),
        })
    }

    /// The admin's kubeconfig, which the host Secret `vc-NAME` holds too.
    pub fn kubeconfig(&self) -> &Path {
        self.keeper.kubeconfig()
    }

    /// Serves until `shutdown` completes and open requests have ended, or until something fails for
    /// good.
    pub async fn run(mut self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        tracing::info!(
            "serving Kubernetes {} on {}",
            self.control_plane.binaries().version(),
            self.listener.local_addr().doing("listen")?
        );
        self.ops.ready("start");
        let tls = self.keeper.tls();
        let shutdown = async {
            shutdown.await;
            self.replica.step_down();
        };
        let outcome = tokio::select! {
            () = self.front.serve(self.listener, tls, shutdown) => Ok(()),
            error = self.keeper.run(&self.control_plane) => Err(error),
            never = self.control_plane.supervise() => match never {},
            Some(ended) = self.tasks.join_next() => ended.doing("keep a task running").and_then(Err),
        };
        // In this order, so that nothing is left to complain that the API server has gone.
        self.replica.resign().await;
        self.tasks.shutdown().await;
        drop(self.watches);
        drop(self.control_plane);
        self.replica.leave().await;
        outcome
    }
}

impl std::fmt::Debug for Syncer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Syncer")
            .field("kubeconfig", &self.kubeconfig())
            .finish_non_exhaustive()
    }
}

/// Runs work that never ends.
pub(crate) fn spawn(tasks: &mut JoinSet<Error>, work: impl Future + Send + 'static) {
    tasks.spawn(async move {
        work.await;
        Error::failed("keep a task running", "it ended")
    });
}

async fn listen(address: SocketAddr, flag: &str) -> Result<TcpListener, Error> {
    TcpListener::bind(address)
        .await
        .doing(format!("listen on {address}, which {flag} can change"))
}
