//! The part of the configuration that the host enforces.

use anyhow::Result;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::config::{Config, Network, Sharing};
use super::crd_budget::CrdBudget;
use super::schema::Namespaced;

/// It is recorded on the host, so that `init` keeps it and all replicas follow the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HostRules {
    /// Pairs of API group and resource, for all tenants.
    shared_resources: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shared_with_some: Vec<Sharing>,
    /// The gateway enforces this itself, and records it for `doctor`.
    #[serde(default, skip_serializing_if = "CrdBudget::is_unset")]
    pub(crate) crds: CrdBudget,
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
        let (with_all, with_some): (Vec<_>, _) = config
            .sharing()
            .into_iter()
            .partition(|shared| shared.tenants.is_none());
        Self {
            shared_resources: with_all
                .into_iter()
                .map(|shared| (shared.group, shared.plural))
                .collect(),
            shared_with_some: with_some,
            crds: config.limits.crds,
            blocked_cidrs: as_text(&network.blocked_cidrs),
            allowed_namespaces: network.allowed_namespaces.clone(),
            allowed_cidrs: as_text(&network.allowed_cidrs),
            dns_servers: as_text(&network.dns_servers),
        }
    }
}

impl HostRules {
    pub(crate) fn sharing(&self) -> Vec<Sharing> {
        let with_all = self.shared_resources.iter().map(|(group, plural)| Sharing {
            group: group.clone(),
            plural: plural.clone(),
            tenants: None,
        });
        with_all
            .chain(self.shared_with_some.iter().cloned())
            .collect()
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
        Namespaced::new(self.sharing())
    }
}
