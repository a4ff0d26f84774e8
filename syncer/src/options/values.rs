//! Readers for the values of flags. Each error says how to write the value.

use std::net::SocketAddr;

use http::Uri;
use kubeveil_certs::San;
use kubeveil_plugin::{BoxError, protocol};
use kubeveil_program::dns_names;

pub(crate) fn dns_label(text: &str) -> Result<String, &'static str> {
    if dns_names::is_label(text) {
        Ok(text.to_owned())
    } else {
        Err("use at most 63 lower-case letters, digits and inner hyphens")
    }
}

pub(crate) fn server_url(text: &str) -> Result<ServerUrl, BoxError> {
    const HINT: &str = "write it like https://vc1.example.com:8443";
    let uri: Uri = text.parse().map_err(|_| HINT)?;
    if uri.scheme_str() != Some("https") {
        return Err(HINT.into());
    }
    Ok(ServerUrl {
        url: text.to_owned(),
        host: uri.host().ok_or(HINT)?.parse()?,
    })
}

/// Reads `KEY=VALUE`.
pub(super) fn label(text: &str) -> Result<(String, String), &'static str> {
    let is_plain = |part: &str| {
        part.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
    };
    match text.trim().split_once('=') {
        Some((key, value)) if !key.is_empty() && is_plain(key) && is_plain(value) => {
            Ok((key.to_owned(), value.to_owned()))
        }
        _ => Err("write it like pool=tenants"),
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ServerUrl {
    pub(crate) url: String,
    pub(crate) host: San,
}

pub(crate) fn cluster_name(text: &str) -> Result<String, &'static str> {
    let name = dns_label(text)?;
    if !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        Err("start with a letter, since a Service gets this name")
    } else if format!("-{name}").contains("-x-") {
        // The host names of `b-x-c` would be among those of `c`, in the same namespace.
        Err("leave out \"-x-\", which separates the parts of a host name")
    } else {
        Ok(name)
    }
}

/// An empty name stands for none, as in `KUBEVEIL_PLUGINS=`.
pub(super) fn plugin(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() {
        Ok(String::new())
    } else {
        dns_label(text.trim())
    }
}

/// One use of `--tls-san`.
#[derive(Clone, Debug)]
pub(crate) struct Sans(pub(crate) Vec<San>);

pub(super) fn sans(list: &str) -> Result<Sans, kubeveil_certs::Error> {
    San::parse_list(list).map(Sans)
}

/// Reads `--plugin-listen-address`.
pub(crate) fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    protocol::loopback(text.trim())
        .ok_or("this port gives out credentials, so use a loopback address such as 127.0.0.1:10099")
}
