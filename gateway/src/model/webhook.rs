//! Where one of a tenant's own webhooks is served.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use http::uri::PathAndQuery;
use kubeveil_controller::Json;
use kubeveil_program::dns_names;
use serde_json::Value;

use super::tenant::Allow;

pub(crate) const DEFAULT_PORT: u16 = 443;

/// A webhook's `clientConfig`, in the tenant's names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub(crate) place: Place,
    pub(crate) path: PathAndQuery,
    /// In PEM. It is empty until the tenant's operator has patched it in.
    pub(crate) ca_bundle: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Service {
        namespace: String,
        name: String,
        port: u16,
    },
    Host {
        host: String,
        port: u16,
    },
}

/// What is wrong with a `clientConfig`, in the API server's words.
#[derive(Debug, PartialEq)]
pub(crate) struct Flaw {
    /// The path within it, from its first dot.
    pub(crate) field: &'static str,
    pub(crate) why: &'static str,
}

impl Target {
    pub(crate) fn parse(config: &Value) -> Result<Self, Flaw> {
        let (place, path) = match (config.has("url"), config.has("service")) {
            (true, false) => parse_url(config.text("url"))?,
            (false, true) => parse_service(&config["service"])?,
            _ => {
                return Err(flaw(
                    "",
                    "Required value: exactly one of url or service is required",
                ));
            }
        };
        let ca_bundle = STANDARD
            .decode(config.text("caBundle").replace(['\r', '\n'], ""))
            .map_err(|_| flaw(".caBundle", "Invalid value: it is not base64"))?;
        Ok(Self {
            place,
            path,
            ca_bundle,
        })
    }

    /// The gateway can reach much that a tenant's pods cannot, so a `url` needs the operator's leave.
    pub(crate) fn check_allowed(&self, allow: &Allow) -> Result<(), String> {
        match &self.place {
            Place::Host { host, .. } if !allow.has_webhook_host(host) => Err(format!(
                "the webhook's host {host} is not in spec.allow.webhookHosts of the Tenant; name a Service"
            )),
            Place::Host { .. } | Place::Service { .. } => Ok(()),
        }
    }

    /// The name that its certificate must have.
    pub(crate) fn server_name(&self) -> String {
        match &self.place {
            Place::Service {
                namespace, name, ..
            } => format!("{name}.{namespace}.svc"),
            Place::Host { host, .. } => host.clone(),
        }
    }
}

/// The first of a webhook's versions of a review that Kubernetes knows.
pub(crate) fn review_version(listed: &[Value]) -> Option<&str> {
    listed
        .iter()
        .filter_map(Value::as_str)
        .find(|version| matches!(*version, "v1" | "v1beta1"))
}

fn parse_url(text: &str) -> Result<(Place, PathAndQuery), Flaw> {
    let invalid = || {
        flaw(
            ".url",
            "Invalid value: it must be of the form https://host[:port][/path]",
        )
    };
    let url: Uri = text.parse().map_err(|_| invalid())?;
    let authority = url.authority().ok_or_else(invalid)?;
    let has_more = text.contains(['?', '#']) || authority.as_str().contains('@');
    if url.scheme_str() != Some("https") || has_more {
        return Err(invalid());
    }
    let place = Place::Host {
        host: authority
            .host()
            .trim_matches(['[', ']'])
            .to_ascii_lowercase(),
        port: authority.port_u16().unwrap_or(DEFAULT_PORT),
    };
    Ok((place, url.path().parse().map_err(|_| invalid())?))
}

fn parse_service(service: &Value) -> Result<(Place, PathAndQuery), Flaw> {
    for (key, field) in [
        ("namespace", ".service.namespace"),
        ("name", ".service.name"),
    ] {
        if !dns_names::is_label(service.text(key)) {
            return Err(flaw(field, "Required value: it must be a DNS label"));
        }
    }
    let port = match &service["port"] {
        Value::Null => Some(DEFAULT_PORT),
        port => port.as_u64().and_then(|port| port.try_into().ok()),
    };
    let port = port.filter(|port| *port != 0).ok_or(flaw(
        ".service.port",
        "Invalid value: it must be between 1 and 65535",
    ))?;
    let path = Some(service.text("path"))
        .filter(|path| !path.is_empty())
        .unwrap_or("/");
    let path = Some(path)
        .filter(|path| path.starts_with('/') && !path.contains(['?', '#']))
        .and_then(|path| path.parse().ok())
        .ok_or(flaw(
            ".service.path",
            "Invalid value: must start with a '/'",
        ))?;
    let place = Place::Service {
        namespace: service.text("namespace").into(),
        name: service.text("name").into(),
        port,
    };
    Ok((place, path))
}

fn flaw(field: &'static str, why: &'static str) -> Flaw {
    Flaw { field, why }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_url_is_allowed_only_by_the_host_that_would_be_dialled() {
        let mut allow = Allow::default();
        allow.webhook_hosts = vec!["hooks.test".into(), "*.acme.test".into(), "::1".into()];
        let is_allowed = |url: &str| {
            Target::parse(&json!({"url": url}))
                .is_ok_and(|target| target.check_allowed(&allow).is_ok())
        };
        for url in [
            "https://HOOKS.test:8443/a",
            "https://a.acme.test",
            "https://[::1]:1/",
        ] {
            assert!(is_allowed(url), "{url}");
        }
        for url in [
            "http://hooks.test",
            "https://hooks.test@other.test",
            "https://other.test/hooks.test",
            "https://other.test#.acme.test",
            "https://notacme.test",
        ] {
            assert!(!is_allowed(url), "{url}");
        }
    }
}
