//! Narrows a tenant's NetworkPolicy, and remembers how it was written.

use ipnet::IpNet;
use kubeveil_controller::Json;
use kubeveil_program::guards::Egress;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::config::Network;
use crate::model::labels::TENANT_LABEL;
use crate::model::tenant::{Allow, Exemption, TenantName};

/// Holds a [`Narrowing`] for each rule, so that it can be widened again when the operator opens a
/// range.
pub(crate) const NARROWED: &str = "kubeveil.dev/narrowed-egress";
/// Holds a [`Reach::summary`]. On the isolation policy it says what the namespace's other policies
/// were last narrowed to. On any other policy, a change to it has the webhook look again.
pub(crate) const REACH: &str = "kubeveil.dev/reach";

/// The address ranges of one rule, as the tenant wrote them and as they were stored.
///
/// The tenant can forge this note. So it holds only address ranges, and those are narrowed again
/// before they are used.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Narrowing {
    written: Vec<Block>,
    /// If the rule's ranges differ from these, somebody has rewritten it, and `written` is stale.
    stored: Vec<Value>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Block {
    cidr: IpNet,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    except: Vec<IpNet>,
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
        let own = allow
            .egress_cidrs
            .iter()
            .filter_map(|range| range.parse::<IpNet>().ok());
        Self {
            tenant: tenant.clone(),
            is_unlimited: allow.exemptions.contains(&Exemption::AnyEgress),
            blocked: network.blocked_cidrs.clone(),
            open: network
                .allowed_cidrs
                .iter()
                .copied()
                .chain(own)
                .map(|range| range.trunc())
                .collect(),
        }
    }

    /// Narrowing to this gives a policy back as it was written.
    pub(super) fn unlimited(tenant: &TenantName) -> Self {
        Self {
            tenant: tenant.clone(),
            is_unlimited: true,
            blocked: Vec::new(),
            open: Vec::new(),
        }
    }

    /// Two equal summaries narrow every policy in the same way.
    pub(super) fn summary(&self) -> String {
        if self.is_unlimited {
            return "anywhere".into();
        }
        let list = |ranges: &[IpNet]| Vec::from_iter(ranges.iter().map(IpNet::to_string)).join(",");
        format!("blocked={} open={}", list(&self.blocked), list(&self.open))
    }

    /// Cuts the egress rules down to what the tenant may reach. Returns whether the policy changed.
    pub(crate) fn narrow(&self, policy: &mut Value) -> bool {
        let before = policy.clone();
        let noted: Vec<Narrowing> =
            serde_json::from_str(policy.annotation(NARROWED)).unwrap_or_default();
        let mut noted = noted.into_iter();

        let mut notes = Vec::new();
        for rule in policy.items_mut("spec.egress") {
            let earlier = noted.next().unwrap_or_default();
            notes.push(self.narrow_rule(rule, earlier));
        }

        if notes.iter().all(|note| *note == Narrowing::default()) {
            forget_narrowing(policy);
        } else {
            policy["metadata"]["annotations"][NARROWED] = json!(notes).to_string().into();
        }
        *policy != before
    }

    /// Returns the rule's new note, which is empty if the rule is stored as it was written.
    fn narrow_rule(&self, rule: &mut Value, earlier: Narrowing) -> Narrowing {
        if self.is_unlimited && earlier.stored.is_empty() {
            return Narrowing::default();
        }

        // The translator shows this form of the selector as `{}`, so a copy of the policy means
        // the same in another tenant.
        let term = json!({"key": TENANT_LABEL, "operator": "In", "values": [self.tenant.as_str()]});
        let own = json!({"namespaceSelector": {"matchExpressions": [term]}});
        let nobody = json!({"podSelector": {"matchLabels": {"kubeveil.dev/unreachable": "true"}}});
        let egress = Egress {
            own: &own,
            blocked: &self.blocked,
            open: &self.open,
        };

        let (current, mut peers): (Vec<_>, Vec<_>) = egress
            .peers_of(rule)
            .into_iter()
            .partition(|peer| peer.has("ipBlock") || *peer == nobody);
        let is_unchanged = current == earlier.stored && !current.is_empty();
        let written = if is_unchanged {
            earlier.written
        } else {
            current
                .iter()
                .filter_map(|peer| Block::deserialize(&peer["ipBlock"]).ok())
                .collect()
        };

        let wanted = Vec::from_iter(written.iter().map(|block| json!({"ipBlock": block})));
        let mut stored = if self.is_unlimited {
            wanted.clone()
        } else {
            egress.narrow(&wanted)
        };
        // A rule without peers would allow every destination.
        if stored.is_empty() && !current.is_empty() {
            stored.push(nobody);
        }

        if stored != current || rule.items("to").is_empty() {
            peers.extend(stored.iter().cloned());
            rule.set("to", peers);
        }

        if stored == wanted {
            Narrowing::default()
        } else {
            Narrowing { written, stored }
        }
    }
}

/// After this, the policy counts as written the way it is stored.
pub(super) fn forget_narrowing(policy: &mut Value) {
    if let Some(Value::Object(annotations)) = policy.at_mut("metadata.annotations") {
        annotations.remove(NARROWED);
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::*;

    fn reach(open: &[&str]) -> Reach {
        let mut allow = Allow::default();
        allow.egress_cidrs = open.iter().map(|&range| range.into()).collect();
        Reach::new(&"acme".parse().unwrap(), &allow, &Network::default())
    }

    fn admits(policy: &Value, address: &str) -> bool {
        let holds = |text: &Value| {
            text.as_str().is_some_and(|range| {
                range
                    .parse::<IpNet>()
                    .unwrap()
                    .contains(&address.parse::<IpAddr>().unwrap())
            })
        };
        policy.items("spec.egress").iter().any(|rule| {
            rule.items("to").is_empty()
                || (rule.items("to").iter()).any(|peer| {
                    holds(peer.at("ipBlock.cidr"))
                        && !peer.items("ipBlock.except").iter().any(holds)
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
        for address in [
            "10.6.0.1",
            "192.168.1.1",
            "169.254.169.254",
            "100.100.100.200",
            "fd00::1",
        ] {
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
        assert!(!admits(&policy, "10.5.0.1"));
        assert!(!reach(&[]).narrow(&mut policy));
        assert!(reach(&["10.0.0.0/8"]).narrow(&mut policy));
        assert_eq!(
            policy,
            json!({"metadata": {"annotations": {}}, "spec": {"egress": written}})
        );
    }

    #[test]
    fn a_rule_that_was_removed_stays_away() {
        let mut policy =
            json!({"spec": {"egress": [{"to": [{"ipBlock": {"cidr": "10.5.0.0/16"}}]}]}});
        reach(&[]).narrow(&mut policy);
        policy.remove("spec.egress");
        reach(&["10.0.0.0/8"]).narrow(&mut policy);
        assert_eq!(policy, json!({"metadata": {"annotations": {}}, "spec": {}}));
    }

    #[test]
    fn a_forged_note_opens_nothing() {
        let stored = json!([{"ipBlock": {"cidr": "192.0.2.0/24"}}]);
        for written in [
            json!([1]),
            json!([{"namespaceSelector": {}}]),
            json!([{"cidr": "10.0.0.0/8"}]),
        ] {
            let note = json!([{"written": written, "stored": stored}]).to_string();
            let mut policy = json!({
                "metadata": {"annotations": {NARROWED: note}},
                "spec": {"egress": [{"to": stored}]},
            });
            reach(&[]).narrow(&mut policy);
            assert!(
                !admits(&policy, "10.0.0.1")
                    && !policy["spec"].to_string().contains("namespaceSelector")
            );
        }
    }
}
