//! One list and watch, and the objects as text. Any number of caches may draw on it.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::{Arc, Mutex, RwLock},
};

use futures_util::StreamExt;
use kube::{
    core::Status,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde_json::Value;
use tokio::sync::watch;

use super::{Cache, Scope, lock, read, version_of, watched::Watched, write};
use crate::{Key, Resource, error::with_causes};

/// A page is held as parsed trees, so its size sets the peak of memory.
const PAGE_SIZE: u32 = 50;

#[derive(Default)]
pub(super) struct Feed {
    pub(super) objects: RwLock<BTreeMap<Key, Entry>>,
    /// Locked while a change is stored and told, so that each cache sees an object's states in
    /// order.
    pub(super) caches: Mutex<Vec<Arc<Cache>>>,
    pub(super) listing: watch::Sender<Option<Result<(), Box<Status>>>>,
    pub(super) newest: watch::Sender<u64>,
}

pub(super) struct Entry {
    /// A tenth of the memory of a parsed tree.
    json: Box<str>,
    version: u64,
}

impl Feed {
    pub(super) fn get(&self, key: &Key) -> Option<Value> {
        serde_json::from_str(&read(&self.objects).get(key)?.json).ok()
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        read(&self.objects).keys().cloned().collect()
    }

    /// Lists and watches for as long as it is polled, and starts over with backoff after an error.
    pub(super) async fn follow(
        self: Arc<Self>,
        client: kube::Client,
        resource: Resource,
        scope: Scope,
    ) {
        let Scope {
            namespace,
            labels,
            fields,
        } = scope;
        let api = match namespace {
            Some(namespace) => kube::Api::<Watched>::namespaced_with(client, &namespace, &resource),
            None => kube::Api::all_with(client, &resource),
        };
        let config = watcher::Config {
            label_selector: labels,
            field_selector: fields,
            ..Default::default()
        };
        let mut events = pin!(watcher::watcher(api, config.page_size(PAGE_SIZE)).default_backoff());
        let mut unlisted = BTreeSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => unlisted = self.keys().into_iter().collect(),
                Ok(Event::InitApply(listed)) => {
                    unlisted.remove(&Key::of(&listed.object));
                    self.store(&resource, listed.object);
                }
                Ok(Event::InitDone) => {
                    let gone = std::mem::take(&mut unlisted)
                        .into_iter()
                        .filter_map(|key| self.get(&key));
                    gone.for_each(|object| self.publish(&object, None));
                    self.listing.send_replace(Some(Ok(())));
                }
                Ok(Event::Apply(changed)) => self.store(&resource, changed.object),
                Ok(Event::Delete(gone)) => self.publish(&gone.object, None),
                Err(error) => self.note(&resource.plural, &error),
            }
            // A long list is ready all at once, and must not starve the thread's other tasks.
            tokio::task::coop::consume_budget().await;
        }
    }

    fn note(&self, plural: &str, error: &watcher::Error) {
        let has_listed = matches!(*self.listing.borrow(), Some(Ok(())));
        match error {
            watcher::Error::WatchError(status) if status.code == 410 => {
                tracing::debug!("listing {plural} again")
            }
            // With the other codes, a server asks for patience.
            watcher::Error::InitialListFailed(kube::Error::Api(status))
                if !has_listed && !matches!(status.code, 410 | 429 | 503 | 504) =>
            {
                self.listing.send_replace(Some(Err(status.clone())));
            }
            _ => {
                let trouble = format!(
                    "cannot follow {plural}, and will try again: {}",
                    with_causes(error)
                );
                tracing::warn!("{trouble}");
                let caches = lock(&self.caches);
                caches
                    .iter()
                    .filter_map(|cache| cache.monitor.get())
                    .for_each(|monitor| monitor.fail(&trouble));
            }
        }
    }

    fn store(&self, resource: &Resource, mut object: Value) {
        let version = version_of(&object);
        let known = read(&self.objects)
            .get(&Key::of(&object))
            .map(|entry| entry.version);
        if version != 0 && known == Some(version) {
            return;
        }
        // The items of a list come without these.
        object["apiVersion"] = resource.api_version.as_ref().into();
        object["kind"] = resource.kind.as_ref().into();
        // A copy of the exact size: shrinking the buffer in place would leave a hole beside every
        // object.
        let json = serde_json::to_string(&object)
            .unwrap_or_default()
            .as_str()
            .into();
        self.publish(&object, Some(Entry { json, version }));
    }

    fn publish(&self, object: &Value, entry: Option<Entry>) {
        let (key, version, exists) = (Key::of(object), version_of(object), entry.is_some());
        let caches = lock(&self.caches);
        match entry {
            Some(entry) => write(&self.objects).insert(key.clone(), entry),
            None => write(&self.objects).remove(&key),
        };
        caches
            .iter()
            .for_each(|cache| cache.tell(&key, object, exists));
        self.newest
            .send_if_modified(|newest| std::mem::replace(newest, version.max(*newest)) < version);
    }
}
