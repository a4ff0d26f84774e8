//! The exceptions that an operator makes for one tenant.

use serde::{Deserialize, Serialize};

/// What one tenant may use, though tenants in general may not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Allow {
    /// Ingress host names. `*.example.com` allows every name below it, and `*` allows all.
    pub ingress_hosts: Vec<String>,
    /// Service types besides `ClusterIP`.
    pub service_types: Vec<String>,
    /// The PriorityClasses that pods may name.
    pub priority_classes: Vec<String>,
    /// The highest priority that the tenant's own PriorityClasses give, under the gateway.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_priority: Option<u32>,
    /// The taint keys that pods may tolerate. `*` allows all.
    pub tolerations: Vec<String>,
    /// Reserved label and annotation keys that it may set on its namespaces.
    pub namespace_labels: Vec<String>,
    /// Volume types that pods may use besides those of the Pod Security level `restricted`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volume_types: Vec<String>,
    /// The CSI drivers of inline volumes. `*` allows all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub csi_drivers: Vec<String>,
    /// The keys of snippet annotations that Ingresses and Services may have. `*` allows all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ingress_snippets: Vec<String>,
    /// Private addresses that are as open to its pods as public ones.
    #[serde(rename = "egressCIDRs", skip_serializing_if = "Vec::is_empty")]
    pub egress_cidrs: Vec<String>,
    /// The hosts that a webhook's `url` may name. `*.example.com` allows every name below it, and `*`
    /// allows all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub webhook_hosts: Vec<String>,
    /// Whether a gateway shows it all nodes, and not only those that have its pods.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub all_nodes: bool,
    /// Guards that do not apply to it.
    pub exemptions: Vec<Exemption>,
}

/// A guard that can be lifted for a trusted tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Exemption {
    /// NetworkPolicies may allow egress to the private and the blocked addresses.
    AnyEgress,
    /// Endpoints and EndpointSlices may hold addresses written by hand.
    CustomEndpoints,
    /// Services may have `externalIPs`.
    ExternalIPs,
    /// Pods may be created with a `nodeName`.
    NodeName,
    /// Claims may pick an existing volume, by name or by selector.
    VolumeSelection,
}

impl Allow {
    /// Whether this guard is lifted.
    pub fn exempts(&self, exemption: Exemption) -> bool {
        self.exemptions.contains(&exemption)
    }

    /// Whether pods may tolerate the taints with this key. The empty key stands for all taints.
    pub fn tolerates(&self, key: &str) -> bool {
        key.starts_with("node.kubernetes.io/") || is_listed(&self.tolerations, key)
    }

    /// Whether a webhook's `url` may name this host.
    pub fn has_webhook_host(&self, host: &str) -> bool {
        has_host(&self.webhook_hosts, host)
    }

    /// Whether an Ingress may claim this host.
    pub fn has_ingress_host(&self, host: &str) -> bool {
        has_host(&self.ingress_hosts, host)
    }
}

fn has_host(allowed: &[String], host: &str) -> bool {
    let covers = |allowed: &String| allowed.starts_with("*.") && host.ends_with(&allowed[1..]);
    is_listed(allowed, host) || allowed.iter().any(covers)
}

/// Whether a list has `item`, or the wildcard `*`.
pub(super) fn is_listed(allowed: &[String], item: &str) -> bool {
    allowed.iter().any(|listed| listed == item || listed == "*")
}
