//! Holds each original to the guards. This is what enforces them: the tenant can switch its own
//! admission off.

use std::sync::PoisonError;

use kubeveil_controller::Key;
use kubeveil_program::guards::Breach;
use serde_json::Value;

use super::Copier;
use crate::engine::{SyncError, SyncedKind, Treatment, warn};

impl<K: SyncedKind> Copier<K> {
    /// Refuses a breach that the host's copy would gain. One that the copy has already may stay.
    pub(super) fn check_guards(
        &self,
        original: &Value,
        copy: Option<&Value>,
    ) -> Result<(), SyncError> {
        let guards = self.context.guards(self.context.allow());
        for breach in guards.new_breaches(original, copy) {
            if self.kind.treatment(original, &breach) == Treatment::Refused {
                return Err(SyncError::Forbidden(breach));
            }
        }
        Ok(())
    }

    /// Tells the tenant, once, what its copy goes without, and what it keeps from before the
    /// guards.
    pub(super) async fn report(&self, original: &Value, copy: &Value) {
        let guards = self.context.guards(self.context.allow());
        let key = Key::of(original);
        let mut breaches = guards.breaches(original);
        breaches.retain(|breach| {
            self.kind.treatment(original, breach) != Treatment::Harmless
                && !self.kind.was_set_by_host(copy, breach)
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
                let message = format!("It stays, but a new one could not have this: {breach}");
                warn(&self.context, original, "NotAllowed", &message).await;
            } else {
                let message = format!("The host's copy goes without this: {breach}");
                warn(&self.context, original, "Narrowed", &message).await;
            }
        }
    }

    /// Notes the breaches that an original has now, and returns those that it had before.
    pub(super) fn remember(&self, key: &Key, breaches: Vec<Breach>) -> Vec<Breach> {
        let mut reported = self.reported.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = reported.remove(key).unwrap_or_default();
        if !breaches.is_empty() {
            reported.insert(key.clone(), breaches);
        }
        earlier
    }
}
