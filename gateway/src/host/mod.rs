//! The host cluster: reaching it, and what the gateway installs and records there.

mod call;
mod install;
mod managed_fields;
mod manifests;
mod mirror;
pub(crate) mod objects;
mod policies;
pub(crate) mod record;
mod write;

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::{Client, Config};
use kubeveil_certs::{ClientCertificate, TrustBundle};
use kubeveil_controller::{HostConfigError, host_config};

pub(crate) use self::call::{HostError, call, poll_until, root_cause};
pub(crate) use self::install::{
    apply_rules, enforces, install, install_definition, keep_rules, repair, require_installed,
};
pub(crate) use self::manifests::{Rules, all_manifests, gateway_rights};
pub(crate) use self::mirror::Mirror;
pub(crate) use self::write::overwrite;

/// The namespace of the gateway's own state.
pub(crate) const SYSTEM_NAMESPACE: &str = "kubeveil-system";
/// The host's name for the ClusterRole of tenants' admins.
pub(crate) const ADMIN_CLUSTER_ROLE: &str = "kubeveil-tenant-admin";

/// The host cluster, with the credentials of whoever runs this process.
#[derive(Clone)]
pub(crate) struct Host {
    pub(crate) config: Config,
    /// What it reads has no `managedFields`.
    pub(crate) client: Client,
    /// Only for kinds whose `managedFields` no tenant can write.
    pub(crate) unfiltered_client: Client,
}

impl Host {
    /// Finds the host as kubectl would, or else from inside a pod, and checks that it answers.
    pub(crate) async fn connect(
        kubeconfig: Option<PathBuf>,
        context: Option<String>,
    ) -> Result<Self> {
        let config = host_config(kubeconfig.as_deref(), context.as_deref())
            .await
            .map_err(|error| match error {
                HostConfigError::NotFound => anyhow!("{error}, or try `kubeveil dev`"),
                _ => error.into(),
            })?;
        if let Some(tenant) = bound_tenant(&config) {
            bail!("this kubeconfig is the tenant {tenant}'s; give the host's with --kubeconfig");
        }
        let client = kubeveil_controller::reloading_client(config.clone()).map_err(|error| {
            anyhow!(
                "cannot use the kubeconfig's credentials: {}",
                root_cause(&error)
            )
        })?;
        // Only the proxy's name, since its URL may hold a password.
        let proxy = config.proxy_url.as_ref().and_then(|url| url.host());
        let way = proxy
            .map(|name| format!(" through the proxy {name}"))
            .unwrap_or_default();
        if let Err(error) = call(
            format!("reach the host at {}{way}", config.cluster_url),
            client.apiserver_version(),
        )
        .await
        {
            bail!("{error}; check that it runs, or pick another with --kubeconfig or --context");
        }
        Ok(Self {
            config,
            client: managed_fields::hidden_from(client.clone()),
            unfiltered_client: client,
        })
    }
}

/// It is easy to forget that the shell still points at a tenant.
fn bound_tenant(config: &Config) -> Option<String> {
    let pem = STANDARD
        .decode(config.auth_info.client_certificate_data.as_ref()?)
        .ok()?;
    let certificate =
        ClientCertificate::from_der(TrustBundle::from_pem(pem).ok()?.certificates().first()?)
            .ok()?;
    Some(certificate.identity.tenant?.name)
}
