//! Keeps the host's copies of one kind in step with the virtual originals.
//!
//! Decisions come from the caches, and every write carries a precondition. What cannot be undone is
//! first confirmed with the API server.

mod ahead;
mod compose;
mod echoes;
mod guards;

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use kubeveil_controller::{Cache, Json, Key, Link, Next, Queue, Resource};
use kubeveil_program::guards::Breach;
use serde_json::Value;

use self::echoes::Echoes;
use super::{
    Reconcile, Reporter, SyncError, SyncedKind, Task, Write,
    reference_guard::{self, ReferenceGuard, Verdict},
    synced_kind::grace_seconds,
};
use crate::{context::Context, names::markers, resources::paths};

/// How long a copy that was made ahead of its original waits for it.
const ORIGINAL_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct Copier<K> {
    context: Arc<Context>,
    kind: Arc<K>,
    guard: ReferenceGuard,
    reporter: Reporter,
    resource: Resource,
    originals: Arc<Cache>,
    copies: Arc<Cache>,
    echoes: Arc<Echoes>,
    /// The breaches that the tenant has been told of, for each original.
    reported: Mutex<HashMap<Key, Vec<Breach>>>,
}

impl<K: SyncedKind> Copier<K> {
    /// `make` gets the queue, so that the kind can add its own reasons to look at an object.
    pub(crate) fn start(
        context: &Arc<Context>,
        make: impl FnOnce(&Queue) -> K,
    ) -> (Arc<Self>, Task) {
        let (queue, workers) = Queue::new();
        let kind = Arc::new(make(&queue));
        let resource = kind.resource();
        let originals = context.originals(&resource);
        let copies = context.copies(&resource);

        let guard = ReferenceGuard::new(context, &copies, &queue, kind.target_kinds());
        let for_links = kind.clone();
        copies.link_by(move |copy| for_links.targets(copy));

        // The queue holds virtual keys, whichever side has changed.
        let echoes = Arc::<Echoes>::default();
        let expected = echoes.clone();
        let for_originals = queue.clone();
        originals.on_change(move |change| {
            if !(change.exists && expected.is_echo(change.key, change.object)) {
                for_originals.add(change.key.clone());
            }
        });
        let names = context.names.clone();
        let watched = resource.clone();
        copies.on_change(move |change| {
            if let Some(key) = names.origin(&watched, change.object) {
                queue.add(key);
            }
        });

        let copier = Arc::new(Self {
            context: context.clone(),
            kind,
            guard,
            reporter: Reporter::default(),
            resource,
            originals,
            copies,
            echoes,
            reported: Mutex::default(),
        });
        (copier.clone(), super::task(workers, copier))
    }

    /// As [`start`](Self::start), for a kind whose copier nothing else calls.
    pub(crate) fn task(context: &Arc<Context>, make: impl FnOnce(&Queue) -> K) -> Task {
        let (_, task) = Self::start(context, make);
        task
    }

    async fn delete_copy(&self, copy: &Value, why: &str) -> Result<(), SyncError> {
        super::delete(&self.copies, copy, None).await?;
        if self.kind.holds_data() {
            let key = Key::of(copy);
            let volume = copy.text(paths::VOLUME_NAME);
            tracing::info!(volume, "deleted the host's claim {key}: {why}");
        }
        Ok(())
    }

    async fn sync(&self, key: &Key, original: Option<&Value>) -> Result<Next, SyncError> {
        let copy = self.copies.read(&self.context.names.host_key(key)).await?;
        let copy = copy.filter(|copy| self.is_copy_of(key, copy));
        if copy.is_none() {
            self.remember(key, Vec::new());
        }

        match (original.filter(|original| self.kind.wants(original)), copy) {
            (None, None) => {}
            (None, Some(copy)) if is_awaiting_original(&copy) => {
                return Ok(Next::After(ORIGINAL_LIMIT / 3));
            }
            (Some(original), None) => self.sync_without_copy(key, original).await?,
            (Some(original), Some(copy)) if self.fits(original, &copy) => {
                return self.sync_pair(original, &copy).await;
            }
            (_, Some(copy)) => self.collect(key, original, &copy).await?,
        }
        Ok(Next::Settled)
    }

    /// Deletes a copy whose original is gone, unwanted, or a later object of the same name.
    async fn collect(
        &self,
        key: &Key,
        cached: Option<&Value>,
        copy: &Value,
    ) -> Result<(), SyncError> {
        if copy.is_terminating() {
            return Ok(());
        }
        // A deletion cannot be undone, so the cache's word is not enough.
        let live = self.originals.api().get(key).await?;
        let uid = |object: Option<&Value>| object.map(|object| object["metadata"]["uid"].clone());
        let is_needed = live
            .as_ref()
            .is_some_and(|live| self.kind.wants(live) && self.fits(live, copy));
        if is_needed || (cached.is_some() && uid(cached) != uid(live.as_ref())) {
            return Err(SyncError::StaleCache);
        }

        let Some(live) = live.filter(|live| self.kind.must_replace(live, copy)) else {
            return self.delete_copy(copy, "its original is gone").await;
        };
        // A claim may have been bound meanwhile.
        match self.copies.api().get(&Key::of(copy)).await? {
            Some(now) if self.kind.must_replace(&live, &now) => {
                self.delete_copy(copy, "it must be made anew").await
            }
            _ => Err(SyncError::StaleCache),
        }
    }

    /// Deals with an original that has no copy.
    async fn sync_without_copy(&self, key: &Key, original: &Value) -> Result<(), SyncError> {
        if !original.is_terminating() && !self.kind.is_irreplaceable(original) {
            return self.create_copy(key, original).await;
        }
        let host_key = self.context.names.host_key(key);
        match self.copies.api().get(&host_key).await? {
            Some(copy) if self.is_copy_of(key, &copy) => Err(SyncError::StaleCache),
            // Somebody took our markers off, but the object and its data are still there.
            Some(other) if !original.is_terminating() => Err(self.collision(key, &other)),
            _ => self.release(original).await,
        }
    }

    async fn create_copy(&self, key: &Key, original: &Value) -> Result<(), SyncError> {
        let mut copy = self.new_copy(original)?;
        self.kind.confirm(original, &mut copy).await?;
        for link in &self.targets(original) {
            self.guard.admit(link).await?;
        }

        let conflict = match super::create(&self.copies, &copy).await {
            Ok(()) => return Ok(()),
            Err(error) if error.code() == Some(409) => error,
            Err(error) => return Err(error.into()),
        };

        // The name is taken, and what follows depends on whose object has it.
        let host_key = self.context.names.host_key(key);
        match self.copies.api().get(&host_key).await? {
            Some(other) if self.is_copy_of(key, &other) => Err(SyncError::StaleCache),
            Some(other) if self.kind.adopts(original, &other) => {
                self.update(original, &other).await.map(drop)
            }
            Some(other) => Err(self.collision(key, &other)),
            None => Err(conflict.into()),
        }
    }

    /// Lets go of an original whose copy is gone for good.
    async fn release(&self, original: &Value) -> Result<(), SyncError> {
        let mut last = original.clone();
        self.kind.finalize(&mut last);
        let writes = self.kind.writes(original, &last);
        super::write_unread(&self.originals, last, writes).await?;
        if grace_seconds(original) == Some(0) {
            return Ok(());
        }
        super::delete(&self.originals, original, Some(0)).await
    }

    /// Brings an original and its copy in step, in both directions.
    async fn sync_pair(&self, original: &Value, copy: &Value) -> Result<Next, SyncError> {
        if self.pass_on_deletion(original, copy).await? {
            return Ok(Next::Settled);
        }

        // A change that the host refuses must not keep the status from coming back.
        let forwarded = self.forward(original, copy).await;
        let latest_copy = forwarded.as_ref().map_or(copy, |(updated, _)| updated);
        let written_back = self.write_back(original, latest_copy).await;

        let (_, next) = forwarded?;
        written_back?;
        Ok(next)
    }

    /// Gives an original what the host has decided.
    async fn write_back(&self, original: &Value, copy: &Value) -> Result<(), SyncError> {
        let mut changed = original.clone();
        self.kind.copy_back(copy, &mut changed);
        let writes = self.kind.writes(original, &changed);
        if writes != [Write::Subresource("status")] || !self.kind.is_settled_by_status(copy) {
            return super::write_unread(&self.originals, changed, writes).await;
        }

        let changed = Arc::new(changed);
        let _expected = self.echoes.expect(changed.clone());
        let api = self.originals.api().clone().version_only();
        let stored = api.replace(&changed, "status").await?;
        self.originals.catch_up(&stored).await;
        Ok(())
    }

    /// Passes a graceful deletion from either side on to the other, and says whether it did.
    async fn pass_on_deletion(&self, original: &Value, copy: &Value) -> Result<bool, SyncError> {
        // At zero the host would forget a pod, and free its quota, while the containers still run.
        let asked = grace_seconds(original).map(|seconds| seconds.max(1));
        let given = grace_seconds(copy);

        // Without a grace period only a finalizer holds the original, and then its copy should stay
        // too.
        let is_graceful = original.has("spec.terminationGracePeriodSeconds");
        if is_graceful && asked.is_some_and(|asked| given.is_none_or(|given| asked < given)) {
            super::delete(&self.copies, copy, asked).await?;
            return Ok(true);
        }

        if given.is_some() && asked.is_none() && self.kind.is_irreplaceable(original) {
            super::delete(&self.originals, original, given).await?;
            return Ok(true);
        }
        Ok(false)
    }

    /// Brings a copy up to date, if what it refers to allows that.
    async fn forward<'a>(
        &self,
        original: &Value,
        copy: &'a Value,
    ) -> Result<(Cow<'a, Value>, Next), SyncError> {
        if copy.is_terminating() {
            return Ok((Cow::Borrowed(copy), Next::Settled));
        }
        match self
            .guard
            .review(self.targets(original), self.targets(copy))
            .await?
        {
            Verdict::Keep(next) => {
                let updated = self.update(original, copy).await?;
                self.report(original, &updated).await;
                Ok((updated, next))
            }
            Verdict::Withdraw(fault) => {
                self.delete_copy(copy, &fault.to_string()).await?;
                Err(fault)
            }
        }
    }

    fn targets(&self, object: &Value) -> BTreeSet<Link> {
        self.kind.targets(object).into_iter().collect()
    }

    fn is_copy_of(&self, key: &Key, host: &Value) -> bool {
        self.context.names.origin(&self.resource, host).as_ref() == Some(key)
    }

    /// Whether a copy was made for this very object, and can be kept. A copy that was made at
    /// admission has no UID yet.
    fn fits(&self, original: &Value, copy: &Value) -> bool {
        let uid = copy.annotation(markers::OBJECT_UID);
        (uid.is_empty() || uid == original.uid()) && !self.kind.must_replace(original, copy)
    }

    fn collision(&self, key: &Key, other: &Value) -> SyncError {
        reference_guard::collision(&self.context.names, &self.resource, key, other)
    }
}

impl<K: SyncedKind> Reconcile for Copier<K> {
    async fn reconcile(&self, key: Key) -> Next {
        let (outcome, original) = match self.originals.read(&key).await {
            Ok(original) => (self.sync(&key, original.as_ref()).await, original),
            Err(error) => (Err(error.into()), self.originals.get(&key)),
        };
        self.reporter
            .finish(
                &self.context,
                &self.resource,
                &key,
                original.as_ref(),
                outcome,
            )
            .await
    }
}

fn is_awaiting_original(copy: &Value) -> bool {
    copy.annotation(markers::OBJECT_UID).is_empty()
        && super::age(copy).unsigned_abs() < ORIGINAL_LIMIT
}
