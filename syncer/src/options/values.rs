//! Readers for the values of flags. Each error says how to write the value.

use std::collections::HashMap;
use std::net::SocketAddr;

use http::Uri;
use kubeveil_certs::San;
use kubeveil_plugin::{BoxError, protocol};
use kubeveil_program::dns_names;
use serde_json::{Value, json};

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

/// Reads `KEY[=VALUE][:EFFECT]`, in which the key `*` stands for every taint.
pub(super) fn toleration(text: &str) -> Result<Value, &'static str> {
    const EFFECTS: [&str; 4] = ["", "NoSchedule", "PreferNoSchedule", "NoExecute"];
    let text = text.trim();
    let (taint, effect) = text.split_once(':').unwrap_or((text, ""));
    let mut toleration = match taint.split_once('=') {
        _ if !EFFECTS.contains(&effect) => {
            return Err("the effects are NoSchedule, PreferNoSchedule and NoExecute");
        }
        None if taint == "*" => json!({"operator": "Exists"}),
        None if !taint.is_empty() && is_plain(taint) => json!({"key": taint, "operator": "Exists"}),
        _ => {
            let (key, value) = label(taint).map_err(|_| "write it like pool=tenants:NoSchedule")?;
            json!({"key": key, "operator": "Equal", "value": value})
        }
    };
    if !effect.is_empty() {
        toleration["effect"] = effect.into();
    }
    Ok(toleration)
}

pub(super) fn api_server_flag(text: &str) -> Result<String, BoxError> {
    further_flag(text, "api-server-arg")
}

pub(super) fn controller_manager_flag(text: &str) -> Result<String, BoxError> {
    further_flag(text, "controller-manager-arg")
}

fn further_flag(text: &str, option: &str) -> Result<String, BoxError> {
    let reserved: HashMap<String, Vec<String>> =
        serde_saphyr::from_str(include_str!("../../chart/files/reserved-flags.yaml"))?;
    let flag = text.trim();
    // Kubernetes takes an underscore for a hyphen.
    match flag.replace('_', "-").strip_prefix("--") {
        None | Some("") => Err("write it like --feature-gates=NAME=true".into()),
        Some(rest) if reserved[option].iter().any(|start| rest.starts_with(start)) => {
            Err("the syncer decides how the control plane listens, stores and signs".into())
        }
        Some(_) => Ok(flag.to_owned()),
    }
}

/// Whether `text` has only the characters of a label's key.
fn is_plain(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
}
