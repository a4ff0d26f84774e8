//! Opens one connection to the upstream: TCP, maybe through a proxy, then TLS.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;
use tower::ServiceExt;

use super::credentials::TlsFiles;
use super::socket::{Io, Socket};
use super::tls::Tls;
use crate::error::BoxError;
use crate::{Error, Status, error};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(30);

pub(super) struct Dialer {
    /// With the port spelled out, which a proxy needs.
    address: Uri,
    /// The scheme, authority and any path that every request's URL starts with.
    pub(super) origin: String,
    pub(super) host: HeaderValue,
    pub(super) path_prefix: String,
    proxy: Option<Uri>,
    tls: Option<Tls>,
}

impl Dialer {
    pub(super) fn new(
        config: &kube::Config,
        files: &TlsFiles,
        with_certificate: bool,
    ) -> Result<Self, Error> {
        let url = &config.cluster_url;
        let bad_url =
            || Error::kubeconfig("its server", "expected a URL such as https://host:6443");
        let (Some(scheme @ ("http" | "https")), Some(authority)) =
            (url.scheme_str(), url.authority())
        else {
            return Err(bad_url());
        };

        if let Some(proxy) = &config.proxy_url
            && !matches!(proxy.scheme_str(), Some("http" | "socks5"))
        {
            return Err(Error::kubeconfig(
                "its proxy-url",
                "only http:// and socks5:// proxies are supported",
            ));
        }

        let port = authority
            .port_u16()
            .unwrap_or(if scheme == "https" { 443 } else { 80 });
        Ok(Self {
            address: format!("{scheme}://{}:{port}", authority.host())
                .parse()
                .map_err(|_| bad_url())?,
            origin: format!("{scheme}://{authority}"),
            host: HeaderValue::from_str(authority.as_str()).map_err(|_| bad_url())?,
            path_prefix: url.path().trim_end_matches('/').to_owned(),
            proxy: config.proxy_url.clone(),
            tls: (scheme == "https")
                .then(|| Tls::new(config, files, with_certificate))
                .transpose()?,
        })
    }

    /// Opens a connection within a deadline, and says whether the server chose HTTP/2.
    pub(super) async fn dial(&self, offer_http2: bool) -> Result<(Io, bool), Status> {
        let attempt = tokio::time::timeout(CONNECT_TIMEOUT, self.connect(offer_http2)).await;
        attempt
            .unwrap_or_else(|_| Err("no connection within 10 s".into()))
            .map_err(|cause| {
                let cause = error::with_causes(&*cause);
                tracing::warn!(upstream = %self.origin, %cause, "cannot connect");
                Status::unavailable(format!("cannot reach the API server: {cause}"))
            })
    }

    pub(super) async fn connect(&self, offer_http2: bool) -> Result<(Io, bool), BoxError> {
        let tcp = Socket::new(self.tcp().await?);
        let Some(tls) = &self.tls else {
            return Ok((Either::Right(tcp), false));
        };

        let config = Arc::clone(if offer_http2 {
            &tls.either_version
        } else {
            &tls.http1
        });

        let stream = TlsConnector::from(config)
            .connect(tls.name.clone(), tcp)
            .await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Either::Left(stream), is_http2))
    }

    async fn tcp(&self) -> Result<TcpStream, BoxError> {
        let mut direct = HttpConnector::new();
        direct.enforce_http(false);
        direct.set_nodelay(true);
        direct.set_keepalive(Some(KEEPALIVE));
        direct.set_keepalive_interval(Some(KEEPALIVE / 6));
        let address = self.address.clone();
        let Some(proxy) = self.proxy.clone() else {
            return Ok(direct.oneshot(address).await?.into_inner());
        };

        let login = proxy_login(&proxy);
        if proxy.scheme_str() == Some("socks5") {
            let mut socks = SocksV5::new(proxy, direct);
            if let Some((user, password)) = login {
                socks = socks.with_auth(user, password);
            }
            return Ok(socks.oneshot(address).await?.into_inner());
        }

        let mut tunnel = Tunnel::new(proxy, direct);
        if let Some((user, password)) = login {
            let encoded = STANDARD.encode(format!("{user}:{password}"));
            tunnel = tunnel.with_auth(format!("Basic {encoded}").try_into()?);
        }
        Ok(tunnel.oneshot(address).await?.into_inner())
    }
}

/// The user and the password in a proxy's URL.
fn proxy_login(proxy: &Uri) -> Option<(String, String)> {
    let (user_info, _host) = proxy.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = user_info.split_once(':')?;
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decoded(user), decoded(password)))
}
