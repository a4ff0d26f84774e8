//! Starts what tenants' pods need to live in the virtual cluster: the name server and the webhook.

use anyhow::Result;
use kubeveil_certs::San;
use kubeveil_controller::Key;
use kubeveil_proxy::Ops;
use tokio::task::JoinSet;

use crate::admission::PodView;
use crate::directory::Directory;
use crate::dns::NameServer;
use crate::guards::Registrar;
use crate::host::{Client, ClusterDns};
use crate::model::config::InForce;
use crate::pki::{FrontService, ServiceOptions};

pub(crate) struct PodOptions {
    pub(crate) name_server: NameServer,
    pub(crate) service: Key,
    pub(crate) cluster: ClusterDns,
    pub(crate) hosts_image: String,
}

impl PodOptions {
    /// The names by which pods know their API server.
    pub(crate) fn api_names(&self) -> Result<Vec<San>, kubeveil_certs::Error> {
        let full = format!("kubernetes.default.svc.{}", self.cluster.domain);
        [
            "kubernetes",
            "kubernetes.default",
            "kubernetes.default.svc",
            &full,
        ]
        .iter()
        .map(|name| name.parse())
        .collect()
    }

    pub(super) async fn watch_service(
        &self,
        client: &Client,
        tasks: &mut JoinSet<()>,
    ) -> Result<FrontService> {
        let options = ServiceOptions {
            key: self.service.clone(),
            gives_url: false,
            outside_host: None,
        };
        FrontService::start(client, options, tasks).await
    }

    pub(super) async fn start(
        self,
        service: FrontService,
        registrar: &Registrar,
        directory: Directory,
        config: InForce,
        ops: &Ops,
        tasks: &mut JoinSet<()>,
    ) -> Result<PodView> {
        let Self {
            name_server,
            service: key,
            cluster,
            hosts_image,
        } = self;
        let staleness = name_server
            .start(
                &registrar.client,
                directory.clone(),
                config,
                key,
                ops,
                tasks,
            )
            .await?;
        tasks.spawn(super::probes::report_staleness(
            "pods",
            staleness,
            ops.clone(),
        ));
        registrar.register_pod_view().await?;
        Ok(PodView {
            client: registrar.client.clone(),
            directory,
            service,
            published: registrar.published.clone(),
            cluster,
            hosts_image,
        })
    }
}
