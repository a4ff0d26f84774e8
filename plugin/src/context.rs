//! The clients and names that the syncer gives to a plugin's controllers.

use std::{fmt, time::Duration};

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::Value;

use crate::{BoxError, Error, protocol};

/// What a controller works with. It is good for one run of the syncer.
#[derive(Clone)]
#[non_exhaustive]
pub struct Context {
    /// The virtual cluster's API server, as its administrator.
    pub virtual_cluster: Client,
    /// The host cluster, with the syncer's rights.
    pub host: Client,
    /// The virtual cluster as its users reach it, where logs and exec work too.
    pub proxy: Client,
    /// The virtual cluster's name, which is also that of the host Service that owns its objects.
    pub name: String,
    /// The host namespace in which its pods run.
    pub target_namespace: String,
}

impl Context {
    pub(crate) async fn new(given: protocol::Context) -> Result<Self, Error> {
        let name = cluster_name(&given.options)
            .map_err(|cause| Error::failed("read the syncer's options", cause))?;
        Ok(Self {
            virtual_cluster: client("the virtual cluster", &given.virtual_kubeconfig).await?,
            host: client("the host", &given.host_kubeconfig).await?,
            proxy: client("the proxy", &given.proxy_kubeconfig).await?,
            name,
            target_namespace: given.target_namespace,
        })
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("name", &self.name)
            .field("target_namespace", &self.target_namespace)
            .finish_non_exhaustive()
    }
}

fn cluster_name(options: &str) -> Result<String, BoxError> {
    let options: Value = serde_json::from_str(options)?;
    let name = options["name"].as_str().ok_or("they have no name")?;
    Ok(name.to_owned())
}

async fn client(whose: &str, kubeconfig: &str) -> Result<Client, Error> {
    let failed = |cause| Error::failed(format!("use the kubeconfig for {whose}"), cause);
    connect(kubeconfig).await.map_err(failed)
}

async fn connect(kubeconfig: &str) -> Result<Client, BoxError> {
    // The parser's own error is dropped, because its message would quote the keys.
    let kubeconfig = Kubeconfig::from_yaml(kubeconfig).map_err(|_| "it is not valid")?;
    let options = KubeConfigOptions::default();
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;

    // The syncer is in the same pod, whatever HTTPS_PROXY says.
    config.proxy_url = None;
    config.connect_timeout = Some(Duration::from_secs(10));
    Ok(Client::try_from(config)?)
}
