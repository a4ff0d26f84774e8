//! Everything on one machine, for a first look and for development.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use kubeveil_certs::Serving;
use kubeveil_control_plane::{ControlPlane, Finder, Program};
use kubeveil_program::shutdown_on_signal;
use tokio::net::TcpListener;
use tokio::sync::Notify;

use super::credentials::Kubeconfig;
use super::listen::{bind, names};
use super::{init, output, tenant, values};
use crate::host::{self, Client, Host, record};
use crate::model::host_rules::HostRules;
use crate::model::tenant::TenantName;
use crate::pki::ServingOptions;
use crate::serve::{ConfigSource, Gateway};

const TENANT: &str = "demo";
const READY_TIMEOUT: Duration = Duration::from_secs(120);
const CREDENTIAL_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Args)]
pub(super) struct Dev {
    /// Where the cluster keeps its state from one run to the next [default:
    /// ~/.local/share/kubeveil/dev]
    #[arg(long, env = "KUBEVEIL_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The folder with etcd, kube-apiserver and kube-controller-manager [default: search, or else
    /// fetch them]
    #[arg(long, env = "KUBEVEIL_CONTROL_PLANE_BIN", value_name = "DIR")]
    control_plane_bin: Option<PathBuf>,
    /// The gateway's configuration file
    #[arg(long, env = "KUBEVEIL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where tenants connect [default: the last run's loopback port, or a free one]
    #[arg(
        long,
        env = "KUBEVEIL_LISTEN",
        value_name = "ADDRESS",
        value_parser = values::listen_address
    )]
    listen: Option<SocketAddr>,
    /// Where /healthz, /readyz and /metrics are served
    #[arg(
        long,
        env = "KUBEVEIL_OPS_LISTEN",
        default_value = "127.0.0.1:0",
        value_name = "ADDRESS",
        value_parser = values::listen_address
    )]
    ops_listen: SocketAddr,
}

impl Dev {
    pub(super) async fn run(self) -> Result<()> {
        let shutdown = shutdown_on_signal()?;
        let folder = match &self.data_dir {
            Some(folder) => std::path::absolute(folder)?,
            None => std::path::absolute(default_data_dir()?)?,
        };
        let finder = Finder::new().folder(self.control_plane_bin.clone());

        let start = self.start(&folder, finder.clone());
        let Some(started) = shutdown.run_until_cancelled(start).await else {
            return Ok(());
        };
        let (cluster, gateway) = started?;

        // The demo tenant becomes ready only once the gateway serves.
        let host = gateway.host.clone();
        let started = Notify::new();
        let side_work = async {
            started.notified().await;
            if let Err(error) = offer_clients(finder).await {
                tracing::warn!("install kubectl and helm yourself: {error:#}");
            }
            announce(&host, &folder, cluster.kubeconfig()).await?;
            Err(cluster.failure().await.into())
        };
        tokio::select! {
            served = gateway.run(shutdown.clone(), || started.notify_one()) => served,
            Some(failure) = shutdown.run_until_cancelled(side_work) => failure,
        }
    }

    async fn start(self, folder: &Path, finder: Finder) -> Result<(ControlPlane, Gateway)> {
        let config = ConfigSource::open(self.config.as_deref())?;
        let ops_listener = bind(self.ops_listen, "--ops-listen").await?;

        let binaries = finder.find().await?;
        tracing::info!(
            "starting Kubernetes {} in {}",
            binaries.version(),
            folder.display()
        );
        let cluster = ControlPlane::builder(binaries, folder).start().await?;
        let host = Host::connect(Some(cluster.kubeconfig().into()), None).await?;
        let rules = HostRules::from(&*config.current());
        host::install(&host.client, &rules, READY_TIMEOUT).await??;
        init::ensure_ca(&host.client, None).await?;

        let listener = match self.listen {
            Some(address) => bind(address, "--listen").await?,
            None => bind_as_last_time(&host.client).await?,
        };
        let (url, sans) = names(listener.local_addr()?, None, Vec::new());
        let serving = ServingOptions {
            url,
            sans,
            inside_names: Vec::new(),
            lifetime: Serving::DEFAULT_LIFETIME,
            certificate_dir: None,
            ca_dir: None,
        };
        let gateway = Gateway {
            host,
            config,
            listener,
            ops_listener,
            serving,
            options: Default::default(),
        };
        Ok((cluster, gateway))
    }
}

/// The same port keeps the kubeconfigs of earlier runs working.
async fn bind_as_last_time(client: &Client) -> Result<TcpListener> {
    let last = record::endpoint(client)
        .await?
        .and_then(|endpoint| endpoint.url.parse::<http::Uri>().ok()?.port_u16());
    if let Some(port) = last {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Ok(listener) => return Ok(listener),
            Err(error) => tracing::warn!(
                "cannot have port {port} again, so earlier kubeconfigs are out of date: {error}"
            ),
        }
    }
    bind((Ipv4Addr::LOCALHOST, 0).into(), "--listen").await
}

/// Fetches kubectl and helm where the user has none that suit, and says how to use those.
async fn offer_clients(finder: Finder) -> Result<()> {
    let binaries = finder
        .with(Program::Kubectl)
        .with(Program::Helm)
        .find()
        .await?;

    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let mut missing = String::new();
    for program in [Program::Kubectl, Program::Helm] {
        let folder = binaries
            .path(program)?
            .parent()
            .context("a program has no folder")?;
        if !std::env::split_paths(&search_path).any(|listed| listed == folder) {
            missing += &format!("{}:", shlex::try_quote(&folder.to_string_lossy())?);
        }
    }

    if !missing.is_empty() {
        eprintln!("For a kubectl and helm that suit this cluster: export PATH={missing}$PATH");
    }
    Ok(())
}

/// Creates the demo tenant, writes its kubeconfig, and tells the user how to use that.
async fn announce(host: &Host, folder: &Path, host_kubeconfig: &Path) -> Result<()> {
    let client = &host.client;
    let name: TenantName = TENANT.parse()?;
    tenant::create(client, &name, Default::default()).await?;
    tenant::await_ready(client, &name, READY_TIMEOUT).await?;

    let request = Kubeconfig {
        tenant: name,
        server: None,
        user: None,
        group: Vec::new(),
        ttl: CREDENTIAL_LIFETIME,
        merge: false,
    };
    let path = folder.join(format!("{TENANT}.kubeconfig"));
    kubeveil_certs::write_private(&path, output::yaml(&request.issue(host).await?)?)?;

    eprintln!("The host's kubeconfig is {}", host_kubeconfig.display());
    eprintln!(
        "The tenant {TENANT} is ready. Leave this running, and paste this line into another shell:"
    );
    let path = path
        .to_str()
        .context("the data folder's path is not UTF-8")?;
    output::print(format!("export KUBECONFIG={}\n", shlex::try_quote(path)?))
}

fn default_data_dir() -> Result<PathBuf> {
    let configured = std::env::var_os("XDG_DATA_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let data_home = configured.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    Ok(data_home
        .context("there is no home folder; give --data-dir")?
        .join("kubeveil/dev"))
}
