//! Which hand-written addresses reach the host: those of the cluster's own pods, for as long as
//! they are.

use std::{collections::BTreeSet, sync::Arc};

use kubeveil_controller::{Cache, Json, Key, Link, Queue};
use kubeveil_program::guards::{Breach, Exemption, addresses};
use serde_json::Value;

use crate::{
    context::Context,
    engine::{Treatment, replace_body},
    resources::paths,
};

/// On a copy: the addresses that it has because they are pods'. Any other is from before the
/// guards, and may stay.
const OF_PODS: &str = "kubeveil.dev/pod-addresses";
const ADDRESS: &str = "address";

pub(super) struct Addresses {
    pods: Option<Arc<Cache>>,
    allows_any: bool,
}

impl Addresses {
    /// Also queues each of `originals` whose address a pod gets or gives up.
    pub(super) fn new(context: &Context, originals: Arc<Cache>, queue: &Queue) -> Self {
        originals.link_by(|original| {
            addresses(original)
                .map(|(address, _)| link(address))
                .collect()
        });

        let pods = context.host_pods();
        if let Some(pods) = &pods {
            pods.link_by(pod_addresses);
            let queue = queue.clone();
            pods.on_change(move |change| {
                for key in change.links.iter().flat_map(|link| originals.linking(link)) {
                    queue.add(key);
                }
            });
        }

        Self {
            pods,
            allows_any: context.allow().exempts(Exemption::CustomEndpoints),
        }
    }

    pub(super) fn treatment(&self, breach: &Breach) -> Treatment {
        match breach {
            Breach::Address(address) if self.is_own(address) => Treatment::Harmless,
            _ => Treatment::LeftOut,
        }
    }

    /// Gives `copy` what the host may have of `body`.
    pub(super) fn fill(&self, copy: &mut Value, mut body: Value) {
        let noted: BTreeSet<_> = copy.annotation(OF_PODS).split(',').collect();
        let had_note = !copy.annotation(OF_PODS).is_empty();
        let from_before_guards: BTreeSet<_> = addresses(copy)
            .map(|(address, _)| address)
            .filter(|address| !noted.contains(address))
            .collect();

        let mut of_pods = BTreeSet::new();
        retain_addresses(&mut body, |address| {
            if self.is_own(address) {
                of_pods.insert(address.to_owned());
                return true;
            }
            self.allows_any || from_before_guards.contains(address)
        });

        // The API server gives an empty list back as null, which must not read as a change.
        let is_null = !body.has("endpoints") && copy.get("endpoints").is_some_and(Value::is_null);
        replace_body(copy, body);
        if is_null {
            copy["endpoints"] = Value::Null;
        }

        if had_note || !of_pods.is_empty() {
            copy["metadata"]["annotations"][OF_PODS] = Vec::from_iter(of_pods).join(",").into();
        }
    }

    fn is_own(&self, address: &str) -> bool {
        self.pods
            .as_ref()
            .is_some_and(|pods| pods.first_linking(&link(address)).is_some())
    }
}

fn link(address: &str) -> Link {
    Link::new(ADDRESS, Key::cluster(address))
}

/// A pod on the host's network has its node's address, and one that has ended has given its up.
fn pod_addresses(pod: &Value) -> Vec<Link> {
    let has_ended = matches!(pod.text(paths::PHASE), "Succeeded" | "Failed");
    if has_ended || *pod.at("spec.hostNetwork") == true {
        return Vec::new();
    }
    pod.items("status.podIPs")
        .iter()
        .map(|entry| link(entry.text("ip")))
        .collect()
}

/// Drops the addresses that may not stay from Endpoints or an EndpointSlice.
fn retain_addresses(body: &mut Value, mut stays: impl FnMut(&str) -> bool) {
    for subset in body.items_mut("subsets") {
        for list in ["addresses", "notReadyAddresses"] {
            subset.retain(list, |entry| stays(entry.text("ip")));
        }
    }
    body.retain("subsets", |subset| {
        subset.has("addresses") || subset.has("notReadyAddresses")
    });

    body.retain("endpoints", |endpoint| {
        let addresses = endpoint.items("addresses");
        addresses.iter().filter_map(Value::as_str).all(&mut stays)
    });
}
