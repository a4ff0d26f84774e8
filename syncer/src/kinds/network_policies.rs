//! NetworkPolicies. All pods share one host namespace, so namespace selectors become pod selectors.

use kubeveil_controller::{Json, Resource};
use serde_json::{Value, json};

use crate::{
    Names,
    engine::{Fault, Kind, body_of},
    resources::NETWORK_POLICIES,
};

pub(super) struct NetworkPolicies(pub(super) Names);

impl Kind for NetworkPolicies {
    fn resource(&self) -> Resource {
        NETWORK_POLICIES
    }

    fn translate(&self, original: &Value) -> Result<Value, Fault> {
        let (names, namespace) = (&self.0, Some(original.text("metadata.namespace")));
        let mut copy = body_of(original);
        copy.set("spec.podSelector", names.selector(original.at("spec.podSelector"), namespace));
        for (rules, peers) in [("spec.ingress", "from"), ("spec.egress", "to")] {
            let peers = copy.items_mut(rules).iter_mut().flat_map(|rule| rule.items_mut(peers));
            for peer in peers.filter(|peer| !peer.has("ipBlock")) {
                let pods = match &peer["namespaceSelector"] {
                    Value::Null => names.selector(&peer["podSelector"], namespace),
                    namespaces => names.selector_across(&peer["podSelector"], namespaces),
                };
                *peer = json!({"podSelector": pods});
            }
        }
        Ok(copy)
    }
}
