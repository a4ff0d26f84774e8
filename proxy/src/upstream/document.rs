//! Fetches one small document from a server that is no API server.
//!
//! kube's client would install a process-wide crypto provider, and ignore `HTTPS_PROXY`.

use bytes::Bytes;
use http::header::{HOST, USER_AGENT};
use http::{Request, Uri};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::client::conn::http1;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use kubeveil_certs::TrustBundle;
use tokio_util::task::AbortOnDropHandle;

use super::credentials::TlsFiles;
use super::dial::Dialer;
use crate::error::BoxError;

const MAX_BYTES: usize = 1 << 20;
/// As in Go, these are never reached through a proxy.
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

/// It follows no redirects, and has no deadline. Without `authorities` it trusts the system's.
pub(crate) async fn get(url: &Uri, authorities: Option<&TrustBundle>) -> Result<Bytes, BoxError> {
    let proxy = proxy_for(url, |name| std::env::var(name).ok())?;
    get_through(proxy, url, authorities).await
}

async fn get_through(
    proxy: Option<Uri>,
    url: &Uri,
    authorities: Option<&TrustBundle>,
) -> Result<Bytes, BoxError> {
    let host = url
        .authority()
        .filter(|_| url.scheme_str() == Some("https"))
        .ok_or("it is not an https URL")?;
    let mut config = kube::Config::new(format!("https://{host}").parse()?);
    config.proxy_url = proxy;
    config.root_cert = authorities.map(|bundle| {
        bundle
            .certificates()
            .iter()
            .map(|der| der.to_vec())
            .collect()
    });

    let dialer = Dialer::new(&config, &TlsFiles::read(&config, false).await?, false)?;
    let (io, _) = dialer.connect(false).await?;
    let (mut sender, driver) = http1::handshake(TokioIo::new(io)).await?;
    let _driver = AbortOnDropHandle::new(tokio::spawn(driver));

    let request = Request::get(url.path_and_query().map_or("/", |target| target.as_str()))
        .header(HOST, &dialer.host)
        .header(USER_AGENT, "kubeveil");
    let response = sender
        .send_request(request.body(Empty::<Bytes>::new())?)
        .await?;
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()).into());
    }

    Ok(Limited::new(response.into_body(), MAX_BYTES)
        .collect()
        .await?
        .to_bytes())
}

/// The proxy that the environment names for `url`, by Go's rules.
fn proxy_for(
    url: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, BoxError> {
    let first_set = |names: [&str; 2]| {
        names
            .into_iter()
            .filter_map(&variable)
            .find(|text| !text.is_empty())
    };

    let Some(proxy) = first_set(["HTTPS_PROXY", "https_proxy"]) else {
        return Ok(None);
    };
    // The matcher is only asked whether `url` is exempt, and never sees the real proxy. It would
    // silently pass over a proxy that it cannot read, and drop a password.
    let exempt = format!(
        "{},{LOOPBACK}",
        first_set(["NO_PROXY", "no_proxy"]).unwrap_or_default()
    );
    let matcher = Matcher::builder()
        .all("http://proxy.invalid")
        .no(exempt)
        .build();
    if matcher.intercept(url).is_none() {
        return Ok(None);
    }

    let proxy = if proxy.contains("://") {
        proxy
    } else {
        format!("http://{proxy}")
    };

    let proxy = proxy
        .parse::<Uri>()
        .ok()
        .filter(|url| matches!(url.scheme_str(), Some("http" | "socks5")));
    Ok(Some(
        proxy.ok_or("HTTPS_PROXY is not an http:// or socks5:// URL")?,
    ))
}

#[cfg(test)]
mod tests {
    use kubeveil_certs::CertificateAuthority;
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    fn chosen(url: &str, variables: &[(&str, &str)]) -> Result<Option<String>, BoxError> {
        let variable = |name: &str| {
            variables
                .iter()
                .find(|set| set.0 == name)
                .map(|set| set.1.to_owned())
        };
        Ok(proxy_for(&url.parse()?, variable)?.map(|proxy| proxy.to_string()))
    }

    #[test]
    fn the_environment_picks_the_proxy() {
        let url = "https://id.example.com/keys";
        let set = [
            ("HTTPS_PROXY", ""),
            ("https_proxy", "ann:pw@gate:3128"),
            ("NO_PROXY", "a.test, .b.test"),
        ];
        assert_eq!(
            chosen(url, &set).unwrap().unwrap(),
            "http://ann:pw@gate:3128/"
        );
        for direct in [
            "https://id.b.test",
            "https://localhost:8443",
            "https://127.0.0.1",
            "https://[::1]",
        ] {
            assert_eq!(chosen(direct, &set).unwrap(), None, "{direct}");
        }
        assert_eq!(chosen(url, &[]).unwrap(), None);
        assert_eq!(
            chosen(url, &[("HTTPS_PROXY", "gate"), ("no_proxy", "*")]).unwrap(),
            None
        );
        assert!(chosen(url, &[("HTTPS_PROXY", "ftp://gate")]).is_err());
    }

    #[tokio::test]
    async fn a_proxy_is_asked_and_no_default_provider_is_installed() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let refuse = async {
            let mut client = BufReader::new(listener.accept().await.unwrap().0);
            let mut head = String::new();
            while client.read_line(&mut head).await.unwrap() > 2 {}
            client
                .write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n")
                .await
                .unwrap();
            head
        };
        let [proxy, url] =
            ["http", "https"].map(|scheme| format!("{scheme}://{address}").parse().unwrap());
        let trusted = CertificateAuthority::generate("provider")
            .unwrap()
            .trust_bundle();
        let (head, fetched) = tokio::join!(refuse, get_through(Some(proxy), &url, Some(&trusted)));
        assert!(
            head.starts_with(&format!("CONNECT {address} ")) && fetched.is_err(),
            "{head}"
        );
        assert!(rustls::crypto::CryptoProvider::get_default().is_none());
    }
}
