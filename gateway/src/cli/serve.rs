use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use kubeveil_certs::San;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::HostArgs;
use super::values::{self, Sans, ServerUrl};
use crate::config::Config;
use crate::pki::ServingOptions;
use crate::serve::Gateway;

#[derive(Args)]
pub(super) struct Serve {
    /// Where tenants connect
    #[arg(long, env = "KUBEVEIL_LISTEN", default_value = "0.0.0.0:8443", value_name = "ADDRESS", value_parser = values::listen_address)]
    listen: SocketAddr,
    /// Where /healthz, /readyz and /metrics are served, over plain HTTP
    #[arg(long, env = "KUBEVEIL_OPS_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDRESS", value_parser = values::listen_address)]
    ops_listen: SocketAddr,
    /// The configuration file
    #[arg(long, env = "KUBEVEIL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Requests a second for each tenant; 0 is no limit [default: the configuration's, or 500]
    #[arg(long, env = "KUBEVEIL_TENANT_QPS", value_name = "N")]
    tenant_qps: Option<u32>,
    /// The URL for kubeconfigs, which the certificate then covers [default: from --listen, or else the first --tls-san]
    #[arg(long, env = "KUBEVEIL_PUBLIC_URL", value_name = "URL")]
    public_url: Option<ServerUrl>,
    /// A further DNS name, wildcard or IP address for the certificate; repeat it, or give a comma list
    #[arg(long, env = "KUBEVEIL_TLS_SAN", value_name = "NAME")]
    tls_san: Vec<Sans>,
    /// How long each serving certificate is valid; it is renewed after two thirds of that
    #[arg(long, env = "KUBEVEIL_TLS_LIFETIME", default_value = "720h", value_name = "DURATION", value_parser = values::duration)]
    tls_lifetime: Duration,
    /// Serve the certificate in this folder (tls.crt, tls.key and optionally ca.crt), and follow its changes
    #[arg(long, env = "KUBEVEIL_TLS_DIR", value_name = "DIR", conflicts_with_all = ["tls_san", "tls_lifetime"])]
    tls_dir: Option<PathBuf>,
    /// Start a rotation whenever this folder (tls.crt and tls.key) holds a new CA
    #[arg(long, env = "KUBEVEIL_CA_DIR", value_name = "DIR")]
    ca_dir: Option<PathBuf>,
}

impl Serve {
    pub(super) async fn run(self, host: HostArgs) -> Result<()> {
        let shutdown = shutdown_on_signal()?;
        let config = Config::load(self.config.as_deref())?;
        let listener = bind(self.listen, "--listen").await?;
        let ops_listener = bind(self.ops_listen, "--ops-listen").await?;
        let sans = self.tls_san.into_iter().flat_map(|list| list.0).collect();
        let (url, sans) = names(listener.local_addr()?, self.public_url, sans);
        let serving = ServingOptions {
            url,
            sans,
            lifetime: self.tls_lifetime,
            certificate_dir: self.tls_dir,
            ca_dir: self.ca_dir,
        };
        let Some(host) = shutdown.run_until_cancelled(host.connect()).await.transpose()? else {
            return Ok(());
        };
        Gateway { host, config, listener, ops_listener, serving, tenant_qps: self.tenant_qps }
            .run(shutdown, || ())
            .await
    }
}

/// The URL to hand out, and the names to certify, which cover that URL.
pub(super) fn names(
    listen: SocketAddr,
    public_url: Option<ServerUrl>,
    mut sans: Vec<San>,
) -> (String, Vec<San>) {
    if !listen.ip().is_unspecified() {
        sans.insert(0, listen.ip().into());
    }
    let Some(ServerUrl { text, host }) = public_url else {
        let host = sans.iter().find_map(San::url_host).unwrap_or_else(|| Ipv4Addr::LOCALHOST.to_string());
        return (format!("https://{host}:{}", listen.port()), sans);
    };
    sans.push(host);
    (text, sans)
}

pub(super) async fn bind(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    let bound = TcpListener::bind(address).await;
    bound.map_err(|error| anyhow!("cannot listen on {address}: {error}; pick another address with {flag}"))
}

/// A token that the first SIGTERM or SIGINT cancels. A second one ends the process at once.
pub(super) fn shutdown_on_signal() -> Result<CancellationToken> {
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let shutdown = CancellationToken::new();
    let trigger = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("shutting down once open requests have finished; signal again to stop at once");
        trigger.cancel();
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        std::process::exit(1);
    });
    Ok(shutdown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_is_one_that_reaches_the_listener_and_is_certified() {
        for (listen, public_url, sans, url, certified) in [
            ("0.0.0.0:1", None, "", "https://127.0.0.1:1", ""),
            ("0.0.0.0:1", None, "*.a.test,b.test", "https://b.test:1", "*.a.test,b.test"),
            ("[2001:db8::1]:1", None, "b.test", "https://[2001:db8::1]:1", "2001:db8::1,b.test"),
            ("0.0.0.0:1", Some("https://c.test"), "", "https://c.test", "c.test"),
        ] {
            let found = names(
                listen.parse().unwrap(),
                public_url.map(|url| url.parse().unwrap()),
                San::parse_list(sans).unwrap(),
            );
            assert_eq!(found, (url.into(), San::parse_list(certified).unwrap()));
        }
    }
}
