//! A collection of an API server, kept in memory in a form that its user picks.

mod follow;
mod outage;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Instant;

use kube::core::Status;
use tokio::sync::watch;

pub use self::follow::{Observer, Priority, Update, Watch};
use self::outage::Outage;
use crate::Error;

/// For each object of one collection, the part that is needed, under the key `NAME` or
/// `NAMESPACE/NAME`. Clones share their state.
///
/// kube's reflector would keep whole objects, and cannot find the keys with a given prefix without
/// a scan.
pub struct Store<V>(Arc<watch::Sender<State<V>>>);

struct State<V> {
    entries: BTreeMap<String, V>,
    first_list: FirstList,
    outage: Option<Outage>,
    /// The highest resourceVersion that observers have been told of.
    newest: u64,
}

enum FirstList {
    Pending,
    Refused(Box<Status>),
    Complete,
}

impl<V: Clone> Store<V> {
    /// What is kept of one object.
    pub fn get(&self, key: &str) -> Option<V> {
        self.0.borrow().entries.get(key).cloned()
    }

    /// The entries whose keys start with `prefix`, in order.
    pub fn with_prefix(&self, prefix: &str) -> Vec<(String, V)> {
        self.map_prefixed(prefix, |key, value| (key.to_owned(), value.clone()))
    }

    /// All that is kept, in the order of the keys.
    pub fn values(&self) -> Vec<V> {
        self.map_prefixed("", |_, value| value.clone())
    }
}

impl<V> Store<V> {
    pub(crate) fn map_prefixed<T>(&self, prefix: &str, map: impl Fn(&str, &V) -> T) -> Vec<T> {
        let state = self.0.borrow();
        state
            .entries
            .range::<str, _>((Bound::Included(prefix), Bound::Unbounded))
            .take_while(|(key, _)| key.starts_with(prefix))
            .map(|(key, value)| map(key, value))
            .collect()
    }

    /// Waits until what is at `key` passes `test`. The caller sets the deadline.
    pub async fn until(&self, key: &str, test: impl Fn(Option<&V>) -> bool) {
        self.wait_for(|state| test(state.entries.get(key))).await;
    }

    /// Waits for the first complete list, however often the server refuses it. Until then, that an
    /// object is absent means nothing. The caller sets the deadline.
    pub async fn synced(&self) {
        self.wait_for(|state| matches!(state.first_list, FirstList::Complete))
            .await;
    }

    /// Like [`synced`](Self::synced), but fails as soon as the server refuses the list.
    pub async fn listed(&self) -> Result<(), Error> {
        self.wait_for(|state| !matches!(state.first_list, FirstList::Pending))
            .await;
        match &self.0.borrow().first_list {
            FirstList::Refused(status) => Err(Error::Refused(status.clone())),
            FirstList::Pending | FirstList::Complete => Ok(()),
        }
    }

    /// Waits until the observer has been told of a change with this resourceVersion or a later one.
    pub(crate) async fn reached(&self, version: u64) {
        self.wait_for(|state| state.newest >= version).await;
    }

    /// Why the watch failed last, unless the server has answered since.
    pub fn problem(&self) -> Option<String> {
        let state = self.0.borrow();
        state.outage.as_ref().map(|outage| outage.problem.clone())
    }

    /// Why the entries cannot be trusted, if the watch has been failing for a while.
    pub fn staleness(&self) -> Option<String> {
        let state = self.0.borrow();
        let outage = state.outage.as_ref()?;
        outage
            .is_lasting(Instant::now())
            .then(|| outage.problem.clone())
    }

    async fn wait_for(&self, test: impl Fn(&State<V>) -> bool) {
        // The wait fails only when the sender is gone, and `self` holds the sender.
        drop(self.0.subscribe().wait_for(test).await);
    }
}

impl<V> Default for Store<V> {
    fn default() -> Self {
        Self(Arc::new(watch::Sender::new(State {
            entries: BTreeMap::new(),
            first_list: FirstList::Pending,
            outage: None,
            newest: 0,
        })))
    }
}

impl<V> Clone for Store<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V> fmt::Debug for Store<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
