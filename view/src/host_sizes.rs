//! How many objects of each resource the host was last seen to have.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kubeveil_translate::Resource;
use tokio::time::Instant;

/// After this long, a resource may have become small again.
const SHELF_LIFE: Duration = Duration::from_secs(600);

/// The largest count, and when it was seen, by API group and plural.
type Counts = HashMap<(String, String), (u64, Instant)>;

/// Clones share what they know.
#[derive(Clone, Default)]
pub(crate) struct HostSizes(Arc<Mutex<Counts>>);

impl HostSizes {
    /// Zero if nothing is known.
    pub(crate) fn of(&self, resource: &Resource) -> u64 {
        self.fresh()
            .get(&key(resource))
            .map_or(0, |(count, _)| *count)
    }

    /// The host has at least `count` objects of this resource.
    pub(crate) fn note(&self, resource: &Resource, count: u64) {
        let mut counts = self.fresh();
        let known = counts.entry(key(resource)).or_insert((0, Instant::now()));
        if count >= known.0 {
            *known = (count, Instant::now());
        }
    }

    fn fresh(&self) -> MutexGuard<'_, Counts> {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        counts.retain(|_, (_, seen)| seen.elapsed() < SHELF_LIFE);
        counts
    }
}

fn key(resource: &Resource) -> (String, String) {
    (resource.group.clone(), resource.plural.clone())
}
