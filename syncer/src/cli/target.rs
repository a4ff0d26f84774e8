//! The flags by which a command finds a virtual cluster on its host.

use std::path::PathBuf;

use crate::{
    Error, Names,
    context::{Cluster, connect},
    options,
};

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The virtual cluster's name
    #[arg(long, env = "KUBEVEIL_NAME", value_parser = options::cluster_name)]
    name: String,
    /// Its host namespace
    #[arg(
        long,
        env = "KUBEVEIL_TARGET_NAMESPACE",
        value_name = "NAMESPACE",
        value_parser = options::dns_label
    )]
    target_namespace: String,
    /// The host's kubeconfig [default: KUBECONFIG, ~/.kube/config, the pod's service account]
    #[arg(long, env = "KUBEVEIL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context of that kubeconfig
    #[arg(long, env = "KUBEVEIL_CONTEXT")]
    context: Option<String>,
}

impl Target {
    pub(crate) async fn connect(&self) -> Result<(Cluster, Names), Error> {
        let (host, _) = connect(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        Ok((host, Names::new(&self.name, &self.target_namespace)))
    }
}
