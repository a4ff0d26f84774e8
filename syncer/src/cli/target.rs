//! The flags by which a command finds a virtual cluster on its host.

use std::path::PathBuf;

use kubeveil_controller::{Json, Scope};

use super::contexts;
use crate::{
    Error, Names,
    context::{Cluster, connect},
    error::Doing,
    options,
    resources::SERVICES,
};

/// On every object of the chart.
pub(super) const CHART_LABEL: (&str, &str) = ("app.kubernetes.io/name", "kubeveil-syncer");

#[derive(clap::Args, Clone)]
pub(crate) struct HostFlags {
    /// The host's kubeconfig [default: KUBECONFIG, ~/.kube/config, the pod's service account]
    #[arg(long, env = "KUBEVEIL_KUBECONFIG", value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// The context of that kubeconfig
    #[arg(long, env = "KUBEVEIL_CONTEXT")]
    context: Option<String>,
}

impl HostFlags {
    /// The host's context. After `connect`, the current one is a virtual cluster's, and stands for
    /// its host. `None` where there is no kubeconfig.
    pub(super) fn context(&self) -> Option<String> {
        self.context.clone().or_else(|| {
            let current = contexts::current(self.kubeconfig.as_deref())?;
            Some(contexts::host_of(&current).to_owned())
        })
    }

    pub(super) async fn connect(&self) -> Result<Cluster, Error> {
        let (host, _) = connect(self.kubeconfig.as_deref(), self.context().as_deref()).await?;
        Ok(host)
    }
}

/// A virtual cluster, however it is run.
#[derive(clap::Args)]
pub(crate) struct Target {
    /// The virtual cluster's name
    #[arg(long, env = "KUBEVEIL_NAME", value_parser = options::cluster_name)]
    name: String,
    /// Its host namespace
    #[arg(long, env = "KUBEVEIL_TARGET_NAMESPACE", value_name = "NAMESPACE", value_parser = options::dns_label)]
    target_namespace: String,
    #[command(flatten)]
    host: HostFlags,
}

impl Target {
    pub(crate) async fn connect(&self) -> Result<(Cluster, Names), Error> {
        Ok((
            self.host.connect().await?,
            Names::new(&self.name, &self.target_namespace),
        ))
    }
}

/// A virtual cluster that a chart runs, named as vcluster's commands name one.
#[derive(clap::Args)]
pub(crate) struct ReleaseFlags {
    /// The virtual cluster's name
    #[arg(env = "KUBEVEIL_NAME", value_parser = options::cluster_name)]
    pub(super) name: String,
    /// Its host namespace [default: the only one with such a cluster; for a new one, vcluster-NAME]
    #[arg(long, short, visible_alias = "target-namespace", env = "KUBEVEIL_TARGET_NAMESPACE", value_parser = options::dns_label)]
    pub(super) namespace: Option<String>,
    #[command(flatten)]
    pub(super) host: HostFlags,
}

impl ReleaseFlags {
    /// The names in the flags, with the namespace in which such a cluster is, if it is in any.
    /// `labels` are those of its Service.
    pub(super) async fn find(
        &self,
        host: &Cluster,
        labels: String,
    ) -> Result<Option<Names>, Error> {
        if let Some(namespace) = &self.namespace {
            return Ok(Some(Names::new(&self.name, namespace)));
        }
        let name = &self.name;
        let scope = Scope::labelled(labels).with_fields(format!("metadata.name={name}"));
        let services = host.api(&SERVICES).list_in(&scope).await;
        let services = services.doing(format!(
            "look for {name} in all namespaces; give --namespace"
        ))?;
        match &Vec::from_iter(services.iter().map(Json::namespace))[..] {
            [] => Ok(None),
            [only] => Ok(Some(Names::new(name, *only))),
            several => Err(Error::Usage(format!(
                "{name} is in the namespaces {}; pick one with --namespace",
                several.join(", ")
            ))),
        }
    }
}
