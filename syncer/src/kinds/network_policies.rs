//! NetworkPolicies. All pods share one host namespace, so namespace selectors become pod selectors.

use std::sync::Arc;

use kubeveil_controller::{Json, Resource};
use kubeveil_program::guards::{Egress, Exemption, METADATA_RANGES};
use serde_json::{Value, json};

use super::{Behaviour, BuiltInKind, ManagedObjects};
use crate::{
    context::Context,
    engine::{Copier, SyncError, SyncedKind, body_of},
    resources::{NETWORK_POLICIES, paths},
};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "networkpolicies",
    is_on_by_default: false,
    manages: &[ManagedObjects::Copies(NETWORK_POLICIES)],
    tasks: |context| vec![Copier::task(context, |_| NetworkPolicies(context.clone()))],
    behaviour: Behaviour {
        reads_allow: true,
        ..Behaviour::PLAIN
    },
};

const EGRESS: &str = "spec.egress";

struct NetworkPolicies(Arc<Context>);

impl SyncedKind for NetworkPolicies {
    fn resource(&self) -> Resource {
        NETWORK_POLICIES
    }

    fn translate(&self, original: &Value) -> Result<Value, SyncError> {
        let namespace = original.namespace();
        let mut copy = body_of(original);
        let pods = self
            .0
            .names
            .selector(original.at(paths::POD_SELECTOR), Some(namespace));
        copy.set(paths::POD_SELECTOR, pods);

        for rule in copy.items_mut("spec.ingress") {
            self.translate_peers(rule.items_mut("from"), namespace);
        }
        for rule in copy.items_mut(EGRESS) {
            self.translate_peers(rule.items_mut("to"), namespace);
        }

        if !self.0.allow().exempts(Exemption::AnyEgress) {
            self.narrow_egress(&mut copy);
        }
        Ok(copy)
    }
}

impl NetworkPolicies {
    fn translate_peers(&self, peers: &mut [Value], namespace: &str) {
        let names = &self.0.names;
        for peer in peers.iter_mut().filter(|peer| !peer.has("ipBlock")) {
            let pods = match &peer["namespaceSelector"] {
                Value::Null => names.selector(&peer["podSelector"], Some(namespace)),
                namespaces => names.selector_across(&peer["podSelector"], namespaces),
            };
            *peer = json!({"podSelector": pods});
        }
    }

    /// Policies only add permissions, so the host's isolation holds only as far as the tenant's
    /// policies are bounded.
    fn narrow_egress(&self, copy: &mut Value) {
        let own = json!({"podSelector": self.0.names.selector(&Value::Null, None)});
        let ranges = &self.0.allow().egress_cidrs;
        let open: Vec<_> = ranges
            .iter()
            .filter_map(|range| range.parse().ok())
            .collect();
        let egress = Egress {
            own: &own,
            blocked: &METADATA_RANGES,
            open: &open,
        };

        for rule in copy.items_mut(EGRESS) {
            rule.set("to", egress.narrow(&egress.peers_of(rule)));
        }
        // A rule with no peers left would allow every destination.
        copy.retain(EGRESS, |rule| rule.has("to"));
    }
}
