//! From the options to a running virtual cluster.

mod control_plane;
mod host;
mod readiness;
mod replica;
mod role;

use std::{net::SocketAddr, path::Path, sync::Arc};

use kubeveil_control_plane::ControlPlane;
use kubeveil_proxy::Ops;
use tokio::{net::TcpListener, task::JoinSet};

use self::replica::Replica;
use crate::{
    Error, Names, Options,
    context::{CloseOnDrop, Context, connect},
    credentials::{CredentialsKeeper, Keys, KeysSecret},
    error::Doing,
    preflight::service,
    proxy::{self, Front},
    syncing::{Extensions, Syncing},
    tasks::{spawn, why_ended},
};

/// A virtual cluster that is syncing, and ready to serve. Dropping it stops it and keeps its data.
pub struct Syncer {
    tasks: JoinSet<Error>,
    front: Front,
    listener: TcpListener,
    keeper: CredentialsKeeper,
    ops: Ops,
    control_plane: ControlPlane,
    replica: Replica,
    watches: CloseOnDrop,
}

impl Syncer {
    pub(crate) async fn start(options: Options, extensions: Extensions) -> Result<Self, Error> {
        let starting = Starting::new(&options, extensions).await?;
        let clusters = starting.start_clusters(options).await?;
        starting.start_syncing(clusters).await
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
            Some(ended) = self.tasks.join_next() => Err(why_ended(ended)),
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

/// What runs before either cluster is reached, so that `/readyz` can say how far the start is.
struct Starting {
    names: Names,
    tasks: JoinSet<Error>,
    ops: Ops,
    replica: Replica,
    syncing: Syncing,
    listener: TcpListener,
    port: u16,
}

/// Both clusters, once each answers.
struct Clusters {
    context: Arc<Context>,
    keys: Keys,
    virtual_config: kube::Config,
    host_config: kube::Config,
    control_plane: ControlPlane,
}

impl Starting {
    async fn new(options: &Options, extensions: Extensions) -> Result<Self, Error> {
        let names = Names::new(&options.name, &options.target_namespace);
        let mut tasks = JoinSet::new();
        let ops = Ops::default();
        let replica = Replica::new(options, &names, &ops).await?;
        let syncing =
            Syncing::new(options, extensions, replica.leadership(), &ops, &mut tasks).await?;

        let listener = listen(options.listen, "--listen").await?;
        let port = listener.local_addr().doing("listen")?.port();

        // The first stage is announced before `/readyz` is served, or that would answer "ready".
        announce(&ops, "the host cluster");
        let ops_listener = listen(options.ops_listen, "--ops-listen").await?;
        spawn(&mut tasks, ops.clone().serve(ops_listener));

        Ok(Self {
            names,
            tasks,
            ops,
            replica,
            syncing,
            listener,
            port,
        })
    }

    /// Checks the host, and starts the virtual control plane.
    async fn start_clusters(&self, mut options: Options) -> Result<Clusters, Error> {
        let names = &self.names;
        let store = &self.replica.store;
        let (host, host_config) =
            connect(options.kubeconfig.as_deref(), options.context.as_deref()).await?;
        host::secure(&host, names, &options, &self.syncing.first_switches).await?;
        options.service_cidr = service::ranges(&host, &options).await?;

        announce(&self.ops, "the control plane's programs");
        let binaries = host::binaries(&options, store).await?;
        let version = binaries.version();
        let owner = host::owner(&host, names, &options, self.port, version).await?;
        self.replica.claim_data(&options, names, version).await?;
        let ca_dir = options.certificates.ca_dir.as_deref();
        let keys = KeysSecret::of(&host, names)
            .ensure(&owner, &options.data_dir, ca_dir)
            .await?;

        announce(&self.ops, "the virtual control plane");
        let control_plane =
            control_plane::start(binaries, &options, keys.pki.clone(), store).await?;
        let (virtual_cluster, virtual_config) =
            connect(Some(control_plane.kubeconfig()), None).await?;

        let context = Context::new(names.clone(), options, owner, virtual_cluster, host).await?;
        Ok(Clusters {
            context: Arc::new(context),
            keys,
            virtual_config,
            host_config,
            control_plane,
        })
    }

    /// Sets up the credentials and the proxy, and waits until this replica or another syncs.
    async fn start_syncing(mut self, clusters: Clusters) -> Result<Syncer, Error> {
        let context = &clusters.context;
        let mut keeper = CredentialsKeeper::new(context, clusters.keys.clone(), self.port)?;
        keeper.report_expiry(&self.ops);
        let front = self.open_api(&clusters, &keeper).await?;
        context.fill_caches().await?;

        announce(
            &self.ops,
            "the plugins and the first lists of both clusters",
        );
        let webhook_ca = clusters.keys.pki.front_proxy_ca();
        self.replica
            .start(&self.syncing, context, webhook_ca, &mut self.tasks)
            .await?;
        keeper.start(&clusters.control_plane).await?;

        let readiness = readiness::report(context.virtual_cluster.client(), self.ops.clone());
        spawn(&mut self.tasks, readiness);
        Ok(Syncer {
            tasks: self.tasks,
            front,
            listener: self.listener,
            keeper,
            ops: self.ops,
            control_plane: clusters.control_plane,
            replica: self.replica,
            watches: CloseOnDrop(clusters.context),
        })
    }

    /// Gives the plugins their kubeconfigs, and sets up the proxy for everybody else.
    async fn open_api(
        &mut self,
        clusters: &Clusters,
        keeper: &CredentialsKeeper,
    ) -> Result<Front, Error> {
        let Clusters {
            context,
            virtual_config,
            host_config,
            ..
        } = clusters;
        self.syncing.plugins.offer(
            &context.options,
            keeper.keys(),
            self.port,
            virtual_config,
            host_config,
        )?;

        let (front, reloading) = proxy::new(
            context,
            keeper.keys(),
            self.syncing.config.clone(),
            virtual_config.clone(),
            host_config.clone(),
            &self.ops,
        )
        .await?;
        spawn(&mut self.tasks, reloading);
        Ok(front)
    }
}

/// Says in the log and on `/readyz` what the start is waiting for.
fn announce(ops: &Ops, what: &str) {
    tracing::info!("waiting for {what}");
    ops.wait_for("start", format!("waiting for {what}"));
}

async fn listen(address: SocketAddr, flag: &str) -> Result<TcpListener, Error> {
    TcpListener::bind(address)
        .await
        .doing(format!("listen on {address}, which {flag} can change"))
}
