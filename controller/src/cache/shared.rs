//! Caches of the same objects share one watch, which ends with the last of them.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, Weak},
};

use tokio_util::task::AbortOnDropHandle;

use super::{Cache, Scope, feed::Feed, lock};
use crate::{Api, Resource};

/// The watches on one API server.
#[derive(Default)]
pub struct Caches(Mutex<HashMap<(Resource, Scope), Weak<Watch>>>);

pub(super) struct Watch {
    pub(super) feed: Arc<Feed>,
    _task: AbortOnDropHandle<()>,
}

impl Caches {
    /// A new cache, whose watch starts now unless an open cache has the same. Call it within a
    /// tokio runtime.
    pub fn open(&self, api: Api, scope: Scope) -> Arc<Cache> {
        let mut watches = lock(&self.0);
        watches.retain(|_, watch| watch.strong_count() > 0);
        let shared = watches
            .entry((api.resource().clone(), scope.clone()))
            .or_default();
        let watch = shared.upgrade().unwrap_or_else(|| {
            let feed = Arc::<Feed>::default();
            let task = tokio::spawn(feed.clone().follow(
                api.client.clone(),
                api.resource().clone(),
                scope,
            ));
            Arc::new(Watch {
                feed,
                _task: AbortOnDropHandle::new(task),
            })
        });
        *shared = Arc::downgrade(&watch);
        Arc::new(Cache::new(api, watch))
    }
}

impl fmt::Debug for Caches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(lock(&self.0).keys()).finish()
    }
}
