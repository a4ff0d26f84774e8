//! Keeps a cache up to date.

use std::{collections::BTreeSet, convert::Infallible, pin::pin};

use futures_util::StreamExt;
use kube::runtime::{
    WatchStreamExt,
    watcher::{self, Event},
};
use serde_json::Value;

use super::{Cache, Change, Scope, read, store::Entry, version_of, watched::Watched, write};
use crate::{Key, error::with_causes};

/// A page is held as parsed trees, so its size sets the peak of memory.
const PAGE_SIZE: u32 = 50;

impl Cache {
    /// Lists and watches for as long as it is polled, and starts over with backoff after an error.
    pub async fn follow(&self) -> Infallible {
        let (client, resource) = (self.api.client.clone(), self.api.resource());
        let Scope { namespace, labels, fields } = self.scope.clone();
        let api = match namespace {
            Some(namespace) => kube::Api::<Watched>::namespaced_with(client, &namespace, resource),
            None => kube::Api::all_with(client, resource),
        };
        let config = watcher::Config { label_selector: labels, field_selector: fields, ..Default::default() };
        let mut events = pin!(watcher::watcher(api, config.page_size(PAGE_SIZE)).default_backoff());
        let mut unlisted = BTreeSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => unlisted = self.keys().into_iter().collect(),
                Ok(Event::InitApply(listed)) => {
                    unlisted.remove(&Key::of(&listed.object));
                    self.store(listed.object);
                }
                Ok(Event::InitDone) => {
                    let gone = std::mem::take(&mut unlisted).into_iter().filter_map(|key| self.get(&key));
                    gone.for_each(|object| self.publish(&object, None));
                    self.listing.send_replace(Some(Ok(())));
                }
                Ok(Event::Apply(changed)) => self.store(changed.object),
                Ok(Event::Delete(gone)) => self.publish(&gone.object, None),
                Err(error) => self.note(&error),
            }
            // A long list is ready all at once, and must not starve the thread's other tasks.
            tokio::task::coop::consume_budget().await;
        }
        std::future::pending().await
    }

    fn note(&self, error: &watcher::Error) {
        let plural = &self.api.resource().plural;
        match error {
            watcher::Error::WatchError(status) if status.code == 410 => {
                tracing::debug!("listing {plural} again")
            }
            watcher::Error::InitialListFailed(kube::Error::Api(status))
                if matches!(status.code, 401 | 403 | 404) && self.listing.borrow().is_none() =>
            {
                self.listing.send_replace(Some(Err(status.clone())));
            }
            _ => tracing::warn!("cannot follow {plural}, and will try again: {}", with_causes(error)),
        }
    }

    fn store(&self, mut object: Value) {
        let version = version_of(&object);
        let known = read(&self.store).objects.get(&Key::of(&object)).map(|entry| entry.version);
        if version != 0 && known == Some(version) {
            return;
        }
        // The items of a list come without these.
        object["apiVersion"] = self.api.resource().api_version.as_ref().into();
        object["kind"] = self.api.resource().kind.as_ref().into();
        let links: BTreeSet<_> = read(&self.linkers).iter().flat_map(|links_of| links_of(&object)).collect();
        // A copy of the exact size: shrinking the buffer in place would leave a hole beside every object.
        let json = serde_json::to_string(&object).unwrap_or_default().as_str().into();
        self.publish(&object, Some(Entry { json, version, links: links.into_iter().collect() }));
    }

    fn publish(&self, object: &Value, entry: Option<Entry>) {
        let (key, version) = (Key::of(object), version_of(object));
        let links = write(&self.store).put(&key, entry);
        self.newest.send_if_modified(|newest| std::mem::replace(newest, version.max(*newest)) < version);
        let change = Change { key: &key, object, links: &links };
        read(&self.listeners).iter().for_each(|listener| listener(&change));
    }
}
