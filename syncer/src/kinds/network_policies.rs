//! NetworkPolicies. All pods share one host namespace, so namespace selectors become pod selectors.

use std::sync::Arc;

use kubeveil_controller::{Json, Resource};
use kubeveil_program::guards::{Egress, Exemption, METADATA_RANGES};
use serde_json::{Value, json};

use crate::{
    context::Context,
    engine::{Fault, Kind, body_of},
    resources::NETWORK_POLICIES,
};

pub(super) struct NetworkPolicies(pub(super) Arc<Context>);

impl Kind for NetworkPolicies {
    fn resource(&self) -> Resource {
        NETWORK_POLICIES
    }

    fn translate(&self, original: &Value) -> Result<Value, Fault> {
        let names = &self.0.names;
        let namespace = Some(original.text("metadata.namespace"));
        let mut copy = body_of(original);
        copy.set(
            "spec.podSelector",
            names.selector(original.at("spec.podSelector"), namespace),
        );
        for (rules, peers) in [("spec.ingress", "from"), ("spec.egress", "to")] {
            let peers = copy
                .items_mut(rules)
                .iter_mut()
                .flat_map(|rule| rule.items_mut(peers));
            for peer in peers.filter(|peer| !peer.has("ipBlock")) {
                let pods = match &peer["namespaceSelector"] {
                    Value::Null => names.selector(&peer["podSelector"], namespace),
                    namespaces => names.selector_across(&peer["podSelector"], namespaces),
                };
                *peer = json!({"podSelector": pods});
            }
        }
        // Policies only add permissions, so the host's isolation holds only as far as the tenant's
        // are bounded.
        if !self.0.allow().exempts(Exemption::AnyEgress) {
            let own = json!({"podSelector": names.selector(&Value::Null, None)});
            let open = Vec::from_iter(
                self.0
                    .allow()
                    .egress_cidrs
                    .iter()
                    .filter_map(|range| range.parse().ok()),
            );
            let egress = Egress {
                own: &own,
                blocked: &METADATA_RANGES,
                open: &open,
            };
            for rule in copy.items_mut("spec.egress") {
                rule.set("to", egress.narrow(&egress.peers_of(rule)));
            }
            copy.retain("spec.egress", |rule| rule.has("to"));
        }
        Ok(copy)
    }
}
