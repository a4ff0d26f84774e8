//! Asks the gateway for a kubeconfig, with the token that we have for the host.

use anyhow::{Context, Result, ensure};
use kube::Config;
use kube::config::AuthInfo;
use serde_json::Value;

use crate::cli::trust::root_certificates;
use crate::host::record::Endpoint;
use crate::host::with_deadline;
use crate::model::tenant::TenantName;
use crate::pki::kubeconfig::Wanted;

pub(super) async fn ask(
    host: &Config,
    endpoint: &Endpoint,
    server: &str,
    tenant: &TenantName,
    wanted: &Wanted,
) -> Result<Value> {
    let mut config = Config::new(server.parse()?);
    config.auth_info = token_login(&host.auth_info)?;
    let roots = endpoint
        .trust
        .pem(&endpoint.ca)
        .map(root_certificates)
        .transpose();
    config.root_cert = roots.context("the recorded CA is unusable; restart `kubeveil serve`")?;
    config.proxy_url.clone_from(&host.proxy_url);

    let path = format!("/apis/kubeveil.dev/v1alpha1/tenants/{tenant}/kubeconfig");
    let request = http::Request::post(path)
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(serde_json::to_vec(wanted)?)?;
    let client = kube::Client::try_from(config)?;
    let mut kubeconfig: Value = with_deadline(
        format!("get a kubeconfig from the gateway at {server}"),
        client.request(request),
    )
    .await?;

    // The gateway names its own URL, and the caller may have chosen another.
    let named_server = kubeconfig
        .pointer_mut("/clusters/0/cluster/server")
        .context("the gateway's answer is no kubeconfig")?;
    *named_server = server.into();
    Ok(kubeconfig)
}

/// The host's user without a client certificate: the gateway can have the host verify only a token.
fn token_login(host_user: &AuthInfo) -> Result<AuthInfo> {
    let mut login = host_user.clone();
    login.client_certificate = None;
    login.client_certificate_data = None;
    login.client_key = None;
    login.client_key_data = None;
    ensure!(
        login.token.is_some()
            || login.token_file.is_some()
            || login.exec.is_some()
            || login.auth_provider.is_some(),
        "you may not read the CA, and the gateway can issue a kubeconfig only to a user of the \
         host that has a token"
    );
    Ok(login)
}
