//! Where tenants' pods may connect to.

use ipnet::IpNet;
use kubeveil_program::guards::METADATA_RANGES;
use serde::Deserialize;

use super::checked;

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
            blocked_cidrs: METADATA_RANGES.clone(),
            allowed_cidrs: Vec::new(),
            dns_servers: Vec::new(),
        }
    }
}
