//! The part of the configuration that the host enforces.

use anyhow::Result;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::config::{Config, Network};
use super::schema::Namespaced;

/// It is recorded on the host, so that `init` keeps it and all replicas follow the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HostRules {
    /// Pairs of API group and resource.
    shared_resources: Vec<(String, String)>,
    blocked_cidrs: Vec<String>,
    #[serde(default)]
    allowed_namespaces: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    allowed_cidrs: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    dns_servers: Vec<String>,
}

impl From<&Config> for HostRules {
    fn from(config: &Config) -> Self {
        let network = &config.network;
        let as_text = |ranges: &[IpNet]| ranges.iter().map(IpNet::to_string).collect();
        Self {
            shared_resources: config.shared_pairs(),
            blocked_cidrs: as_text(&network.blocked_cidrs),
            allowed_namespaces: network.allowed_namespaces.clone(),
            allowed_cidrs: as_text(&network.allowed_cidrs),
            dns_servers: as_text(&network.dns_servers),
        }
    }
}

impl HostRules {
    pub(crate) fn shared_resources(&self) -> &[(String, String)] {
        &self.shared_resources
    }

    pub(crate) fn network(&self) -> Result<Network> {
        let parse = |ranges: &[String]| {
            ranges
                .iter()
                .map(|range| range.parse())
                .collect::<Result<_, _>>()
        };
        Ok(Network {
            allowed_namespaces: self.allowed_namespaces.clone(),
            blocked_cidrs: parse(&self.blocked_cidrs)?,
            allowed_cidrs: parse(&self.allowed_cidrs)?,
            dns_servers: parse(&self.dns_servers)?,
        })
    }

    /// The resources that tenants use in their namespaces.
    pub(crate) fn namespaced(&self) -> Result<Namespaced> {
        Namespaced::new(&self.shared_resources)
    }
}
