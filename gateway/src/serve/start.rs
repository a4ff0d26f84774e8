//! All that must be in place on the host and in memory before the first request.

use anyhow::{Result, bail};
use kubeveil_proxy::Ops;
use tokio::task::JoinSet;

use super::config::ConfigSource;
use super::pods::PodOptions;
use crate::admission::{IngressHosts, PodView};
use crate::directory::{Backlog, Directory, Queue};
use crate::guards::{Address, Paths, Provisioner, Registrar};
use crate::host::{self, Client};
use crate::kinds;
use crate::model::config::InForce;
use crate::model::host_rules::HostRules;
use crate::pki::{FrontService, Keeper, ServiceOptions, ServingOptions};
use crate::quota::Quotas;
use crate::relay::Relay;

pub(super) struct Settings {
    pub(super) serving: ServingOptions,
    pub(super) service: Option<ServiceOptions>,
    pub(super) webhook_address: Option<Address>,
    pub(super) pods: Option<PodOptions>,
}

/// The parts that the API, the webhooks and the leader's duties share.
pub(super) struct Parts {
    pub(super) client: Client,
    pub(super) config: InForce,
    pub(super) queue: Queue,
    pub(super) directory: Directory,
    pub(super) provisioner: Provisioner,
    pub(super) registrar: Registrar,
    pub(super) quotas: Quotas,
    pub(super) ingress_hosts: IngressHosts,
    pub(super) relay: Relay,
    pub(super) pod_view: Option<PodView>,
    /// False for a gateway outside the cluster, which may be a guest beside those that serve the
    /// webhook for pods.
    pub(super) decides_on_pods: bool,
}

impl Parts {
    /// Starts the watches in `tasks`, and returns once they have caught up.
    pub(super) async fn start(
        client: &Client,
        config: &ConfigSource,
        settings: Settings,
        ops: &Ops,
        tasks: &mut JoinSet<()>,
    ) -> Result<(Self, Keeper, Backlog)> {
        let decides_on_pods = settings.service.is_some() || settings.pods.is_some();
        require_current_installation(client).await?;

        // The certificate covers the Services' addresses, so they come first.
        let service = match settings.service {
            Some(service) => Some(FrontService::start(client, service, tasks).await?),
            None => None,
        };
        let pod_service = match &settings.pods {
            Some(pods) => Some(pods.watch_service(client, tasks).await?),
            None => None,
        };
        let services = service.iter().chain(&pod_service).cloned().collect();
        let keeper = Keeper::new(client, settings.serving, services).await?;
        host::apply_rules(client, &HostRules::from(&*config.current())).await?;

        ops.wait_for("start", "listing tenants and their namespaces");
        let (queue, backlog) = Queue::new();
        let schema = kinds::shared_schema(&config.current())?;
        let directory = Directory::start(client, schema, &queue, tasks).await?;

        let registrar = Registrar {
            client: client.clone(),
            paths: Paths::new(&keeper.seal_key()),
            address: settings
                .webhook_address
                .or(service.map(Address::Service))
                .unwrap_or(Address::Public),
            published: keeper.published(),
        };

        let provisioner = Provisioner::start(
            registrar.clone(),
            directory.clone(),
            config.subscribe(),
            &queue,
            tasks,
        )
        .await?;

        let quotas = Quotas::new(client.clone(), directory.clone());
        let ingress_hosts =
            IngressHosts::start(client, directory.clone(), config.subscribe(), tasks).await?;
        let mut parts = Self {
            client: client.clone(),
            config: config.subscribe(),
            queue,
            directory,
            provisioner,
            registrar,
            quotas,
            ingress_hosts,
            relay: Relay::new(client.clone()),
            pod_view: None,
            decides_on_pods,
        };
        let pods = settings.pods.zip(pod_service);
        parts.pod_view = parts.start_pod_view(pods, ops, tasks).await?;
        Ok((parts, keeper, backlog))
    }

    async fn start_pod_view(
        &self,
        pods: Option<(PodOptions, FrontService)>,
        ops: &Ops,
        tasks: &mut JoinSet<()>,
    ) -> Result<Option<PodView>> {
        let Some((options, service)) = pods else {
            tracing::info!(
                "tenants' pods keep the host's names, DNS and API server, \
                 as there is no --pod-service"
            );
            return Ok(None);
        };

        ops.wait_for("start", "listing tenants' pods");
        let directory = self.directory.clone();
        let config = self.config.clone();
        let started = options.start(service, &self.registrar, directory, config, ops, tasks);
        started.await.map(Some)
    }
}

/// `serve` may not install the CRD or new roles, and has nobody to ask about stricter defaults.
async fn require_current_installation(client: &Client) -> Result<()> {
    host::require_installed(client).await?;
    if host::needs_upgrade(client).await? {
        bail!("an earlier release has set this host up; run `kubeveil init` to upgrade it");
    }
    Ok(())
}
