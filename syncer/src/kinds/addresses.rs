//! Which hand-written addresses reach the host: those of the cluster's own pods, for as long as
//! they are.

use std::{collections::BTreeSet, sync::Arc};

use kubeveil_controller::{Cache, Json, Key, Link, Queue};
use kubeveil_program::guards::{Breach, Exemption, addresses};
use serde_json::Value;

use crate::{
    context::Context,
    engine::{Treatment, replace_body},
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
        let pods = context.host_pods();
        let queue = queue.clone();
        originals.link_by(|original| {
            addresses(original)
                .map(|(address, _)| link(address))
                .collect()
        });
        if let Some(pods) = &pods {
            pods.link_by(|pod| {
                let is_own = *pod.at("spec.hostNetwork") != true
                    && !matches!(pod.text("status.phase"), "Succeeded" | "Failed");
                pod.items("status.podIPs")
                    .iter()
                    .filter(|_| is_own)
                    .map(|entry| link(entry.text("ip")))
                    .collect()
            });
            pods.on_change(move |change| {
                change
                    .links
                    .iter()
                    .flat_map(|link| originals.linking(link))
                    .for_each(|key| queue.add(key));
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
        let noted = BTreeSet::from_iter(copy.annotation(OF_PODS).split(','));
        let had = addresses(copy)
            .map(|entry| entry.0)
            .filter(|address| !noted.contains(address));
        let old = BTreeSet::from_iter(had);
        let was_noted = !copy.annotation(OF_PODS).is_empty();
        let mut of_pods = BTreeSet::new();
        let mut stays = |address: &str| {
            let is_own = self.is_own(address);
            of_pods.extend(is_own.then(|| address.to_owned()));
            is_own || self.allows_any || old.contains(address)
        };
        for subset in body.items_mut("subsets") {
            for list in ["addresses", "notReadyAddresses"] {
                subset.retain(list, |entry| stays(entry.text("ip")));
            }
        }
        body.retain("subsets", |subset| {
            subset.has("addresses") || subset.has("notReadyAddresses")
        });
        body.retain("endpoints", |entry| {
            entry
                .items("addresses")
                .iter()
                .filter_map(Value::as_str)
                .all(&mut stays)
        });
        // The API server gives an empty list back as null, which must not read as a change.
        let is_null = !body.has("endpoints") && copy.get("endpoints").is_some_and(Value::is_null);
        replace_body(copy, body);
        if is_null {
            copy["endpoints"] = Value::Null;
        }
        if was_noted || !of_pods.is_empty() {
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
