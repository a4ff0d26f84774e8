//! Where a server listens, and how to log in to it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use kubeveil_certs::{Credential, TrustBundle, crypto_provider};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// The ways to log in that nginx and HAProxy can be given too.
#[derive(Clone)]
pub enum Login {
    /// A client certificate.
    Certificate(Credential),
    /// A bearer token.
    Token(String),
}

/// An API server, or a proxy in front of one.
#[derive(Clone)]
pub struct Endpoint {
    /// A DNS name or an IP address, without brackets.
    pub host: String,
    /// Its TCP port.
    pub port: u16,
    /// The authorities that its certificate may come from.
    pub ca_pem: String,
    /// Who calls.
    pub login: Login,
}

impl Endpoint {
    /// The endpoint at an `https://` URL.
    pub fn new(url: &str, ca_pem: String, login: Login) -> Result<Self> {
        let uri: http::Uri = url.parse().with_context(|| format!("{url:?} is no URL"))?;
        anyhow::ensure!(
            uri.path() == "/",
            "{url:?} has a path, which the benchmarks do not support"
        );
        let host = uri
            .host()
            .with_context(|| format!("{url:?} has no host"))?
            .trim_matches(['[', ']']);
        Ok(Self {
            host: host.to_owned(),
            port: uri.port_u16().unwrap_or(443),
            ca_pem,
            login,
        })
    }

    /// `HOST:PORT`, as a URL spells it.
    pub fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') {
            format!("[{host}]:{port}")
        } else {
            format!("{host}:{port}")
        }
    }

    /// TLS settings that offer one application protocol. Like client-go, they never resume a
    /// session.
    pub fn tls(&self, protocol: &str) -> Result<TlsConnector> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            TrustBundle::from_pem(&self.ca_pem)?.certificates().to_vec(),
        );
        let mut provider = Arc::unwrap_or_clone(crypto_provider());
        // Go's choice where the CPU has AES. One cipher and one key exchange keep the servers
        // comparable.
        provider
            .cipher_suites
            .retain(|suite| suite.suite() == rustls::CipherSuite::TLS13_AES_128_GCM_SHA256);
        provider
            .kx_groups
            .retain(|group| group.name() == rustls::NamedGroup::X25519);
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(roots);
        let mut config = match &self.login {
            Login::Certificate(own) => {
                builder.with_client_auth_cert(own.chain().to_vec(), own.key().clone_key())?
            }
            Login::Token(_) => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![protocol.into()];
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Arc::new(config).into())
    }

    /// Opens one TLS connection.
    pub async fn dial(&self, tls: &TlsConnector) -> Result<TlsStream<TcpStream>> {
        let dial = async {
            let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
            socket.set_nodelay(true)?;
            anyhow::Ok(
                tls.connect(ServerName::try_from(self.host.clone())?, socket)
                    .await?,
            )
        };
        (tokio::time::timeout(CONNECT_TIMEOUT, dial)
            .await
            .unwrap_or_else(|late| Err(late.into())))
        .with_context(|| format!("cannot connect to {}", self.authority()))
    }
}
