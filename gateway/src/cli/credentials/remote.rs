//! Asks the gateway for a kubeconfig, with the token that we have for the host.

use anyhow::{Context, Result, ensure};
use kube::Config;
use kubeveil_certs::TrustBundle;
use serde_json::Value;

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
    let login = &mut config.auth_info;
    *login = host.auth_info.clone();
    login.client_certificate = None;
    login.client_certificate_data = None;
    login.client_key = None;
    login.client_key_data = None;
    ensure!(
        login.token.is_some()
            || login.token_file.is_some()
            || login.exec.is_some()
            || login.auth_provider.is_some(),
        "you may not read the CA, and the gateway can issue a kubeconfig only to a user of the host that has a token"
    );
    let roots = endpoint
        .trust
        .pem(&endpoint.ca)
        .map(TrustBundle::from_pem)
        .transpose();
    let roots = roots.context("the recorded CA is unusable; restart `kubeveil serve`")?;
    config.root_cert = roots.map(|roots| {
        roots
            .certificates()
            .iter()
            .map(|root| root.to_vec())
            .collect()
    });
    config.proxy_url.clone_from(&host.proxy_url);

    let request = http::Request::post(format!(
        "/apis/kubeveil.dev/v1alpha1/tenants/{tenant}/kubeconfig"
    ));
    let request = request
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(serde_json::to_vec(wanted)?)?;
    let client = kube::Client::try_from(config)?;
    let mut kubeconfig: Value = with_deadline(
        format!("get a kubeconfig from the gateway at {server}"),
        client.request(request),
    )
    .await?;
    *kubeconfig
        .pointer_mut("/clusters/0/cluster/server")
        .context("the gateway's answer is no kubeconfig")? = server.into();
    Ok(kubeconfig)
}
