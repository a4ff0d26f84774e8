//! The cluster's DNS, as the kubelet has described it to the gateway's own pod.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};

const RESOLV_CONF: &str = "/etc/resolv.conf";
const USUAL_DOMAIN: &str = "cluster.local";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClusterDns {
    pub(crate) server: SocketAddr,
    pub(crate) domain: String,
    /// The search domains that the kubelet adds from its node, such as a cloud's internal one.
    pub(crate) node_searches: Vec<String>,
}

impl ClusterDns {
    /// If the server is given, the file describes another one.
    pub(crate) fn find(server: Option<SocketAddr>, domain: Option<String>) -> Result<Self> {
        if let Some(server) = server {
            return Ok(Self {
                server,
                domain: domain.unwrap_or(USUAL_DOMAIN.into()),
                node_searches: Vec::new(),
            });
        }
        let advice = || format!("{RESOLV_CONF} names no name server; give --cluster-dns");
        let text = kubeveil_certs::read_text(RESOLV_CONF).with_context(advice)?;
        Self::parse(&text, domain).with_context(advice)
    }

    fn parse(resolv_conf: &str, domain: Option<String>) -> Option<Self> {
        let values = |keyword: &'static str| {
            let lines = resolv_conf.lines().map(str::split_whitespace);
            lines.filter_map(move |mut words| {
                words.next()?.eq_ignore_ascii_case(keyword).then_some(words)
            })
        };
        let ip: IpAddr = values("nameserver").find_map(|mut words| words.next()?.parse().ok())?;
        let searches = values("search").next_back().into_iter().flatten();
        let searches = searches.take_while(|word| !word.starts_with(['#', ';']));
        let mut searches: Vec<_> = searches
            .map(|word| word.trim_end_matches('.').to_ascii_lowercase())
            .collect();
        let found = || {
            searches
                .iter()
                .find_map(|search| search.strip_prefix("svc."))
                .map(String::from)
        };
        let domain = domain.or_else(found).unwrap_or(USUAL_DOMAIN.into());
        // Before 1.32, the host takes no other characters in a pod's search domains.
        let is_plain = |search: &str| {
            search
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte))
        };
        let is_inside = |search: &str| format!(".{search}").ends_with(&format!(".{domain}"));
        searches.retain(|search| !search.is_empty() && is_plain(search) && !is_inside(search));
        Some(Self {
            server: (ip, 53).into(),
            domain,
            node_searches: searches,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kubelets_file_gives_the_server_the_domain_and_the_nodes_searches() {
        let text = "# nameserver 192.0.2.1\r\n\r\n\
                    search a.svc.k8s.test svc.k8s.test k8s.test Corp.example. .\r\n\
                    nameserver\t192.0.2.2 # x\r\nnameserver ::1";
        let expected = ClusterDns {
            server: ([192, 0, 2, 2], 53).into(),
            domain: "k8s.test".into(),
            node_searches: vec!["corp.example".into()],
        };
        assert_eq!(ClusterDns::parse(text, None), Some(expected));
        assert_eq!(ClusterDns::parse("nameserver\nsearch a", None), None);
    }
}
