use std::{path::Path, time::Duration};

use http::{HeaderValue, header::USER_AGENT};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::{Error, error::Doing};

/// A client for the given kubeconfig; or else for `KUBECONFIG`, the home kubeconfig, or the pod's service account.
pub(crate) async fn connect(
    file: Option<&Path>,
    context: Option<&str>,
) -> Result<(kube::Client, kube::Config), Error> {
    let has_home_file = std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
    let has_default = has_home_file || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
    let kubeconfig = match file {
        Some(file) => {
            Some(Kubeconfig::read_from(file).map_err(first_line).doing(format!("read {}", file.display()))?)
        }
        None if has_default || context.is_some() => {
            Some(Kubeconfig::read().map_err(first_line).doing("read the kubeconfig")?)
        }
        None => None,
    };
    let mut config = match kubeconfig {
        Some(kubeconfig) => {
            let options =
                KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
            kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.doing("use the kubeconfig")?
        }
        None => kube::Config::incluster()
            .doing("find the host cluster with no --kubeconfig, KUBECONFIG or ~/.kube/config")?,
    };
    config.connect_timeout = Some(Duration::from_secs(10));
    // Each queue retries by itself, from a fresh look at the object.
    config.default_retry = false;
    // The API server names the manager of our fields after this. The proxy passes on its callers' own.
    let mut own = config.clone();
    own.headers
        .push((USER_AGENT, HeaderValue::from_static(concat!("kubeveil-syncer/", env!("CARGO_PKG_VERSION")))));
    Ok((kubeveil_controller::reloading_client(own).doing("use the kubeconfig")?, config))
}

/// After that, the YAML parser's message quotes the file, keys included.
fn first_line(error: KubeconfigError) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
