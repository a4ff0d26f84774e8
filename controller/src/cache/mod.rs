mod follow;
mod store;
mod watched;

use std::{
    fmt,
    sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
    time::Duration,
};

use kube::core::Status;
use serde_json::Value;
use tokio::sync::watch;

use self::store::Store;
use crate::{Api, Error, Json, Key};

const ECHO_LIMIT: Duration = Duration::from_secs(2);

/// Which objects of a resource a [`Cache`] follows. By default, all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    /// One namespace.
    pub namespace: Option<String>,
    /// A label selector.
    pub labels: Option<String>,
    /// A field selector.
    pub fields: Option<String>,
}

/// Something that an object refers to, and by which it can be looked up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    /// The sort of thing referred to, such as `secrets`.
    pub resource: &'static str,
    /// Which one.
    pub key: Key,
}

impl Link {
    /// A link to `key` among `resource`.
    pub fn new(resource: &'static str, key: Key) -> Self {
        Self { resource, key }
    }
}

/// An object that came, changed or went. The cache already shows the result.
#[derive(Debug)]
#[non_exhaustive]
pub struct Change<'a> {
    /// Its key.
    pub key: &'a Key,
    /// Its last known state.
    pub object: &'a Value,
    /// The links that it gained or lost.
    pub links: &'a [Link],
}

type Listener = Box<dyn Fn(&Change<'_>) + Send + Sync>;
type Linker = Box<dyn Fn(&Value) -> Vec<Link> + Send + Sync>;

/// A local copy of a collection, without `managedFields`.
pub struct Cache {
    api: Api,
    scope: Scope,
    store: RwLock<Store>,
    linkers: RwLock<Vec<Linker>>,
    listeners: RwLock<Vec<Listener>>,
    listing: watch::Sender<Option<Result<(), Box<Status>>>>,
    newest: watch::Sender<u64>,
}

impl Cache {
    /// An empty cache, which [`follow`](Self::follow) fills.
    pub fn new(api: Api, scope: Scope) -> Self {
        let (store, linkers, listeners, listing, newest) = Default::default();
        Self { api, scope, store, linkers, listeners, listing, newest }
    }

    /// The calls on the same resource.
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// Indexes objects by what they refer to. Call it before [`follow`](Self::follow).
    pub fn link_by(&self, links_of: impl Fn(&Value) -> Vec<Link> + Send + Sync + 'static) {
        write(&self.linkers).push(Box::new(links_of));
    }

    /// Calls `listener` on every change from now on. It may read any cache, and must not block.
    pub fn on_change(&self, listener: impl Fn(&Change<'_>) + Send + Sync + 'static) {
        write(&self.listeners).push(Box::new(listener));
    }

    /// Waits for the first complete list. Until then, that an object is absent means nothing.
    ///
    /// It fails if the server does not allow or does not know the resource.
    pub async fn listed(&self) -> Result<(), Error> {
        let outcome =
            self.listing.subscribe().wait_for(Option::is_some).await.ok().and_then(|seen| seen.clone());
        outcome.unwrap_or(Ok(())).map_err(Error::Refused)
    }

    /// Waits briefly until the cache shows a write, so that the writer does not act on the older state again.
    pub async fn catch_up(&self, written: &Value) {
        let (version, mut newest) = (version_of(written), self.newest.subscribe());
        if tokio::time::timeout(ECHO_LIMIT, newest.wait_for(|newest| *newest >= version)).await.is_err() {
            tracing::debug!("the watch of {} lags", self.api.resource().plural);
        }
    }

    /// A copy of an object.
    pub fn get(&self, key: &Key) -> Option<Value> {
        serde_json::from_str(&read(&self.store).objects.get(key)?.json).ok()
    }

    /// Whether there is such an object.
    pub fn contains(&self, key: &Key) -> bool {
        read(&self.store).objects.contains_key(key)
    }

    /// Every key, in order.
    pub fn keys(&self) -> Vec<Key> {
        read(&self.store).objects.keys().cloned().collect()
    }

    /// The keys in one namespace, in order.
    pub fn keys_in(&self, namespace: &str) -> Vec<Key> {
        let store = read(&self.store);
        let keys = store.objects.range(Key::new(namespace, "")..).map(|(key, _)| key);
        keys.take_while(|key| key.namespace == namespace).cloned().collect()
    }

    /// The objects that have a link.
    pub fn linking(&self, link: &Link) -> Vec<Key> {
        read(&self.store).linked.get(link).into_iter().flatten().cloned().collect()
    }

    /// The first of the objects that have a link.
    pub fn first_linking(&self, link: &Link) -> Option<Key> {
        read(&self.store).linked.get(link)?.first().cloned()
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("api", &self.api).field("scope", &self.scope).finish_non_exhaustive()
    }
}

/// Zero where the server's versions are not numbers. They only ever save work here, and never decide a write.
fn version_of(object: &Value) -> u64 {
    object.text("metadata.resourceVersion").parse().unwrap_or(0)
}

fn read<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

fn write<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}
