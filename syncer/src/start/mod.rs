//! From the options to a running virtual cluster.

mod connect;
mod dns;
mod folder;
mod generation;
mod host;
mod pairing;
mod privileges;
mod retry;
mod secrets;
mod upkeep;

use std::{
    net::SocketAddr,
    path::{self, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use kubeveil_certs::ServerTls;
use kubeveil_control_plane::{ControlPlane, Finder, KubernetesVersion, Pki, Program};
use kubeveil_proxy::Ops;
use tokio::{net::TcpListener, task::JoinSet, time::timeout};

pub(crate) use self::connect::connect;
use crate::{
    Error, Names, Options,
    admission::Admission,
    context::{Anchor, Context, Side},
    error::Doing,
    kinds,
    proxy::{self, Front},
    switches::Switch,
};

const LIST_LIMIT: Duration = Duration::from_secs(300);

/// The host does these controllers' work.
const CONTROLLERS: &str = "--controllers=*,-nodeipam,-nodelifecycle,-persistentvolume-binder,-attachdetach,\
    -persistentvolume-expander,-cloud-node-lifecycle,-ttl";
const API_SERVER_FLAGS: [&str; 3] = [
    // Nothing here would lift the first one's taint, and the second needs the host's storage classes.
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
    tls: ServerTls,
    ops: Ops,
    kubeconfig: PathBuf,
    control_plane: ControlPlane,
}

impl Syncer {
    /// Checks the host, starts the virtual control plane, and starts to sync. `/readyz` says how far it is.
    pub async fn start(options: Options) -> Result<Self, Error> {
        let switches = options.switches()?;
        let names = Names::new(&options.name, &options.target_namespace);
        folder::check_owner(&options.data_dir, &names)?;
        let (mut tasks, ops) = (JoinSet::new(), Ops::default());
        let stage = |what: &str| {
            tracing::info!("waiting for {what}");
            ops.wait_for("start", format!("waiting for {what}"));
        };
        let listener = listen(options.listen, "--listen").await?;
        let port = listener.local_addr().doing("listen")?.port();
        stage("the host cluster");
        spawn(&mut tasks, ops.clone().serve(listen(options.ops_listen, "--ops-listen").await?));

        let (client, host_config) =
            connect(options.kubeconfig.as_deref(), options.context.as_deref()).await?;
        let host = Side::new(client);
        if switches.has(Switch::Pods) && !options.allow_privileged_host {
            privileges::refuse_privileged(&host, &names).await?;
        }
        let service_cidr = host::service_cidr(&host, &options).await?;
        stage("the control plane's programs");
        let version = options.kubernetes_version.or(KubernetesVersion::stored_in(&options.data_dir)?);
        let binaries =
            Finder::new().folder(options.control_plane_bin.clone()).version(version).find().await?;
        let service = host::service(&host, &names, port, &service_cidr).await?;
        host::warn_if_unreachable(&host, &service).await;
        let anchor = Anchor::of(&service);
        folder::record_owner(&options.data_dir, &names)?;
        let pki = secrets::keys(&host, &names, &anchor, Pki::stored_in(&options.data_dir)?).await?;

        stage("the virtual control plane");
        let ranges = service_cidr.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        let builder = ControlPlane::builder(binaries, &options.data_dir)
            .pki(pki.clone())
            .flag(Program::ControllerManager, CONTROLLERS)
            .flag(Program::ApiServer, format!("--service-cluster-ip-range={ranges}"));
        let builder =
            API_SERVER_FLAGS.iter().fold(builder, |builder, flag| builder.flag(Program::ApiServer, *flag));
        let control_plane = builder.start().await?;
        let (client, inner_config) = connect(Some(control_plane.kubeconfig()), None).await?;
        let kubeconfig =
            path::absolute(options.data_dir.join("kubeconfig")).doing("resolve the data folder")?;
        let context =
            Arc::new(Context { names, options, switches, anchor, inner: Side::new(client.clone()), host });

        stage("the first lists of both clusters");
        let kinds::Modules { all: mut modules, services } = kinds::modules(&context);
        let mut admission = None;
        if let Some(services) = services {
            let (webhook, its_modules) = Admission::new(&context, services, pki.ca()).await?;
            admission = Some(Arc::new(webhook));
            modules.extend(its_modules);
        }
        let tls = proxy::tls(&context, &pki, &service)?;
        let front = proxy::new(&context, &pki, inner_config, host_config).await?.with_ops(ops.clone());
        let service_upkeep = upkeep::follow_service(&context, &pki, &tls);
        let storage_upkeep = generation::follow_storage(&context);
        fill_caches(&context, &mut tasks).await?;
        pairing::check(&context).await?;

        stage("admission and cluster DNS");
        modules.into_iter().for_each(|module| spawn(&mut tasks, module));
        spawn(&mut tasks, storage_upkeep);
        install(&context, admission, &mut tasks).await;
        secrets::export_kubeconfig(&context, &pki, port, &kubeconfig).await?;
        tasks.spawn(service_upkeep);
        spawn(&mut tasks, upkeep::renew_kubeconfig(context, pki, port, kubeconfig.clone()));
        spawn(&mut tasks, upkeep::report_readiness(client, ops.clone()));
        Ok(Self { tasks, front, listener, tls, ops, kubeconfig, control_plane })
    }

    /// The admin's kubeconfig, which the host Secret `vc-NAME` holds too.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Serves until `shutdown` completes and open requests have ended, or until something fails for good.
    pub async fn run(mut self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        tracing::info!(
            "serving Kubernetes {} on {}",
            self.control_plane.binaries().version(),
            self.listener.local_addr().doing("listen")?
        );
        self.ops.ready("start");
        tokio::select! {
            () = self.front.serve(self.listener, self.tls, shutdown) => Ok(()),
            never = self.control_plane.supervise() => match never {},
            Some(ended) = self.tasks.join_next() => Err(ended.doing("keep a task running")?),
        }
    }
}

impl std::fmt::Debug for Syncer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Syncer").field("kubeconfig", &self.kubeconfig).finish_non_exhaustive()
    }
}

/// Runs work that never ends.
fn spawn(tasks: &mut JoinSet<Error>, work: impl Future + Send + 'static) {
    tasks.spawn(async move {
        work.await;
        Error::failed("keep a task running", "it ended")
    });
}

async fn listen(address: SocketAddr, flag: &str) -> Result<TcpListener, Error> {
    TcpListener::bind(address).await.doing(format!("listen on {address}, which {flag} can change"))
}

/// No reconciler runs before this is done: to one, an empty cache would read as "everything was deleted".
async fn fill_caches(context: &Context, tasks: &mut JoinSet<Error>) -> Result<(), Error> {
    let sides = [("the host's", context.host.caches()), ("the virtual cluster's", context.inner.caches())];
    for cache in sides.iter().flat_map(|(_, caches)| caches) {
        let cache = Arc::clone(cache);
        spawn(tasks, async move { cache.follow().await });
    }
    for (whose, caches) in &sides {
        for cache in caches {
            let what = format!("{whose} {}", cache.api().resource().plural);
            let listed = timeout(LIST_LIMIT, cache.listed()).await;
            let listed = listed
                .map_err(|_| Error::Timeout { what: format!("a list of {what}"), limit: LIST_LIMIT })?;
            listed.doing(format!("list {what}, which the kinds in --sync need"))?;
        }
    }
    Ok(())
}

/// Sets up what the syncer keeps inside the virtual cluster.
async fn install(context: &Arc<Context>, admission: Option<Arc<Admission>>, tasks: &mut JoinSet<Error>) {
    let (for_webhook, for_dns) = (context.clone(), context.clone());
    let webhook = move || {
        let (context, admission) = (for_webhook.clone(), admission.clone());
        async move {
            match admission {
                Some(admission) => admission.install().await.doing("register the webhook"),
                None => Admission::uninstall(&context).await.doing("remove the webhook of an earlier run"),
            }
        }
    };
    retry::now_or_later(tasks, "admission of Services", webhook).await;
    if context.syncs(Switch::Pods) {
        let dns = move || {
            let context = for_dns.clone();
            async move { dns::install(&context).await }
        };
        retry::now_or_later(tasks, "cluster DNS", dns).await;
    }
}
