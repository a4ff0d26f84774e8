//! A store of whole objects, with links between them and listeners for their changes.

mod links;
mod packed;
mod shared;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use serde_json::Value;

pub use self::links::Link;
use self::links::Links;
pub use self::shared::Caches;
use self::shared::{Feed, RunningFeed};
use crate::{Api, Error, Json, Key};

/// How long a writer waits for the watch to show its write.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(2);

/// An object that came, changed or went. The cache already shows the result.
#[derive(Debug)]
#[non_exhaustive]
pub struct Change<'a> {
    /// Its key.
    pub key: &'a Key,
    /// Whether the cache has it now.
    pub exists: bool,
    /// Its last known state.
    pub object: &'a Value,
    /// The links that it gained or lost.
    pub links: &'a [Link],
}

type Listener = Box<dyn Fn(&Change<'_>) + Send + Sync>;
type FailureListener = Box<dyn Fn(&str) + Send>;
type Linker = Box<dyn Fn(&Value) -> Vec<Link> + Send + Sync>;

/// A local copy of a collection, without `managedFields`, from [`Caches::open`].
///
/// The objects are shared with other caches. The links and listeners are this one's own, and are in
/// force from [`attach`](Self::attach) until [`close`](Self::close).
pub struct Cache {
    api: Api,
    feed: Arc<Feed>,
    /// Keeps the watch running until the cache is closed.
    watch: Mutex<Option<Arc<RunningFeed>>>,
    on_failure: Mutex<Option<FailureListener>>,
    links: RwLock<Links>,
    linkers: RwLock<Vec<Linker>>,
    listeners: RwLock<Vec<Listener>>,
}

impl Cache {
    fn new(api: Api, watch: Arc<RunningFeed>) -> Self {
        Self {
            api,
            feed: watch.feed.clone(),
            watch: Mutex::new(Some(watch)),
            on_failure: Mutex::default(),
            links: RwLock::default(),
            linkers: RwLock::default(),
            listeners: RwLock::default(),
        }
    }

    /// The calls on the same resource.
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// Indexes objects by what they refer to. Call it before [`attach`](Self::attach).
    pub fn link_by(&self, links_of: impl Fn(&Value) -> Vec<Link> + Send + Sync + 'static) {
        write(&self.linkers).push(Box::new(links_of));
    }

    /// Calls `listener` on every change. It may read any cache, and must not block.
    pub fn on_change(&self, listener: impl Fn(&Change<'_>) + Send + Sync + 'static) {
        write(&self.listeners).push(Box::new(listener));
    }

    /// Shows the links and listeners each object that is there already, and from then on each
    /// change. `on_failure` is told when the watch behind them breaks.
    pub async fn attach(self: &Arc<Self>, on_failure: impl Fn(&str) + Send + 'static) {
        if read(&self.linkers).is_empty() && read(&self.listeners).is_empty() {
            return;
        }
        *lock(&self.on_failure) = Some(Box::new(on_failure));
        lock(&self.feed.caches).push(self.clone());

        for key in self.keys() {
            self.replay(&key);
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Drops the listeners, and ends the watch unless another open cache shares it. An attached
    /// cache lives until then.
    pub fn close(&self) {
        lock(&self.feed.caches).retain(|cache| !std::ptr::eq(&**cache, self));
        write(&self.listeners).clear();
        write(&self.linkers).clear();
        lock(&self.watch).take();
    }

    /// Shows one object that was there before the cache was attached.
    fn replay(&self, key: &Key) {
        // The feed holds this lock while it reports a change, so an older state cannot be shown
        // after a newer one.
        let _in_order = lock(&self.feed.caches);
        if let Some(object) = self.get(key) {
            self.notify(&Arc::new(key.clone()), &object, true);
        }
    }

    /// Brings the links up to date, and then calls the listeners.
    fn notify(&self, key: &Arc<Key>, object: &Value, exists: bool) {
        let mut links = BTreeSet::new();
        if exists {
            for links_of in read(&self.linkers).iter() {
                links.extend(links_of(object));
            }
        }
        let links = write(&self.links).put(key, links);

        let change = Change {
            key,
            exists,
            object,
            links: &links,
        };
        for listener in read(&self.listeners).iter() {
            listener(&change);
        }
    }

    /// Waits for the first complete list. Until then, that an object is absent means nothing.
    ///
    /// It fails if the server refuses the list.
    pub async fn listed(&self) -> Result<(), Error> {
        self.feed.store.listed().await
    }

    /// Waits briefly until the cache shows a write, so that the writer does not act on the older
    /// state again.
    pub async fn catch_up(&self, written: &Value) {
        let shown = self.feed.store.reached(written.version());
        if tokio::time::timeout(CATCH_UP_TIMEOUT, shown).await.is_err() {
            tracing::debug!("the watch of {} lags", self.api.resource().plural);
        }
    }

    /// A copy of an object.
    pub fn get(&self, key: &Key) -> Option<Value> {
        self.feed.store.get(&key.to_string())?.parse()
    }

    /// A copy of an object that has only its `metadata`, which costs much less.
    pub fn metadata(&self, key: &Key) -> Option<Value> {
        self.feed.store.get(&key.to_string())?.parse_metadata()
    }

    /// A copy of an object, as the [`Api`]'s interceptor leaves it.
    pub async fn read(&self, key: &Key) -> Result<Option<Value>, Error> {
        self.api.as_read(self.get(key)).await
    }

    /// Whether there is such an object.
    pub fn contains(&self, key: &Key) -> bool {
        self.feed.store.get(&key.to_string()).is_some()
    }

    /// Every key, in order.
    pub fn keys(&self) -> Vec<Key> {
        let mut keys = self.keys_with_prefix("");
        // As text, `a-b/x` sorts before `a/x`.
        keys.sort();
        keys
    }

    /// The keys in one namespace, in order.
    pub fn keys_in(&self, namespace: &str) -> Vec<Key> {
        self.keys_with_prefix(&Key::new(namespace, "").to_string())
    }

    fn keys_with_prefix(&self, prefix: &str) -> Vec<Key> {
        self.feed
            .store
            .map_prefixed(prefix, |key, _| match key.split_once('/') {
                Some((namespace, name)) => Key::new(namespace, name),
                None => Key::cluster(key),
            })
    }

    /// The links that an object has.
    pub fn links_of(&self, key: &Key) -> Vec<Link> {
        read(&self.links)
            .of
            .get(key)
            .map(|links| links.iter().map(|link| Link::clone(link)).collect())
            .unwrap_or_default()
    }

    /// The objects that have a link.
    pub fn linking(&self, link: &Link) -> Vec<Key> {
        read(&self.links)
            .to
            .get(link)
            .into_iter()
            .flatten()
            .map(|key| Key::clone(key))
            .collect()
    }

    /// How many objects have a link.
    pub fn count_linking(&self, link: &Link) -> usize {
        read(&self.links).to.get(link).map_or(0, BTreeSet::len)
    }

    /// The first of the objects that have a link.
    pub fn first_linking(&self, link: &Link) -> Option<Key> {
        read(&self.links)
            .to
            .get(link)?
            .first()
            .map(|key| Key::clone(key))
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache")
            .field("api", &self.api)
            .finish_non_exhaustive()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn read<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

fn write<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}
