use std::{path::Path, time::Duration};

use http::{HeaderValue, header::USER_AGENT};

use crate::{Error, error::Doing};

/// A client for the given kubeconfig; or else for `KUBECONFIG`, the home kubeconfig, or the pod's
/// service account.
pub(crate) async fn connect(
    file: Option<&Path>,
    context: Option<&str>,
) -> Result<(kube::Client, kube::Config), Error> {
    let mut config = kubeveil_program::host_config(file, context).await?;
    config.connect_timeout = Some(Duration::from_secs(10));
    // Each queue retries by itself, from a fresh look at the object.
    config.default_retry = false;
    // The API server names the manager of our fields after this. The proxy passes on its callers'
    // own.
    let mut own = config.clone();
    own.headers.push((
        USER_AGENT,
        HeaderValue::from_static(concat!("kubeveil-syncer/", env!("CARGO_PKG_VERSION"))),
    ));
    Ok((
        kubeveil_controller::reloading_client(own).doing("use the kubeconfig")?,
        config,
    ))
}
