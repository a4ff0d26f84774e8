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
            *selector = self.0.selector(selector, Some(original.text("metadata.namespace")));
        }
        Ok(copy)
    }
}
