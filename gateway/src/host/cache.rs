//! A watch of the host, kept in memory in a compact form.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use kubeveil_controller::{Json, Key, Observer, Priority, Resource, Scope, Store, Update, Watch};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::client::Client;

const SYNC_TIMEOUT: Duration = Duration::from_secs(60);
/// The gateway follows small objects, and many of them.
const PAGE_SIZE: u32 = 250;
/// The annotations of a large object may hold a copy of it.
const ANNOTATED_PAGE_SIZE: u32 = 25;

/// For each object in a scope, the little that we need of it. Clones share their state.
#[derive(Clone)]
pub(crate) struct Cache<V> {
    store: Store<V>,
    api: Arc<kubeveil_controller::Api>,
    scope: Arc<Scope>,
    page_size: u32,
}

impl<V: Clone + PartialEq + Send + Sync + 'static> Cache<V> {
    /// An empty cache, which [`follow`](Self::follow) fills.
    pub(crate) fn new(client: &Client, resource: &Resource, scope: Scope) -> Self {
        Self {
            store: Store::default(),
            api: client.api(resource).untyped().clone().into(),
            scope: scope.into(),
            page_size: PAGE_SIZE,
        }
    }

    /// For large objects, of which it reads the metadata alone.
    pub(crate) fn metadata_only(self) -> Self {
        Self {
            api: (*self.api).clone().metadata_only().into(),
            page_size: ANNOTATED_PAGE_SIZE,
            ..self
        }
    }

    /// Follows the host for ever. `digest` picks what to keep of an object, if anything. `changed`
    /// is called with the key of each entry that has changed, once the change can be read.
    pub(crate) fn follow<D, C>(
        &self,
        digest: D,
        changed: C,
    ) -> impl Future<Output = ()> + use<V, D, C>
    where
        D: Fn(&Value) -> Option<V> + Send + Sync,
        C: Fn(&str) + Send + Sync,
    {
        self.observe(Callbacks { digest, changed })
    }

    /// Like [`follow`](Self::follow), for an observer that needs all that is known of a change.
    pub(crate) fn observe<O: Observer<V>>(
        &self,
        observer: O,
    ) -> impl Future<Output = ()> + use<V, O> {
        let watch = Watch {
            api: (*self.api).clone(),
            scope: (*self.scope).clone(),
            page_size: self.page_size,
            priority: Priority::Freshness,
        };
        self.store.clone().follow(watch, observer)
    }

    /// Waits for the first complete list.
    pub(crate) async fn synced(&self) -> Result<()> {
        if tokio::time::timeout(SYNC_TIMEOUT, self.store.synced())
            .await
            .is_err()
        {
            let problem = self.store.problem();
            bail!(
                self.cannot_watch(
                    problem
                        .as_deref()
                        .unwrap_or("the host did not answer in time")
                )
            );
        }
        Ok(())
    }

    /// Why the entries cannot be trusted, if the watch has been failing for a while.
    pub(crate) fn staleness(&self) -> Option<String> {
        self.store
            .staleness()
            .map(|problem| self.cannot_watch(&problem))
    }

    fn cannot_watch(&self, problem: &str) -> String {
        format!("cannot watch {}: {problem}", self.api.resource().plural)
    }
}

impl<V> Deref for Cache<V> {
    type Target = Store<V>;

    fn deref(&self) -> &Store<V> {
        &self.store
    }
}

/// A watched object as a typed one. One that cannot be read is logged, and holds up no other.
pub(crate) fn decode<T: DeserializeOwned>(object: &Value) -> Option<T> {
    T::deserialize(object)
        .inspect_err(|error| {
            tracing::error!(
                "ignoring the {} {}, which cannot be read: {error}",
                object.text("kind"),
                Key::of(object)
            );
        })
        .ok()
}

struct Callbacks<D, C> {
    digest: D,
    changed: C,
}

impl<V, D, C> Observer<V> for Callbacks<D, C>
where
    D: Fn(&Value) -> Option<V> + Send + Sync,
    C: Fn(&str) + Send + Sync,
{
    fn digest(&self, object: &Value) -> Option<V> {
        (self.digest)(object)
    }

    fn changed(&self, update: Update<'_, V>) {
        (self.changed)(update.key);
    }
}
