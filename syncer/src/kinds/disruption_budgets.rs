//! PodDisruptionBudgets, which hold back the host's node drains. Each side computes its own status.

use kubeveil_controller::{Json, Resource};
use serde_json::Value;

use super::{Behaviour, BuiltInKind, ManagedObjects};
use crate::{
    Names,
    engine::{Copier, SyncError, SyncedKind, body_of},
    resources::{DISRUPTION_BUDGETS, paths},
};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "poddisruptionbudgets",
    is_on_by_default: false,
    manages: &[ManagedObjects::Copies(DISRUPTION_BUDGETS)],
    tasks: |context| vec![Copier::task(context, |_| Budgets(context.names.clone()))],
    behaviour: Behaviour::PLAIN,
};

const MAX_UNAVAILABLE: &str = "spec.maxUnavailable";
const MIN_AVAILABLE: &str = "spec.minAvailable";

struct Budgets(Names);

impl SyncedKind for Budgets {
    fn resource(&self) -> Resource {
        DISRUPTION_BUDGETS
    }

    fn translate(&self, original: &Value) -> Result<Value, SyncError> {
        let mut copy = body_of(original);
        // No selector matches no pod, and an empty one matches all.
        if let Some(selector) = copy.at_mut(paths::SELECTOR) {
            *selector = self.0.selector(selector, Some(original.namespace()));
        }
        if let Some(count) = needed_pods(original) {
            copy.remove(MAX_UNAVAILABLE);
            copy.set(MIN_AVAILABLE, count);
        }
        Ok(copy)
    }
}

/// How many pods must stay, for a budget that depends on its pods' controllers.
///
/// The host cannot see those controllers, and so allows no eviction without this count. The count
/// is `None` until the virtual cluster has made it.
fn needed_pods(budget: &Value) -> Option<i64> {
    let is_relative = budget.has(MAX_UNAVAILABLE) || budget.at(MIN_AVAILABLE).is_string();
    let count = |field| budget["status"][field].as_i64().unwrap_or(0);
    let has_failed = budget
        .items(paths::CONDITIONS)
        .iter()
        .any(|condition| condition["reason"] == "SyncFailed");
    (is_relative && count("expectedPods") > 0 && !has_failed).then(|| count("desiredHealthy"))
}
