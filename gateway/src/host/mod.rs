//! The host cluster: reaching it, and what the gateway installs and records there.

mod call;
mod install;
mod manifests;
mod mirror;
mod policies;
pub(crate) mod record;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use kubeveil_certs::{ClientCertificate, TrustBundle};

pub(crate) use self::call::{HostError, call, poll_until, root_cause};
pub(crate) use self::install::{apply_rules, install, keep_rules, require_installed};
pub(crate) use self::manifests::{Rules, all_manifests};
pub(crate) use self::mirror::Mirror;

/// The namespace of the gateway's own state.
pub(crate) const SYSTEM_NAMESPACE: &str = "kubeveil-system";
/// The host's name for the ClusterRole of tenants' admins.
pub(crate) const ADMIN_CLUSTER_ROLE: &str = "kubeveil-tenant-admin";

/// The host cluster, with the credentials of whoever runs this process.
#[derive(Clone)]
pub(crate) struct Host {
    pub(crate) config: Config,
    pub(crate) client: Client,
}

impl Host {
    /// Finds the host as kubectl would, or else from inside a pod, and checks that it answers.
    pub(crate) async fn connect(kubeconfig: Option<PathBuf>, context: Option<String>) -> Result<Self> {
        let config = load(kubeconfig, context).await?;
        if let Some(tenant) = bound_tenant(&config) {
            bail!("this kubeconfig is the tenant {tenant}'s; give the host's with --kubeconfig");
        }
        let client = kubeveil_controller::reloading_client(config.clone())
            .map_err(|error| anyhow!("cannot use the kubeconfig's credentials: {}", root_cause(&error)))?;
        if let Err(error) =
            call(format!("reach the host at {}", config.cluster_url), client.apiserver_version()).await
        {
            bail!("{error}; check that it runs, or pick another with --kubeconfig or --context");
        }
        Ok(Self { config, client })
    }
}

/// `Config::infer` would hide a broken kubeconfig behind the pod's service account, which may be another cluster.
async fn load(path: Option<PathBuf>, context: Option<String>) -> Result<Config> {
    let read = |path: PathBuf| {
        Kubeconfig::read_from(&path)
            .map_err(|error| unreadable(&format!("the kubeconfig {}", path.display()), &error))
    };
    let listed = || Kubeconfig::from_env().map_err(|error| unreadable("$KUBECONFIG", &error));
    let home = || Some(std::env::home_dir()?.join(".kube/config")).filter(|path| path.exists());
    let kubeconfig = match path {
        Some(path) => Some(read(path)?),
        None => match listed()? {
            Some(kubeconfig) => Some(kubeconfig),
            None => home().map(read).transpose()?,
        },
    };
    match kubeconfig {
        Some(kubeconfig) => {
            Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions { context, ..Default::default() })
                .await
                .map_err(|error| match error {
                    KubeconfigError::CurrentContextNotSet | KubeconfigError::LoadContext(_) => {
                        anyhow!("cannot use the kubeconfig: {error}; pick a context with --context")
                    }
                    _ => anyhow!("cannot use the kubeconfig: {error}"),
                })
        }
        None if context.is_some() => {
            bail!("--context needs a kubeconfig; give --kubeconfig or set KUBECONFIG")
        }
        None => Config::incluster()
            .ok()
            .context("found no host cluster; give --kubeconfig or set KUBECONFIG, or try `kubeveil dev`"),
    }
}

/// After its first line, the YAML parser's message quotes the file, keys and tokens included.
fn unreadable(what: &str, error: &KubeconfigError) -> anyhow::Error {
    let cause = root_cause(error).to_string();
    anyhow!("cannot read {what}: {}", cause.lines().next().unwrap_or_default().trim_start_matches("error: "))
}

/// It is easy to forget that the shell still points at a tenant.
fn bound_tenant(config: &Config) -> Option<String> {
    let pem = STANDARD.decode(config.auth_info.client_certificate_data.as_ref()?).ok()?;
    let certificate =
        ClientCertificate::from_der(TrustBundle::from_pem(pem).ok()?.certificates().first()?).ok()?;
    Some(certificate.identity.tenant?.name)
}
