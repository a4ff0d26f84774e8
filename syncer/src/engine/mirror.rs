//! Keeps virtual objects in step with something on the host. A tenant's own are left alone.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Next, Queue, Resource};
use serde_json::{Value, json};

use super::{Reconcile, Reporter, SyncError, Task, Write, body_of, metadata, replace_body};
use crate::{context::Context, names::markers, resources::paths};

pub(crate) struct MirrorController<F> {
    context: Arc<Context>,
    objects: Arc<Cache>,
    desired: F,
    reporter: Reporter,
}

impl<F: Fn(&Key) -> Option<Value> + Send + Sync + 'static> MirrorController<F> {
    /// `make` gets the queue, and returns what says how the object of a name should be, if it
    /// should be at all.
    pub(crate) fn start(
        context: &Arc<Context>,
        resource: &Resource,
        make: impl FnOnce(&Queue) -> F,
    ) -> Task {
        Self::over(context, context.originals(resource), make)
    }

    /// As [`start`](Self::start), for only those virtual objects that a cache shows.
    pub(crate) fn over(
        context: &Arc<Context>,
        objects: Arc<Cache>,
        make: impl FnOnce(&Queue) -> F,
    ) -> Task {
        let (queue, workers) = Queue::new();
        let desired = make(&queue);
        super::queue_changes(&objects, &queue);

        let controller = Self {
            context: context.clone(),
            objects,
            desired,
            reporter: Reporter::default(),
        };
        super::task(workers, Arc::new(controller))
    }

    async fn sync(&self, key: &Key) -> Result<Next, SyncError> {
        match (self.objects.read(key).await?, (self.desired)(key)) {
            (Some(tenants_own), _) if !is_mirror(&tenants_own) => {}
            (None, None) => {}
            (Some(current), None) => self.remove(&current).await?,
            (None, Some(desired)) => self.create(key, &desired).await?,
            (Some(current), Some(desired)) => self.update(&current, &desired).await?,
        }
        Ok(Next::Settled)
    }

    async fn create(&self, key: &Key, desired: &Value) -> Result<(), SyncError> {
        let resource = self.objects.api().resource();
        let mut empty = json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"name": key.name},
        });
        if resource.namespaced {
            empty.set(paths::NAMESPACE, &*key.namespace);
        }
        super::create(&self.objects, &shaped(empty, desired)).await?;
        Ok(())
    }

    async fn update(&self, current: &Value, desired: &Value) -> Result<(), SyncError> {
        let updated = shaped(current.clone(), desired);
        let writes = Write::between(current, &updated);
        match super::write_unread(&self.objects, updated, writes).await {
            // The host's object was made anew, and differs in a field that cannot change.
            Err(SyncError::Call(error)) if is_about_immutable_field(&error) => {
                self.remove(current).await
            }
            written => written,
        }
    }

    async fn remove(&self, object: &Value) -> Result<(), SyncError> {
        if !object.is_terminating() {
            return super::delete(&self.objects, object, None).await;
        }
        // A volume's protection controller waits for the volume to be released, which nothing in a
        // virtual cluster does.
        let mut freed = object.clone();
        freed.retain(paths::FINALIZERS, |name| {
            name != "kubernetes.io/pv-protection"
        });
        let writes = Write::between(object, &freed);
        if !writes.is_empty() {
            self.objects.api().replace(&freed, "").await?;
        }
        Ok(())
    }
}

impl<F: Fn(&Key) -> Option<Value> + Send + Sync + 'static> Reconcile for MirrorController<F> {
    async fn reconcile(&self, key: Key) -> Next {
        let outcome = self.sync(&key).await;
        self.reporter
            .finish(
                &self.context,
                self.objects.api().resource(),
                &key,
                None,
                outcome,
            )
            .await
    }
}

/// Whether the syncer made this virtual object.
pub(crate) fn is_mirror(object: &Value) -> bool {
    object.label(markers::MIRROR) == "true"
}

fn is_about_immutable_field(error: &kubeveil_controller::Error) -> bool {
    error.code() == Some(422)
        && ["Forbidden", "immutable", "may not change"]
            .iter()
            .any(|word| error.to_string().contains(word))
}

/// `object`, changed to look like `desired`, and labelled as ours.
fn shaped(mut object: Value, desired: &Value) -> Value {
    replace_body(&mut object, body_of(desired));

    // The status is set field by field, because the API server adds some of its own.
    for (field, value) in desired["status"].as_object().into_iter().flatten() {
        object["status"][field] = value.clone();
    }

    let wanted = json!({"metadata": {
        "labels": desired["metadata"]["labels"],
        "annotations": metadata::annotations(desired),
    }});
    metadata::merge(&mut object, &wanted);
    object["metadata"]["labels"][markers::MIRROR] = "true".into();
    object
}
