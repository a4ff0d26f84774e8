//! Cuts the egress rules of a NetworkPolicy down to what its tenant may reach.

use ipnet::IpNet;
use kubeveil_controller::Json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::{Network, PRIVATE_RANGES};
use crate::tenant::{Allow, Exemption, TENANT_LABEL, TenantName};

/// Holds a [`Narrowing`], so that the rules can be widened again when the operator opens a range.
pub(crate) const NARROWED: &str = "kubeveil.dev/narrowed-egress";

#[derive(Serialize, Deserialize)]
struct Narrowing {
    written: Vec<Value>,
    /// Once the policy says something else, somebody has written it anew.
    stored: Vec<Value>,
}

/// What one tenant may reach.
pub(crate) struct Reach {
    tenant: TenantName,
    is_unlimited: bool,
    blocked: Vec<IpNet>,
    open: Vec<IpNet>,
}

impl Reach {
    pub(crate) fn new(tenant: &TenantName, allow: &Allow, network: &Network) -> Self {
        let own = allow.egress_cidrs.iter().filter_map(|range| range.parse::<IpNet>().ok());
        Self {
            tenant: tenant.clone(),
            is_unlimited: allow.exemptions.contains(&Exemption::AnyEgress),
            blocked: network.blocked_cidrs.clone(),
            open: network.allowed_cidrs.iter().copied().chain(own).map(|range| range.trunc()).collect(),
        }
    }

    /// The same text means the same narrowing.
    pub(super) fn summary(&self) -> String {
        let list = |ranges: &[IpNet]| Vec::from_iter(ranges.iter().map(IpNet::to_string)).join(",");
        match self.is_unlimited {
            true => "anywhere".into(),
            false => format!("blocked={} open={}", list(&self.blocked), list(&self.open)),
        }
    }

    /// Returns whether that changed the policy.
    pub(crate) fn narrow(&self, policy: &mut Value) -> bool {
        let current = policy.items("spec.egress").to_vec();
        let noted = policy.at("metadata.annotations")[NARROWED].as_str().map(str::to_owned);
        let earlier = noted.as_deref().and_then(|text| serde_json::from_str::<Narrowing>(text).ok());
        let written = earlier.filter(|earlier| earlier.stored == current).map(|earlier| earlier.written);
        let written = written.unwrap_or_else(|| current.clone());
        let stored = Vec::from_iter(written.iter().filter_map(|rule| self.rule(rule)));
        let note =
            (stored != written).then(|| json!(Narrowing { written, stored: stored.clone() }).to_string());
        if stored == current && note == noted {
            return false;
        }
        policy["spec"]["egress"] = stored.into();
        match note {
            Some(note) => policy["metadata"]["annotations"][NARROWED] = note.into(),
            None => drop(policy["metadata"]["annotations"].as_object_mut().map(|all| all.remove(NARROWED))),
        }
        true
    }

    /// A rule with no peers left must go, for it would allow everything.
    fn rule(&self, rule: &Value) -> Option<Value> {
        let mut rule = rule.clone();
        if self.is_unlimited {
            return Some(rule);
        }
        let everywhere = [
            json!({"namespaceSelector": {"matchLabels": {TENANT_LABEL: self.tenant.as_str()}}}),
            json!({"ipBlock": {"cidr": "0.0.0.0/0"}}),
            json!({"ipBlock": {"cidr": "::/0"}}),
        ];
        let peers = Some(rule.items("to")).filter(|peers| !peers.is_empty()).unwrap_or(&everywhere);
        let peers = Vec::from_iter(peers.iter().flat_map(|peer| self.peer(peer)));
        (!peers.is_empty()).then(|| {
            rule["to"] = peers.into();
            rule
        })
    }

    /// An exception cannot have a hole, so each open range within a private one becomes a peer of its own.
    fn peer(&self, peer: &Value) -> Vec<Value> {
        let block = &peer["ipBlock"];
        let Some(whole) = range(&block["cidr"]) else { return vec![peer.clone()] };
        let closed = [&self.blocked[..], &PRIVATE_RANGES[..]].concat();
        if self.open.iter().any(|open| open.contains(&whole)) {
            return Vec::from_iter(without(block, whole, &self.blocked));
        }
        let openings = self.open.iter().filter(|open| whole.contains(*open)).filter_map(|open| {
            without(&json!({"cidr": open.to_string(), "except": block["except"]}), *open, &self.blocked)
        });
        without(block, whole, &closed).into_iter().chain(openings).collect()
    }
}

/// The peer for what is left of an `ipBlock` once `closed` is taken out.
fn without(block: &Value, whole: IpNet, closed: &[IpNet]) -> Option<Value> {
    let mut holes = Vec::from_iter(block.items("except").iter().filter_map(range));
    if holes.iter().chain(closed).any(|hole| hole.contains(&whole)) {
        return None;
    }
    let mut except = block.items("except").to_vec();
    except.retain(|hole| range(hole).is_none_or(|hole| whole.contains(&hole)));
    for hole in closed.iter().filter(|hole| whole.contains(*hole)) {
        if !holes.iter().any(|known| known.contains(hole)) {
            holes.push(*hole);
            except.push(hole.to_string().into());
        }
    }
    let mut peer = json!({"ipBlock": {"cidr": block["cidr"]}});
    if !except.is_empty() {
        peer["ipBlock"]["except"] = except.into();
    }
    Some(peer)
}

fn range(text: &Value) -> Option<IpNet> {
    text.as_str()?.parse::<IpNet>().ok().map(|range| range.trunc())
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::*;

    fn reach(open: &[&str]) -> Reach {
        let allow =
            Allow { egress_cidrs: open.iter().map(|&range| range.into()).collect(), ..Default::default() };
        Reach::new(&"acme".parse().unwrap(), &allow, &Network::default())
    }

    fn admits(policy: &Value, address: &str) -> bool {
        let holds = |text: &Value| {
            range(text).is_some_and(|range| range.contains(&address.parse::<IpAddr>().unwrap()))
        };
        policy.items("spec.egress").iter().any(|rule| {
            rule.items("to").is_empty()
                || (rule.items("to").iter()).any(|peer| {
                    holds(peer.at("ipBlock.cidr")) && !peer.items("ipBlock.except").iter().any(holds)
                })
        })
    }

    #[test]
    fn an_open_rule_reaches_what_is_public_or_opened() {
        let mut policy = json!({"spec": {"egress": [{}]}});
        assert!(reach(&["10.5.0.0/16", "100.100.0.0/16"]).narrow(&mut policy));
        for address in ["1.1.1.1", "2001:db8::1", "10.5.0.1", "100.100.0.1"] {
            assert!(admits(&policy, address), "{address}");
        }
        for address in ["10.6.0.1", "192.168.1.1", "169.254.169.254", "100.100.100.200", "fd00::1"] {
            assert!(!admits(&policy, address), "{address}");
        }
    }

    #[test]
    fn an_opening_adds_nothing_that_the_writer_left_out() {
        let block = json!({"cidr": "10.0.0.0/8", "except": ["10.5.1.0/24", "10.7.0.0/16"]});
        let mut policy = json!({"spec": {"egress": [{"to": [{"ipBlock": block}]}]}});
        reach(&["10.5.0.0/16", "10.7.1.0/24", "172.16.0.0/12"]).narrow(&mut policy);
        let left = json!({"ipBlock": {"cidr": "10.5.0.0/16", "except": ["10.5.1.0/24"]}});
        assert_eq!(policy["spec"]["egress"], json!([{"to": [left]}]));
    }

    #[test]
    fn a_closed_range_comes_back_once_it_is_opened() {
        let written = json!([{"to": [{"ipBlock": {"cidr": "10.5.0.0/16"}}]}]);
        let mut policy = json!({"spec": {"egress": written}});
        assert!(reach(&[]).narrow(&mut policy));
        assert_eq!(policy["spec"]["egress"], json!([]));
        assert!(!reach(&[]).narrow(&mut policy));
        assert!(reach(&["10.0.0.0/8"]).narrow(&mut policy));
        assert_eq!(policy, json!({"metadata": {"annotations": {}}, "spec": {"egress": written}}));
    }
}
