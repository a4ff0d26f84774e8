//! Keeps the host's copies of one kind in step with the virtual originals.
//!
//! Decisions come from the caches, and every write carries a precondition. What cannot be undone is
//! first confirmed with the API server.

use std::{sync::Arc, time::Duration};

use kubeveil_controller::{Cache, Json, Key, Next, Queue, Resource};
use serde_json::Value;

use super::{Fault, Kind, Module, Reconcile, kind::grace_seconds, metadata};
use crate::{context::Context, names::markers};

/// How long a copy that was made ahead of its original waits for it.
const BIRTH_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct Copier<K> {
    context: Arc<Context>,
    kind: K,
    resource: Resource,
    originals: Arc<Cache>,
    copies: Arc<Cache>,
}

impl<K: Kind> Copier<K> {
    /// `make` gets the queue, so that the kind can add its own reasons to look at an object.
    pub(crate) fn start(context: &Arc<Context>, make: impl FnOnce(&Queue) -> K) -> (Arc<Self>, Module) {
        let (queue, workers) = Queue::new();
        let kind = make(&queue);
        let resource = kind.resource();
        let (originals, copies) = (context.originals(&resource), context.copies(&resource));

        let (names, watched, for_copies) = (context.names.clone(), resource.clone(), queue.clone());
        copies.on_change(move |change| {
            names.origin(&watched, change.object).into_iter().for_each(|key| for_copies.add(key))
        });
        originals.on_change(move |change| queue.add(change.key.clone()));

        let copier = Arc::new(Self { context: context.clone(), kind, resource, originals, copies });
        (copier.clone(), super::module(workers, copier))
    }

    /// Makes or updates the copy of an object that the virtual API server has not stored yet.
    ///
    /// `None` if the object is about to be refused anyway, as a duplicate.
    pub(crate) async fn anticipate(&self, original: &Value, is_new: bool) -> Result<Option<Value>, Fault> {
        let key = Key::of(original);
        if is_new && self.originals.api().get(&key).await?.is_some() {
            return Ok(None);
        }
        match self.copies.api().get(&self.context.names.host_key(&key)).await? {
            Some(other) if !self.is_copy_of(&key, &other) => return Err(self.collision(&key, &other)),
            Some(copy) if !is_new => return self.update(original, &copy).await.map(Some),
            Some(leftover) => super::delete(&self.copies, &leftover, None).await?,
            None => {}
        }
        Ok(Some(super::create(&self.copies, &self.new_copy(original)?).await?))
    }

    async fn sync(&self, key: &Key, original: Option<&Value>) -> Result<Next, Fault> {
        let copy =
            self.copies.get(&self.context.names.host_key(key)).filter(|copy| self.is_copy_of(key, copy));
        match (original.filter(|original| self.kind.wants(original)), copy) {
            (None, None) => {}
            (None, Some(copy)) if is_awaiting_original(&copy) => return Ok(Next::After(BIRTH_LIMIT / 3)),
            (Some(original), None) => self.provide(key, original).await?,
            (Some(original), Some(copy)) if self.fits(original, &copy) => self.pair(original, &copy).await?,
            (_, Some(copy)) => self.collect(key, original, &copy).await?,
        }
        Ok(Next::Settled)
    }

    /// Deletes a copy whose original is gone, unwanted, or a later object of the same name.
    async fn collect(&self, key: &Key, cached: Option<&Value>, copy: &Value) -> Result<(), Fault> {
        if copy.is_terminating() {
            return Ok(());
        }
        let live = self.originals.api().get(key).await?;
        let uid = |object: Option<&Value>| object.map(|object| object["metadata"]["uid"].clone());
        let is_needed = live.as_ref().is_some_and(|live| self.kind.wants(live) && self.fits(live, copy));
        if is_needed || (cached.is_some() && uid(cached) != uid(live.as_ref())) {
            return Err(Fault::Behind);
        }
        super::delete(&self.copies, copy, None).await
    }

    /// Deals with an original that has no copy.
    async fn provide(&self, key: &Key, original: &Value) -> Result<(), Fault> {
        let host_key = self.context.names.host_key(key);
        if original.is_terminating() || self.kind.is_irreplaceable(original) {
            return match self.copies.api().get(&host_key).await? {
                Some(copy) if self.is_copy_of(key, &copy) => Err(Fault::Behind),
                // Somebody took our markers off, but the object and its data are still there.
                Some(other) if !original.is_terminating() => Err(self.collision(key, &other)),
                _ => self.release(original).await,
            };
        }
        match super::create(&self.copies, &self.new_copy(original)?).await {
            Ok(_) => {
                if let Some(caveat) = self.kind.caveat(original) {
                    super::warn(&self.context, original, "NotTranslated", &caveat).await;
                }
                Ok(())
            }
            Err(error) if error.code() == Some(409) => match self.copies.api().get(&host_key).await? {
                Some(other) if self.is_copy_of(key, &other) => Err(Fault::Behind),
                Some(other) if self.kind.adopts(original, &other) => {
                    self.update(original, &other).await.map(drop)
                }
                Some(other) => Err(self.collision(key, &other)),
                None => Err(Fault::Behind),
            },
            Err(error) => Err(error.into()),
        }
    }

    /// Lets go of an original whose copy is gone for good.
    async fn release(&self, original: &Value) -> Result<(), Fault> {
        let mut last = original.clone();
        self.kind.conclude(&mut last);
        let writes = self.kind.writes(original, &last);
        super::write(&self.originals, last, writes).await?;
        if grace_seconds(original) == Some(0) {
            return Ok(());
        }
        super::delete(&self.originals, original, Some(0)).await
    }

    async fn pair(&self, original: &Value, copy: &Value) -> Result<(), Fault> {
        // At zero the host would forget a pod, and free its quota, while the containers still run.
        let (asked, given) = (grace_seconds(original).map(|seconds| seconds.max(1)), grace_seconds(copy));
        // Without a grace period only a finalizer holds the original, and then its copy should stay too.
        let is_graceful = original.has("spec.terminationGracePeriodSeconds");
        if is_graceful && asked.is_some_and(|asked| given.is_none_or(|given| asked < given)) {
            return super::delete(&self.copies, copy, asked).await;
        }
        if given.is_some() && asked.is_none() && self.kind.is_irreplaceable(original) {
            return super::delete(&self.originals, original, given).await;
        }

        // A change that the host refuses must not keep the status from coming back.
        let forward =
            if copy.is_terminating() { Ok(copy.clone()) } else { self.update(original, copy).await };
        let mut reflected = original.clone();
        self.kind.reflect(forward.as_ref().unwrap_or(copy), &mut reflected);
        let writes = self.kind.writes(original, &reflected);
        let back = super::write(&self.originals, reflected, writes).await;
        forward.and(back).map(drop)
    }

    async fn update(&self, original: &Value, copy: &Value) -> Result<Value, Fault> {
        let mut updated = copy.clone();
        self.kind.merge(original, &mut updated)?;
        self.dress(original, &mut updated)?;
        let writes = self.kind.writes(copy, &updated);
        super::write(&self.copies, updated, writes).await
    }

    fn new_copy(&self, original: &Value) -> Result<Value, Fault> {
        let mut copy = self.kind.translate(original)?;
        let key = self.context.names.host_key(&Key::of(original));
        copy.set("apiVersion", &*self.resource.api_version);
        copy.set("kind", &*self.resource.kind);
        copy.set("metadata.name", key.name);
        if self.resource.namespaced {
            copy.set("metadata.namespace", key.namespace);
            copy.set("metadata.ownerReferences", self.context.anchor.owner_references());
        }
        self.dress(original, &mut copy)?;
        Ok(copy)
    }

    fn dress(&self, original: &Value, copy: &mut Value) -> Result<(), Fault> {
        let mut wanted = metadata::inherited(&self.context.names, original);
        self.kind.decorate(original, &mut wanted)?;
        metadata::merge(copy, &wanted);
        metadata::mark(&self.context.names, &self.resource, original, copy);
        Ok(())
    }

    fn is_copy_of(&self, key: &Key, host: &Value) -> bool {
        self.context.names.origin(&self.resource, host).as_ref() == Some(key)
    }

    fn fits(&self, original: &Value, copy: &Value) -> bool {
        let uid = copy.annotation(markers::OBJECT_UID);
        (uid.is_empty() || uid == original.text("metadata.uid")) && !self.kind.must_replace(original, copy)
    }

    fn collision(&self, key: &Key, other: &Value) -> Fault {
        let (kind, name) = (&self.resource.kind, other.text("metadata.name"));
        Fault::Unfit(match self.context.names.origin(&self.resource, other) {
            Some(first) => {
                format!("{kind} {key} and {kind} {first} have the same host name, {name}; rename one")
            }
            None => format!("the host has a {kind} {name} that is not the copy of {key}"),
        })
    }
}

impl<K: Kind> Reconcile for Copier<K> {
    async fn reconcile(&self, key: Key) -> Next {
        let original = self.originals.get(&key);
        let outcome = self.sync(&key, original.as_ref()).await;
        super::settle(&self.context, &self.resource, &key, original.as_ref(), outcome).await
    }
}

fn is_awaiting_original(copy: &Value) -> bool {
    copy.annotation(markers::OBJECT_UID).is_empty() && super::age(copy).unsigned_abs() < BIRTH_LIMIT
}
