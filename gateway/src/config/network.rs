//! Where tenants' pods may connect to.

use std::sync::LazyLock;

use ipnet::IpNet;
use serde::Deserialize;

use super::checked;

/// Link-local ranges, and the cloud metadata services outside them: Azure, Alibaba, and AWS and GCP over IPv6.
const METADATA_CIDRS: [&str; 6] = [
    "169.254.0.0/16",
    "168.63.129.16/32",
    "100.100.100.200/32",
    "fe80::/10",
    "fd00:ec2::/64",
    "fd20:ce::254/128",
];

/// The ranges that the internet does not route, from which clusters give addresses to nodes, pods and Services.
pub(crate) static PRIVATE_RANGES: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    parse(&[
        "10.0.0.0/8",
        "100.64.0.0/10",
        "172.16.0.0/12",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "240.0.0.0/4",
        "fc00::/7",
        "fec0::/10",
    ])
});

/// What the NetworkPolicies in tenants' namespaces allow.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Network {
    /// Host namespaces that may always talk with tenants' pods, in both directions.
    #[serde(deserialize_with = "checked::namespaces")]
    pub(crate) allowed_namespaces: Vec<String>,
    /// Addresses that no tenant's policy may open.
    #[serde(rename = "blockedCIDRs", deserialize_with = "checked::cidrs")]
    pub(crate) blocked_cidrs: Vec<IpNet>,
    /// Private addresses that are as open to all tenants as public ones.
    #[serde(rename = "allowedCIDRs", deserialize_with = "checked::cidrs")]
    pub(crate) allowed_cidrs: Vec<IpNet>,
    /// Further resolvers that pods may always ask.
    #[serde(deserialize_with = "checked::cidrs")]
    pub(crate) dns_servers: Vec<IpNet>,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            allowed_namespaces: Vec::new(),
            blocked_cidrs: parse(&METADATA_CIDRS),
            allowed_cidrs: Vec::new(),
            dns_servers: Vec::new(),
        }
    }
}

fn parse(ranges: &[&str]) -> Vec<IpNet> {
    ranges.iter().filter_map(|range| range.parse().ok()).collect()
}
