//! Marks the pods that a NetworkPolicy of the tenant's selects.
//!
//! The chart's policies let the cluster's pods talk freely. Policies only add up, so the
//! chart's must leave such pods out.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Queue};
use serde_json::Value;

use crate::{
    context::Context,
    kinds::common::matches,
    resources::{NETWORK_POLICIES, PODS, paths},
};

const LABELS: [(&str, &str); 2] = [
    ("Ingress", "kubeveil.dev/own-ingress-policy"),
    ("Egress", "kubeveil.dev/own-egress-policy"),
];

pub(super) struct Isolation(Option<Arc<Cache>>);

impl Isolation {
    pub(super) fn new(context: &Context, queue: &Queue) -> Self {
        let policies = context
            .syncs(&NETWORK_POLICIES)
            .then(|| context.originals(&NETWORK_POLICIES));
        if let Some(policies) = &policies {
            let pods = context.originals(&PODS);
            let queue = queue.clone();
            policies.on_change(move |change| {
                for pod in pods.keys_in(&change.key.namespace) {
                    queue.add(pod);
                }
            });
        }
        Self(policies)
    }

    pub(super) fn label(&self, pod: &Value, labels: &mut Value) {
        let Some(policies) = &self.0 else { return };
        let local = policies
            .keys_in(pod.namespace())
            .into_iter()
            .filter_map(|key| policies.get(&key));

        for policy in local.filter(|policy| matches(policy.at(paths::POD_SELECTOR), pod)) {
            for (policy_type, label) in LABELS {
                if policy
                    .items("spec.policyTypes")
                    .contains(&policy_type.into())
                {
                    labels[label] = "true".into();
                }
            }
        }
    }
}
