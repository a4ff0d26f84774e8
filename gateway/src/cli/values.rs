//! Parsers for the values of flags. Their errors are usage errors.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use http::Uri;
use kubeveil_certs::{Error, San};
use kubeveil_controller::Key;
use kubeveil_program::dns_names;
pub(super) use kubeveil_program::parse_duration as duration;

use crate::pki::kubeconfig::{SUBJECT_RULE, is_subject};

/// The URL of a gateway.
#[derive(Clone, Debug)]
pub(super) struct ServerUrl {
    pub(super) text: String,
    pub(super) host: San,
}

impl FromStr for ServerUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or("write it like https://gateway.example.com:8443, with no path")
    }
}

impl ServerUrl {
    fn parse(text: &str) -> Option<Self> {
        let url = text.trim().parse::<Uri>().ok()?;
        if url.scheme_str() != Some("https") || url.path() != "/" || url.query().is_some() {
            return None;
        }

        let authority = url.authority()?;
        let has_user = authority.as_str().contains('@');
        let has_bad_port = authority.port_u16().is_none() && authority.as_str() != authority.host();
        if has_user || has_bad_port {
            return None;
        }

        let host = authority.host().parse::<San>().ok()?;
        // A wildcard is a name for a certificate, but not for a URL.
        host.url_host()?;
        Some(Self {
            text: format!("https://{authority}"),
            host,
        })
    }
}

/// One `--tls-san`, which may be a list.
#[derive(Clone, Debug)]
pub(super) struct Sans(pub(super) Vec<San>);

impl FromStr for Sans {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        San::parse_list(list).map(Self)
    }
}

/// Also takes `localhost:8443`, and `:8443` for all interfaces.
pub(super) fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = if text.starts_with(':') {
        format!("0.0.0.0{text}")
    } else {
        text.into()
    };
    let addresses = text
        .to_socket_addrs()
        .ok()
        .and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    addresses.ok_or("write it like 127.0.0.1:8443 or [::]:8443")
}

/// An IP address, with a port if that is not 53.
pub(super) fn name_server(text: &str) -> Result<SocketAddr, &'static str> {
    let with_port = text
        .parse()
        .or_else(|_| text.parse::<IpAddr>().map(|ip| (ip, 53).into()));
    with_port.map_err(|_| "write it like 10.96.0.10 or 10.96.0.10:53")
}

pub(super) fn domain(text: &str) -> Result<String, &'static str> {
    let domain = text.trim_end_matches('.').to_ascii_lowercase();
    if !domain.split('.').all(dns_names::is_label) {
        return Err("write it like cluster.local");
    }
    Ok(domain)
}

/// An object of the host, as `NAMESPACE/NAME`.
pub(super) fn namespaced_name(text: &str) -> Result<Key, &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| {
        dns_names::is_label(namespace) && name.split('.').all(dns_names::is_label)
    });
    parts
        .map(|(namespace, name)| Key::new(namespace, name))
        .ok_or("write it like kubeveil-system/kubeveil")
}

/// A user or a group.
pub(super) fn subject(text: &str) -> Result<String, &'static str> {
    is_subject(text).then(|| text.into()).ok_or(SUBJECT_RULE)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_server_is_a_plain_https_url() {
        for (text, host) in [
            ("https://a.test", "a.test"),
            ("https://A.test:8443/", "a.test"),
            ("https://[::1]:1", "::1"),
        ] {
            assert_eq!(text.parse::<ServerUrl>().unwrap().host.to_string(), host);
        }
        for text in [
            "a.test",
            "a.test:1",
            "http://a.test",
            "https://a.test/x",
            "https://u@a.test",
            "https://a.test:99999",
        ] {
            assert!(text.parse::<ServerUrl>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_duration_has_a_unit_and_a_sane_size() {
        assert_eq!(duration("1h30m"), Ok(Duration::from_secs(5400)));
        for text in ["10", "0s", "-1h", "1000y"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
