//! Keeps virtual objects in step with something on the host. A tenant's own are left alone.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Next, Queue, Resource};
use serde_json::{Value, json};

use super::{Fault, Reconcile, Reporter, Task, Write, body_of, metadata, replace_body};
use crate::{context::Context, names::markers};

pub(crate) struct Mirror<F> {
    context: Arc<Context>,
    objects: Arc<Cache>,
    desired: F,
    reporter: Reporter,
}

impl<F: Fn(&Key) -> Option<Value> + Send + Sync + 'static> Mirror<F> {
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
        objects.on_change(move |change| queue.add(change.key.clone()));
        super::task(
            workers,
            Arc::new(Self {
                context: context.clone(),
                objects,
                desired,
                reporter: Reporter::default(),
            }),
        )
    }

    async fn sync(&self, key: &Key) -> Result<Next, Fault> {
        match (self.objects.read(key).await?, (self.desired)(key)) {
            (Some(current), _) if !is_mirror(&current) => {}
            (None, None) => {}
            (Some(current), None) => self.remove(&current).await?,
            (None, Some(desired)) => {
                let resource = self.objects.api().resource();
                let mut empty = json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": key.name}});
                empty.set(
                    "metadata.namespace",
                    Some(&*key.namespace).filter(|_| resource.namespaced),
                );
                super::create(&self.objects, &shaped(empty, &desired)).await?;
            }
            (Some(current), Some(desired)) => {
                let updated = shaped(current.clone(), &desired);
                let writes = Write::between(&current, &updated);
                match super::write(&self.objects, updated, writes).await {
                    // The host's object was made anew, and differs in a field that cannot change.
                    Err(Fault::Call(error)) if is_about_fixed_field(&error) => {
                        self.remove(&current).await?;
                    }
                    written => drop(written?),
                }
            }
        }
        Ok(Next::Settled)
    }

    async fn remove(&self, object: &Value) -> Result<(), Fault> {
        if !object.is_terminating() {
            return super::delete(&self.objects, object, None).await;
        }
        // Its controller would wait for the volume to be released, which nothing here does.
        let mut freed = object.clone();
        freed.retain("metadata.finalizers", |name| {
            name != "kubernetes.io/pv-protection"
        });
        let writes = Write::between(object, &freed);
        if !writes.is_empty() {
            self.objects.api().replace(&freed, "").await?;
        }
        Ok(())
    }
}

impl<F: Fn(&Key) -> Option<Value> + Send + Sync + 'static> Reconcile for Mirror<F> {
    async fn reconcile(&self, key: Key) -> Next {
        let outcome = self.sync(&key).await;
        self.reporter
            .settle(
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

fn is_about_fixed_field(error: &kubeveil_controller::Error) -> bool {
    error.code() == Some(422)
        && ["Forbidden", "immutable"]
            .iter()
            .any(|word| error.to_string().contains(word))
}

fn shaped(mut object: Value, desired: &Value) -> Value {
    replace_body(&mut object, body_of(desired));
    // Field by field, because the API server adds some of its own.
    for (field, value) in desired["status"].as_object().into_iter().flatten() {
        object["status"][field] = value.clone();
    }
    let wanted = json!({"metadata": {"labels": desired["metadata"]["labels"], "annotations": metadata::annotations(desired)}});
    metadata::merge(&mut object, &wanted);
    object["metadata"]["labels"][markers::MIRROR] = "true".into();
    object
}
