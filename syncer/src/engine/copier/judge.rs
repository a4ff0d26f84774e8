//! Holds each original to the guards. This is what enforces them: the tenant can switch its own
//! admission off.

use std::sync::PoisonError;

use kubeveil_controller::Key;
use kubeveil_program::guards::Breach;
use serde_json::Value;

use super::Copier;
use crate::engine::{Fault, Kind, Treatment, warn};

impl<K: Kind> Copier<K> {
    /// Refuses what the host's copy would gain. What it has already may stay.
    pub(super) fn judge(&self, original: &Value, copy: Option<&Value>) -> Result<(), Fault> {
        let gained = self
            .context
            .guards(self.context.allow())
            .new_breaches(original, copy);
        let mut refused = gained
            .into_iter()
            .filter(|breach| self.kind.treatment(original, breach) == Treatment::Refused);
        refused
            .next()
            .map_or(Ok(()), |breach| Err(Fault::Forbidden(breach)))
    }

    /// Tells the tenant, once, what its copy goes without, and what it keeps from before the
    /// guards.
    pub(super) async fn report(&self, original: &Value, copy: &Value) {
        let guards = self.context.guards(self.context.allow());
        let key = Key::of(original);
        let mut breaches = guards.breaches(original);
        breaches.retain(|breach| {
            self.kind.treatment(original, breach) != Treatment::Harmless
                && !self.kind.came_back(copy, breach)
        });
        let known = self.remember(&key, breaches.iter().cloned().collect());
        breaches.retain(|breach| !known.contains(breach));
        if breaches.is_empty() {
            return;
        }
        let held = guards.breaches(copy);
        for breach in breaches {
            if held.contains(&breach) && !self.kind.is_left_out(copy) {
                tracing::warn!(
                    "{} {key} stays on the host, but a new one would not get there so: {breach}",
                    self.resource.kind
                );
                warn(
                    &self.context,
                    original,
                    "NotAllowed",
                    &format!("It stays, but a new one could not have this: {breach}"),
                )
                .await;
            } else {
                warn(
                    &self.context,
                    original,
                    "Narrowed",
                    &format!("The host's copy goes without this: {breach}"),
                )
                .await;
            }
        }
    }

    /// Returns those that it had before.
    pub(super) fn remember(&self, key: &Key, breaches: Vec<Breach>) -> Vec<Breach> {
        let mut reported = self.reported.lock().unwrap_or_else(PoisonError::into_inner);
        match breaches.is_empty() {
            true => reported.remove(key),
            false => reported.insert(key.clone(), breaches),
        }
        .unwrap_or_default()
    }
}
