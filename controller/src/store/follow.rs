//! The list and watch that fill a store.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt};
use kube::core::{DynamicResourceScope, PartialObjectMeta};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use serde_json::Value;

use super::outage::Outage;
use super::{FirstList, Store};
use crate::{Api, Json, Key, Resource, Scope, Untyped, with_causes};

const PROMPT_PAUSE: Duration = Duration::from_secs(1);

/// What to follow, and how.
#[derive(Debug)]
pub struct Watch {
    /// The resource, and the client for it.
    pub api: Api,
    /// Which of its objects.
    pub scope: Scope,
    /// A page is held as parsed trees, so its size sets the peak of memory.
    pub page_size: u32,
    /// What matters more.
    pub priority: Priority,
}

/// What a watch is tuned for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// For a store that authorizes. A failure is retried every second and always logged, and a new
    /// list takes the place of the old one at once, so nobody sees new rights beside revoked ones.
    Freshness,
    /// For one of many clients, with large objects. Retries back off, a list is applied as its
    /// pages come, and a refusal of the first list is left to whoever waits for [`Store::listed`].
    Thrift,
}

/// Says what a [`Store`] keeps, and learns of its changes.
pub trait Observer<V>: Send + Sync {
    /// What to keep of an object, if anything.
    fn digest(&self, object: &Value) -> Option<V>;

    /// Called once the store shows the change. It may read any store, and must not block.
    fn changed(&self, update: Update<'_, V>);

    /// Called for each failure of the watch, which has been logged and will be tried again.
    fn failed(&self, _problem: &str) {}
}

/// An entry that came, changed or went.
#[derive(Debug)]
pub struct Update<'a, V> {
    /// Its key.
    pub key: &'a str,
    /// Whether the store has it now.
    pub exists: bool,
    /// The object as the server sent it. `None` if it went while no watch was open, or if a whole list
    /// was applied at once.
    pub object: Option<&'a Value>,
    /// What the store had before.
    pub earlier: Option<V>,
}

impl<V: Clone + PartialEq + Send + Sync> Store<V> {
    /// Lists and watches for as long as it is polled.
    pub async fn follow(self, watch: Watch, observer: impl Observer<V>) {
        let resource = watch.api.resource();

        let config = watcher::Config {
            label_selector: watch.scope.labels.clone(),
            field_selector: watch.scope.fields.clone(),
            page_size: Some(watch.page_size),
            ..Default::default()
        };
        let events = if watch.api.is_metadata_only {
            watcher::watcher(api_of(&watch), config)
                .map_ok(metadata_as_untyped)
                .boxed()
        } else {
            watcher::watcher(api_of(&watch), config).boxed()
        };
        let mut events = match watch.priority {
            Priority::Freshness => events.boxed(),
            Priority::Thrift => events.default_backoff().boxed(),
        };

        let mut follower = Follower {
            store: &self,
            observer: &observer,
            resource,
            priority: watch.priority,
            unlisted: BTreeSet::new(),
            listed: BTreeMap::new(),
        };
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => follower.take(event),
                Err(error) => {
                    follower.note_failure(&error);
                    if watch.priority == Priority::Freshness {
                        tokio::time::sleep(PROMPT_PAUSE).await;
                    }
                }
            }
            // A long list is ready all at once, and must not starve the thread's other tasks.
            tokio::task::coop::consume_budget().await;
        }
    }
}

fn api_of<K>(watch: &Watch) -> kube::Api<K>
where
    K: kube::Resource<DynamicType = Resource, Scope = DynamicResourceScope>,
{
    let client = watch.api.client().clone();
    match &watch.scope.namespace {
        Some(namespace) => kube::Api::namespaced_with(client, namespace, watch.api.resource()),
        None => kube::Api::all_with(client, watch.api.resource()),
    }
}

fn metadata_as_untyped(event: Event<PartialObjectMeta<Untyped>>) -> Event<Untyped> {
    match event {
        Event::Init => Event::Init,
        Event::InitApply(listed) => Event::InitApply(Untyped::of(listed.metadata)),
        Event::InitDone => Event::InitDone,
        Event::Apply(changed) => Event::Apply(Untyped::of(changed.metadata)),
        Event::Delete(gone) => Event::Delete(Untyped::of(gone.metadata)),
    }
}

struct Follower<'a, V> {
    store: &'a Store<V>,
    observer: &'a dyn Observer<V>,
    resource: &'a Resource,
    priority: Priority,
    /// The keys that a new list has not named yet. Those that it never names are gone.
    unlisted: BTreeSet<String>,
    /// A new list that is held back until it is complete.
    listed: BTreeMap<String, V>,
}

impl<V: Clone + PartialEq> Follower<'_, V> {
    fn take(&mut self, event: Event<Untyped>) {
        self.note_answer(matches!(event, Event::Init | Event::InitApply(_)));
        let is_held_back = self.priority == Priority::Freshness;
        match event {
            Event::Init if is_held_back => self.listed.clear(),
            Event::Init => {
                let keys = self.store.map_prefixed("", |key, _| key.to_owned());
                self.unlisted = keys.into_iter().collect();
            }
            Event::InitApply(listed) if is_held_back => {
                let (key, object) = self.complete(listed);
                self.listed
                    .extend(self.observer.digest(&object).map(|value| (key, value)));
            }
            Event::InitApply(changed) | Event::Apply(changed) => {
                let (key, object) = self.complete(changed);
                self.unlisted.remove(&key);
                self.set(&key, self.observer.digest(&object), Some(&object));
            }
            Event::Delete(gone) => {
                let (key, object) = self.complete(gone);
                self.set(&key, None, Some(&object));
            }
            Event::InitDone => {
                if is_held_back {
                    self.replace_all();
                }
                for key in std::mem::take(&mut self.unlisted) {
                    self.set(&key, None, None);
                }
                self.store
                    .0
                    .send_modify(|state| state.first_list = FirstList::Complete);
            }
        }
    }

    /// An object's key, and the object with the type that the items of a list come without.
    fn complete(&self, Untyped { mut object, .. }: Untyped) -> (String, Value) {
        object["apiVersion"] = self.resource.api_version.as_ref().into();
        object["kind"] = self.resource.kind.as_ref().into();
        (Key::of(&object).to_string(), object)
    }

    fn replace_all(&mut self) {
        let mut old = std::mem::take(&mut self.listed);
        let mut changed = Vec::new();
        self.store.0.send_modify(|state| {
            std::mem::swap(&mut state.entries, &mut old);
            let gone = old.keys().filter(|key| !state.entries.contains_key(*key));
            changed.extend(gone.map(|key| (key.clone(), false)));
            let different = state
                .entries
                .iter()
                .filter(|(key, value)| old.get(*key) != Some(value));
            changed.extend(different.map(|(key, _)| (key.clone(), true)));
        });
        for (key, exists) in changed {
            self.observer.changed(Update {
                key: &key,
                exists,
                object: None,
                earlier: old.remove(&key),
            });
        }
    }

    fn set(&self, key: &str, value: Option<V>, object: Option<&Value>) {
        let exists = value.is_some();
        let mut earlier = None;
        let has_changed = self.store.0.send_if_modified(|state| {
            earlier = match &value {
                Some(value) => state.entries.insert(key.to_owned(), value.clone()),
                None => state.entries.remove(key),
            };
            earlier != value
        });
        if has_changed {
            self.observer.changed(Update {
                key,
                exists,
                object,
                earlier,
            });
        }

        // Last, so that whoever waits for this version finds the observer's work done.
        let version = object.map_or(0, Json::version);
        self.store.0.send_if_modified(|state| {
            let is_newer = version > state.newest;
            state.newest = state.newest.max(version);
            is_newer
        });
    }

    /// The start of a list proves nothing yet, since the list may fail. Any other event ends an
    /// outage.
    fn note_answer(&self, is_listing: bool) {
        self.store.0.send_if_modified(|state| {
            match &mut state.outage {
                Some(outage) if is_listing => outage.is_listing = true,
                outage => *outage = None,
            }
            false
        });
    }

    fn note_failure(&self, error: &watcher::Error) {
        let plural = &self.resource.plural;
        let problem = with_causes(error);
        let now = Instant::now();
        let mut is_new = false;
        let mut is_refusal = false;
        self.store.0.send_modify(|state| {
            let earlier = state.outage.as_ref();
            is_new =
                !earlier.is_some_and(|earlier| earlier.goes_on(now) && earlier.problem == problem);
            state.outage = Some(Outage::after(earlier, problem.clone(), now));

            // With the codes that are left out, a server asks for patience.
            if let watcher::Error::InitialListFailed(kube::Error::Api(status)) = error
                && !matches!(status.code, 410 | 429 | 503 | 504)
                && !matches!(state.first_list, FirstList::Complete)
            {
                state.first_list = FirstList::Refused(status.clone());
                is_refusal = true;
            }
        });

        let has_expired = matches!(error, watcher::Error::WatchError(status) if status.code == 410);
        if has_expired || (is_refusal && self.priority == Priority::Thrift) {
            tracing::debug!("listing {plural} again: {problem}");
            return;
        }
        if is_new {
            tracing::warn!("the watch of {plural} was interrupted, and is retried: {problem}");
        }
        self.observer.failed(&format!(
            "cannot follow {plural}, and will try again: {problem}"
        ));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use serde_json::json;

    use super::*;

    #[derive(Default)]
    struct Numbers(Mutex<Vec<String>>);

    impl Observer<u64> for Numbers {
        fn digest(&self, object: &Value) -> Option<u64> {
            object["number"].as_u64()
        }

        fn changed(&self, update: Update<'_, u64>) {
            self.0.lock().unwrap().push(update.key.to_owned());
        }
    }

    /// Passes one whole list through, and returns the keys that changed.
    fn list(priority: Priority, store: &Store<u64>, items: &[(&str, u64)]) -> Vec<String> {
        let observer = Numbers::default();
        let mut follower = Follower {
            store,
            observer: &observer,
            resource: &Resource::cluster("v1", "Number", "numbers"),
            priority,
            unlisted: BTreeSet::new(),
            listed: BTreeMap::new(),
        };
        follower.take(Event::Init);
        for (name, number) in items {
            let object = json!({"metadata": {"name": name}, "number": number});
            follower.take(Event::InitApply(serde_json::from_value(object).unwrap()));
        }
        if priority == Priority::Freshness {
            assert!(observer.0.lock().unwrap().is_empty());
        }
        follower.take(Event::InitDone);
        observer.0.into_inner().unwrap()
    }

    #[test]
    fn a_new_list_reports_what_the_watch_missed() {
        for (priority, expected) in [
            (Priority::Freshness, ["gone", "changed", "new"]),
            (Priority::Thrift, ["changed", "new", "gone"]),
        ] {
            let store = Store::default();
            list(
                priority,
                &store,
                &[("gone", 1), ("same", 1), ("changed", 1)],
            );
            let changed = list(priority, &store, &[("same", 1), ("changed", 2), ("new", 1)]);
            assert_eq!(changed, expected);
            assert_eq!(store.get("gone"), None);
        }
    }

    #[test]
    fn a_prefix_finds_no_neighbours() {
        let store = Store::default();
        list(
            Priority::Freshness,
            &store,
            &[
                ("a", 0),
                ("a--x", 1),
                ("a--y", 2),
                ("a-b--x", 3),
                ("aa--x", 4),
            ],
        );
        assert_eq!(
            store.with_prefix("a--"),
            [("a--x".into(), 1), ("a--y".into(), 2)]
        );
    }
}
