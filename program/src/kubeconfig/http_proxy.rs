//! Which HTTP proxy leads to a cluster, by kubectl's rules.
//!
//! kube holds `NO_PROXY` against the proxy's own address, where the cluster's belongs.

use std::net::IpAddr;

use http::Uri;
use http::uri::InvalidUri;
use hyper_util::client::proxy::matcher::Matcher;

/// `configured` is the kubeconfig's `proxy-url`, which no variable overrides.
pub(super) fn for_cluster(
    cluster: &Uri,
    configured: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, InvalidUri> {
    if let Some(url) = configured.filter(|url| !url.is_empty()) {
        return url.parse().map(Some);
    }

    let either_case = |name: &str| {
        let spellings = [name.to_owned(), name.to_lowercase()];
        spellings
            .iter()
            .filter_map(|name| variable(name))
            .find(|value| !value.is_empty())
    };
    let is_plain = cluster.scheme_str() == Some("http");
    let (proxy_variable, default_port) = if is_plain {
        ("HTTP_PROXY", 80)
    } else {
        ("HTTPS_PROXY", 443)
    };
    let Some(proxy) = either_case(proxy_variable) else {
        return Ok(None);
    };

    let port = cluster.port_u16().unwrap_or(default_port);
    let no_proxy = either_case("NO_PROXY").unwrap_or_default();
    if is_loopback(cluster) || is_excepted(cluster, port, &no_proxy) {
        return Ok(None);
    }

    if proxy.contains("://") {
        proxy.parse().map(Some)
    } else {
        format!("http://{proxy}").parse().map(Some)
    }
}

fn is_loopback(cluster: &Uri) -> bool {
    let host = cluster.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}

fn is_excepted(cluster: &Uri, port: u16, no_proxy: &str) -> bool {
    // hyper's matcher knows neither ports, nor `*` in front of a domain or in place of an address.
    let no_proxy = no_proxy.to_lowercase();
    let own_port = format!(":{port}");
    let entries = no_proxy.split(',').map(str::trim);
    if entries.clone().any(|entry| entry == "*") {
        return true;
    }
    let hosts = entries.map(|entry| {
        entry
            .strip_suffix(&own_port)
            .unwrap_or(entry)
            .trim_matches(['*', '[', ']'])
    });
    let matcher = Matcher::builder()
        .all("http://proxy")
        .no(Vec::from_iter(hosts).join(","))
        .build();
    matcher.intercept(cluster).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(cluster: &str, configured: Option<&str>, no_proxy: &str) -> Option<String> {
        let variable = |name: &str| match name {
            "https_proxy" => Some("proxy.example:3128".to_owned()),
            "NO_PROXY" => Some(no_proxy.to_owned()),
            _ => None,
        };
        for_cluster(&cluster.parse().unwrap(), configured, variable)
            .unwrap()
            .map(|url| url.to_string())
    }

    #[test]
    fn no_proxy_is_held_against_the_cluster() {
        let named = "https://api.corp.example:6443";
        for no_proxy in [
            "*",
            "a, API.corp.example",
            ".corp.example",
            "*.corp.example",
            "corp.example:6443",
        ] {
            assert_eq!(proxy(named, None, no_proxy), None, "{no_proxy}");
        }
        for no_proxy in ["", "proxy.example", "orp.example", "corp.example:443"] {
            assert_eq!(
                proxy(named, None, no_proxy).unwrap(),
                "http://proxy.example:3128/",
                "{no_proxy}"
            );
        }
        for no_proxy in ["*", "192.0.2.0/24", "192.0.2.1:443"] {
            assert_eq!(
                proxy("https://192.0.2.1", None, no_proxy),
                None,
                "{no_proxy}"
            );
        }
    }

    #[test]
    fn loopback_is_reached_directly_unless_the_kubeconfig_names_a_proxy() {
        for cluster in [
            "https://127.0.0.1:6443",
            "https://[::1]:6443",
            "https://localhost",
        ] {
            assert_eq!(proxy(cluster, None, ""), None);
            assert_eq!(
                proxy(cluster, Some("socks5://own:1080"), "*").unwrap(),
                "socks5://own:1080/"
            );
        }
    }
}
