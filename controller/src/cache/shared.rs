//! Caches of the same objects share one watch, which ends with the last of them.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::packed::{Packed, Packer};
use super::{Cache, lock};
use crate::{Api, Key, Observer, Priority, Resource, Scope, Store, Update, Watch};

const PAGE_SIZE: u32 = 50;

/// The watches on one API server.
#[derive(Default)]
pub struct Caches(Mutex<HashMap<(Resource, Scope), Weak<RunningFeed>>>);

/// A feed with the task that fills it. The watch ends when the last cache lets go of this.
pub(super) struct RunningFeed {
    pub(super) feed: Arc<Feed>,
    _task: AbortOnDropHandle<()>,
}

/// One store, and the caches that are told of its changes.
#[derive(Default)]
pub(super) struct Feed {
    pub(super) store: Store<Packed>,
    packer: Mutex<Packer>,
    /// Locked while a change is reported, so that each cache sees an object's states in order.
    pub(super) caches: Mutex<Vec<Arc<Cache>>>,
}

impl Caches {
    /// A new cache, whose watch starts now unless an open cache has the same. Call it within a
    /// tokio runtime.
    pub fn open(&self, api: Api, scope: Scope) -> Arc<Cache> {
        let mut feeds = lock(&self.0);
        feeds.retain(|_, feed| feed.strong_count() > 0);
        let known = feeds
            .entry((api.resource().clone(), scope.clone()))
            .or_default();

        let running = known
            .upgrade()
            .unwrap_or_else(|| Arc::new(RunningFeed::start(&api, scope)));
        *known = Arc::downgrade(&running);
        Arc::new(Cache::new(api, running))
    }
}

impl RunningFeed {
    fn start(api: &Api, scope: Scope) -> Self {
        let feed = Arc::<Feed>::default();
        let watch = Watch {
            api: api.clone(),
            scope,
            page_size: PAGE_SIZE,
            priority: Priority::Thrift,
        };
        let task = tokio::spawn(feed.store.clone().follow(watch, feed.clone()));
        Self {
            feed,
            _task: AbortOnDropHandle::new(task),
        }
    }
}

impl Observer<Packed> for Arc<Feed> {
    fn digest(&self, object: &Value) -> Option<Packed> {
        Some(lock(&self.packer).pack(object))
    }

    fn changed(&self, update: Update<'_, Packed>) {
        // The last known state stands in for an object that went while no watch was open.
        let missed = update.earlier.filter(|_| update.object.is_none());
        let missed = missed.and_then(|packed| packed.parse());
        let Some(object) = update.object.or(missed.as_ref()) else {
            return;
        };
        let key = Arc::new(Key::of(object));
        for cache in lock(&self.caches).iter() {
            cache.notify(&key, object, update.exists);
        }
    }

    fn failed(&self, problem: &str) {
        for cache in lock(&self.caches).iter() {
            if let Some(on_failure) = &*lock(&cache.on_failure) {
                on_failure(problem);
            }
        }
    }
}

impl fmt::Debug for Caches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(lock(&self.0).keys()).finish()
    }
}
