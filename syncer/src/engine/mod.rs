//! The two generic reconcilers: one copies virtual objects to the host, the other mirrors the
//! host's inward.

mod copier;
mod guard;
mod kind;
pub(crate) mod metadata;
mod mirror;
mod report;

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Next, Workers};
pub(crate) use kubeveil_program::Task;
use serde_json::Value;

pub(crate) use self::{
    copier::Copier,
    guard::TargetKind,
    kind::{Kind, Treatment, Write, body_of, replace_body},
    mirror::{Mirror, is_mirror},
    report::{Fault, Reporter, warn},
};

/// How many objects of one kind are worked on at once.
const CONCURRENCY: usize = 16;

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

/// Makes the writes that turn a stored object into `object`, and returns the last answer.
async fn write(cache: &Cache, mut object: Value, writes: Vec<Write>) -> Result<Value, Fault> {
    let mut stored = Value::Null;
    for write in writes {
        if stored.has("metadata.resourceVersion") {
            object.set(
                "metadata.resourceVersion",
                stored.text("metadata.resourceVersion"),
            );
        }
        stored = match write {
            Write::Object => cache.api().replace(&object, "").await?,
            Write::Subresource(name) => cache.api().replace(&object, name).await?,
            Write::Post(name, body) => cache.api().post(&Key::of(&object), name, &body).await?,
        };
    }
    if stored.is_null() {
        return Ok(object);
    }
    cache.catch_up(&stored).await;
    Ok(stored)
}

pub(crate) async fn create(
    cache: &Cache,
    object: &Value,
) -> Result<Value, kubeveil_controller::Error> {
    let created = cache.api().create(object).await?;
    cache.catch_up(&created).await;
    Ok(created)
}

pub(crate) async fn delete(
    cache: &Cache,
    object: &Value,
    grace_seconds: Option<i64>,
) -> Result<(), Fault> {
    if let Some(deleted) = cache.api().delete(object, grace_seconds).await? {
        cache.catch_up(&deleted).await;
    }
    Ok(())
}

/// How long ago an object was created, by this machine's clock.
pub(crate) fn age(object: &Value) -> jiff::SignedDuration {
    let created = object
        .text("metadata.creationTimestamp")
        .parse()
        .unwrap_or(jiff::Timestamp::UNIX_EPOCH);
    jiff::Timestamp::now().duration_since(created)
}
