//! The key `allow`, which has the words of a gateway's Tenant.
//!
//! A Tenant has a schema to check those words. Here, the types in this file do that.

use ipnet::IpNet;
use kubeveil_program::guards::{Allow, Exemption};
use serde::{Deserialize, Deserializer};

use super::or_empty;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    #[serde(deserialize_with = "or_empty")]
    csi_drivers: Vec<String>,
    #[serde(rename = "egressCIDRs", deserialize_with = "or_empty")]
    egress_cidrs: Vec<Range>,
    #[serde(deserialize_with = "or_empty")]
    exemptions: Vec<Exemption>,
    #[serde(deserialize_with = "or_empty")]
    ingress_hosts: Vec<String>,
    #[serde(deserialize_with = "or_empty")]
    ingress_snippets: Vec<String>,
    #[serde(deserialize_with = "or_empty")]
    priority_classes: Vec<String>,
    #[serde(deserialize_with = "or_empty")]
    service_types: Vec<ServiceType>,
    #[serde(deserialize_with = "or_empty")]
    tolerations: Vec<String>,
    #[serde(deserialize_with = "or_empty")]
    volume_types: Vec<String>,
}

#[derive(Debug, Deserialize)]
enum ServiceType {
    ClusterIP,
    ExternalName,
    LoadBalancer,
    NodePort,
}

struct Range(IpNet);

impl<'de> Deserialize<'de> for Range {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        kubeveil_program::parsed(input, |text| {
            text.parse()
                .map(Self)
                .map_err(|_| format!("{text:?} is no range; write it like 10.5.0.0/16"))
        })
    }
}

pub(super) fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Allow, D::Error> {
    let written: Written = or_empty(input)?;
    let mut allow = Allow::default();
    allow.csi_drivers = written.csi_drivers;
    allow.egress_cidrs = written
        .egress_cidrs
        .iter()
        .map(|range| range.0.trunc().to_string())
        .collect();
    allow.exemptions = written.exemptions;
    allow.ingress_hosts = written
        .ingress_hosts
        .iter()
        .map(|host| host.to_lowercase())
        .collect();
    allow.ingress_snippets = written.ingress_snippets;
    allow.priority_classes = written.priority_classes;
    allow.service_types = written
        .service_types
        .iter()
        .map(|kind| format!("{kind:?}"))
        .collect();
    allow.tolerations = written.tolerations;
    allow.volume_types = written.volume_types;
    Ok(allow)
}
