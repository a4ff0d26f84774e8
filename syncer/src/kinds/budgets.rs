//! PodDisruptionBudgets, which hold back the host's node drains. Each side computes its own status.

use kubeveil_controller::{Json, Resource};
use serde_json::Value;

use crate::{
    Names,
    engine::{Fault, Kind, body_of},
    resources::DISRUPTION_BUDGETS,
};

pub(super) struct Budgets(pub(super) Names);

impl Kind for Budgets {
    fn resource(&self) -> Resource {
        DISRUPTION_BUDGETS
    }

    fn translate(&self, original: &Value) -> Result<Value, Fault> {
        let mut copy = body_of(original);
        // No selector matches no pod, and an empty one matches all.
        if let Some(selector) = copy.at_mut("spec.selector") {
            *selector = self
                .0
                .selector(selector, Some(original.text("metadata.namespace")));
        }
        if let Some(count) = needed_pods(original) {
            copy.remove("spec.maxUnavailable");
            copy.set("spec.minAvailable", count);
        }
        Ok(copy)
    }
}

/// How many pods must stay, for a budget that depends on its pods' controllers. The host cannot see
/// those, and would allow no eviction. So it is too while the virtual cluster has not counted them.
fn needed_pods(budget: &Value) -> Option<i64> {
    let is_relative =
        budget.has("spec.maxUnavailable") || budget.at("spec.minAvailable").is_string();
    let count = |field| budget["status"][field].as_i64().unwrap_or(0);
    let has_failed = budget
        .items("status.conditions")
        .iter()
        .any(|condition| condition["reason"] == "SyncFailed");
    (is_relative && count("expectedPods") > 0 && !has_failed).then(|| count("desiredHealthy"))
}
