//! A watch of the host, kept in memory in a compact form.

mod outage;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Bound;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures_util::StreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use self::outage::Outage;
use super::root_cause;

const SYNC_TIMEOUT: Duration = Duration::from_secs(60);
/// Short and fixed: until the watch is back, revocations and deletions go unseen.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// For each object of one kind, the little that we need of it, under the key `NAME` or
/// `NAMESPACE/NAME`.
///
/// kube's reflector would keep whole objects, and cannot find the keys with a given prefix without
/// a scan.
pub(crate) struct Mirror<V> {
    what: &'static str,
    state: Arc<watch::Sender<State<V>>>,
}

struct State<V> {
    entries: BTreeMap<String, V>,
    synced: bool,
    outage: Option<Outage>,
}

impl<V> Clone for Mirror<V> {
    fn clone(&self) -> Self {
        Self {
            what: self.what,
            state: self.state.clone(),
        }
    }
}

impl<V: Clone + PartialEq + Send + Sync + 'static> Mirror<V> {
    /// An empty mirror. `what` names its objects in messages.
    pub(crate) fn new(what: &'static str) -> Self {
        Self {
            what,
            state: Arc::new(watch::Sender::new(State {
                entries: BTreeMap::new(),
                synced: false,
                outage: None,
            })),
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<V> {
        self.state.borrow().entries.get(key).cloned()
    }

    /// The entries whose keys start with `prefix`, in order.
    pub(crate) fn with_prefix(&self, prefix: &str) -> Vec<(String, V)> {
        let state = self.state.borrow();
        let from_prefix = state
            .entries
            .range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        let matching = from_prefix.take_while(|(key, _)| key.starts_with(prefix));
        matching
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    /// Waits until what is at `key` passes `test`. The caller sets the deadline.
    pub(crate) async fn until(&self, key: &str, test: impl Fn(Option<&V>) -> bool) {
        // It cannot fail, since we hold the sender.
        drop(
            self.state
                .subscribe()
                .wait_for(|state| test(state.entries.get(key)))
                .await,
        );
    }

    /// Waits for the first complete list.
    pub(crate) async fn synced(&self) -> Result<()> {
        let mut state = self.state.subscribe();
        if tokio::time::timeout(SYNC_TIMEOUT, state.wait_for(|state| state.synced))
            .await
            .is_err()
        {
            let problem = self
                .state
                .borrow()
                .outage
                .as_ref()
                .map(|outage| outage.problem.clone());
            bail!(
                "cannot watch {}: {}",
                self.what,
                problem
                    .as_deref()
                    .unwrap_or("the host did not answer in time")
            );
        }
        Ok(())
    }

    /// Why the entries cannot be trusted, if the watch has been failing for a while.
    pub(crate) fn staleness(&self) -> Option<String> {
        let state = self.state.borrow();
        let outage = state
            .outage
            .as_ref()
            .filter(|outage| outage.is_lasting(Instant::now()))?;
        Some(format!("cannot watch {}: {}", self.what, outage.problem))
    }

    /// Follows the host for ever. `digest` picks what to keep of an object, if anything. `changed`
    /// is called with the key of each entry that has changed, once the change can be read.
    pub(crate) async fn follow<K>(
        self,
        api: Api<K>,
        config: watcher::Config,
        digest: impl Fn(K) -> Option<V>,
        changed: impl Fn(&str),
    ) where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let mut events = pin!(watcher::watcher(api, config));
        let mut listed = BTreeMap::new();
        while let Some(event) = events.next().await {
            match &event {
                Ok(event) => self.note_event(event),
                Err(error) => self.note_failure(error),
            }
            let changes = match event {
                Ok(Event::Apply(object)) => self.set(key(&object), digest(object)),
                Ok(Event::Delete(object)) => self.set(key(&object), None),
                Ok(Event::Init) => {
                    listed.clear();
                    continue;
                }
                Ok(Event::InitApply(object)) => {
                    let key = key(&object);
                    listed.extend(digest(object).map(|value| (key, value)));
                    continue;
                }
                Ok(Event::InitDone) => self.replace(std::mem::take(&mut listed)),
                Err(_) => {
                    tokio::time::sleep(RETRY_PAUSE).await;
                    continue;
                }
            };
            changes.iter().for_each(|key| changed(key));
        }
    }

    fn set(&self, key: String, value: Option<V>) -> Vec<String> {
        let changed = self.state.send_if_modified(|state| match value {
            Some(value) => state.entries.insert(key.clone(), value.clone()) != Some(value),
            None => state.entries.remove(&key).is_some(),
        });
        Vec::from_iter(changed.then_some(key))
    }

    fn replace(&self, entries: BTreeMap<String, V>) -> Vec<String> {
        let mut changes = Vec::new();
        self.state.send_modify(|state| {
            let gone = state
                .entries
                .keys()
                .filter(|key| !entries.contains_key(*key));
            let different = entries
                .iter()
                .filter(|(key, value)| state.entries.get(*key) != Some(value));
            changes = gone.chain(different.map(|(key, _)| key)).cloned().collect();
            (state.entries, state.synced) = (entries, true);
        });
        changes
    }

    /// Logs a problem when it starts, and not each time that it recurs.
    fn note_failure(&self, error: &watcher::Error) {
        let (problem, now) = (root_cause(error).to_string(), Instant::now());
        self.state.send_modify(|state| {
            let earlier = state.outage.as_ref();
            if !earlier.is_some_and(|earlier| earlier.goes_on(now) && earlier.problem == problem) {
                tracing::warn!(
                    "the watch of {} was interrupted, and is retried: {problem}",
                    self.what
                );
            }
            state.outage = Some(Outage::after(earlier, problem, now));
        });
    }

    fn note_event<K>(&self, event: &Event<K>) {
        self.state.send_if_modified(|state| {
            match (event, &mut state.outage) {
                (Event::Init | Event::InitApply(_), Some(outage)) => outage.is_listing = true,
                _ => state.outage = None,
            }
            false
        });
    }
}

fn key(object: &impl Resource) -> String {
    match object.namespace() {
        Some(namespace) => format!("{namespace}/{}", object.name_any()),
        None => object.name_any(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(pairs: &[(&str, u8)]) -> BTreeMap<String, u8> {
        pairs
            .iter()
            .map(|&(key, value)| (key.to_owned(), value))
            .collect()
    }

    #[test]
    fn a_new_list_reports_what_the_watch_missed() {
        let mirror = Mirror::new("numbers");
        mirror.replace(entries(&[("gone", 1), ("same", 1), ("changed", 1)]));
        assert_eq!(
            mirror.replace(entries(&[("same", 1), ("changed", 2), ("new", 1)])),
            ["gone", "changed", "new"]
        );
        assert!(mirror.set("same".into(), Some(1)).is_empty());
        assert_eq!(mirror.get("gone"), None);
    }

    #[test]
    fn a_prefix_finds_no_neighbours() {
        let mirror = Mirror::new("numbers");
        mirror.replace(entries(&[
            ("a", 0),
            ("a--x", 1),
            ("a--y", 2),
            ("a-b--x", 3),
            ("aa--x", 4),
        ]));
        assert_eq!(
            mirror.with_prefix("a--"),
            [("a--x".into(), 1), ("a--y".into(), 2)]
        );
    }
}
