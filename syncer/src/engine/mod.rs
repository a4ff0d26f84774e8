//! The two generic controllers. A [`Copier`] copies virtual objects to the host, as a
//! [`SyncedKind`] tells it. A [`MirrorController`] keeps virtual objects that show the host's.

mod copier;
mod error;
pub(crate) mod metadata;
mod mirror;
mod reference_guard;
mod report;
mod synced_kind;

use std::sync::Arc;

use kubeveil_controller::{Api, Cache, Json, Key, Next, Queue, Workers};
pub(crate) use kubeveil_program::Task;
use serde_json::Value;

use crate::resources::paths;

pub(crate) use self::{
    copier::Copier,
    error::{HookError, SyncError, excerpt},
    mirror::{MirrorController, is_mirror},
    reference_guard::TargetKind,
    report::{Reporter, warn},
    synced_kind::{SyncedKind, Treatment, Write, body_of, replace_body},
};

/// How many objects of one kind are worked on at once.
const CONCURRENCY: usize = 16;

/// Brings the object of one key in step, and says when to look at it again.
pub(crate) trait Reconcile: Send + Sync + 'static {
    fn reconcile(&self, key: Key) -> impl Future<Output = Next> + Send;
}

/// One queue with its reconciler. It does nothing until it is polled, which must wait for the
/// caches.
pub(crate) fn task(workers: Workers, reconciler: Arc<impl Reconcile>) -> Task {
    let queue = workers.queue().clone();
    let work = workers.run(CONCURRENCY, move |key| {
        let reconciler = reconciler.clone();
        async move { reconciler.reconcile(key).await }
    });
    Task::new(work).with_queue(queue)
}

/// Queues the key of each object that changes in `cache`.
pub(crate) fn queue_changes(cache: &Cache, queue: &Queue) {
    let queue = queue.clone();
    cache.on_change(move |change| queue.add(change.key.clone()));
}

/// Makes the writes that turn a stored object into `object`, and returns the last answer.
async fn write(cache: &Cache, object: Value, writes: Vec<Write>) -> Result<Value, SyncError> {
    write_through(cache.api(), cache, object, writes).await
}

/// As [`write`], but the answers are not parsed.
async fn write_unread(cache: &Cache, object: Value, writes: Vec<Write>) -> Result<(), SyncError> {
    let api = cache.api().clone().version_only();
    write_through(&api, cache, object, writes).await.map(drop)
}

async fn write_through(
    api: &Api,
    cache: &Cache,
    mut object: Value,
    writes: Vec<Write>,
) -> Result<Value, SyncError> {
    let mut stored = Value::Null;
    for write in writes {
        // Each write is conditional on the version that the one before it made.
        if stored.has(paths::RESOURCE_VERSION) {
            object.set(paths::RESOURCE_VERSION, stored.resource_version());
        }
        stored = match write {
            Write::Object => api.replace(&object, "").await?,
            Write::Subresource(name) => api.replace(&object, name).await?,
            Write::Post(name, body) => api.post(&Key::of(&object), name, &body).await?,
        };
    }

    if stored.is_null() {
        return Ok(object);
    }
    cache.catch_up(&stored).await;
    Ok(stored)
}

/// Creates an object, and waits until the cache shows it, so that the next look does not repeat
/// the call.
pub(crate) async fn create(
    cache: &Cache,
    object: &Value,
) -> Result<(), kubeveil_controller::Error> {
    let created = cache.api().clone().version_only().create(object).await?;
    cache.catch_up(&created).await;
    Ok(())
}

/// Deletes an object, and waits until the cache shows that.
pub(crate) async fn delete(
    cache: &Cache,
    object: &Value,
    grace_seconds: Option<i64>,
) -> Result<(), SyncError> {
    if let Some(deleted) = cache.api().delete(object, grace_seconds).await? {
        cache.catch_up(&deleted).await;
    }
    Ok(())
}

/// How long ago an object was created, by this machine's clock.
pub(crate) fn age(object: &Value) -> jiff::SignedDuration {
    let created = object
        .text(paths::CREATION_TIMESTAMP)
        .parse()
        .unwrap_or(jiff::Timestamp::UNIX_EPOCH);
    jiff::Timestamp::now().duration_since(created)
}
