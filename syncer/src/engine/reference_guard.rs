//! Keeps a copy from referring to somebody else's host object.
//!
//! Host names collide: `a-x-b` in `c` and `a` in `b-x-c` have the same one, and so may objects of
//! two virtual clusters.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use kubeveil_controller::{Api, Cache, Json, Key, Link, Next, Queue, Resource};
use serde_json::Value;

use super::SyncError;
use crate::{Names, context::Context, names::markers};

/// A copy whose target is missing looks for it this often, in case no watch shows that kind.
const RECHECK_EVERY: Duration = Duration::from_secs(15);
/// How long one such look serves all the copies that share the target.
const REMEMBER_FOR: Duration = Duration::from_secs(5);

/// A kind that a copy may refer to.
#[derive(Clone)]
pub(crate) enum TargetKind {
    /// Links to it have its plural.
    BuiltIn(Resource),
    /// Links to it have the name of its CRD, which comes first.
    Custom(String, Resource),
}

pub(super) struct ReferenceGuard {
    names: Names,
    /// By the name that links to each kind have.
    kinds: BTreeMap<String, Targets>,
    harmless: Mutex<RecentlyHarmless>,
}

/// The host's objects of one kind that copies may refer to.
struct Targets {
    api: Api,
    /// Our copies, if the kind is synced.
    ours: Option<Arc<Cache>>,
    /// The copies of other virtual clusters, if the kind is synced.
    neighbours: Option<Arc<Cache>>,
}

/// The links whose target was lately found to be missing, or to be nobody else's copy.
struct RecentlyHarmless {
    since: Instant,
    links: BTreeSet<Link>,
}

/// What is to become of a copy that exists.
pub(super) enum Verdict {
    Keep(Next),
    /// Another virtual object has taken a name that it refers to.
    Withdraw(SyncError),
}

impl ReferenceGuard {
    /// Also queues the original of each of `copies` whose target comes, changes or goes.
    pub(super) fn new(
        context: &Context,
        copies: &Arc<Cache>,
        queue: &Queue,
        wanted: Vec<TargetKind>,
    ) -> Self {
        let mut kinds = BTreeMap::new();
        for kind in wanted {
            let (name, targets) = match kind {
                TargetKind::BuiltIn(resource) => {
                    let targets = Targets::open(context, &resource, context.syncs(&resource));
                    (resource.plural.to_string(), targets)
                }
                TargetKind::Custom(crd, resource) => (crd, Targets::open(context, &resource, true)),
            };
            if kinds.contains_key(&name) {
                continue;
            }
            for cache in targets.caches() {
                queue_referrers(cache, &name, copies, &context.names, queue);
            }
            kinds.insert(name, targets);
        }

        let harmless = RecentlyHarmless {
            since: Instant::now(),
            links: BTreeSet::new(),
        };
        Self {
            names: context.names.clone(),
            kinds,
            harmless: Mutex::new(harmless),
        }
    }

    /// Refuses a new reference unless its target is absent or ours. Only a target that no cache has
    /// costs a call.
    pub(super) async fn admit(&self, link: &Link) -> Result<(), SyncError> {
        let Some(Targets { api, ours, .. }) = self.kinds.get(&*link.resource) else {
            return Ok(());
        };
        let host_key = self.names.host_key(&link.key);
        let mut target = ours.as_ref().and_then(|ours| ours.metadata(&host_key));
        if target.is_none() {
            target = api.get(&host_key).await?;
        }

        let Some(target) = target else {
            return Ok(());
        };

        // What is not synced can only be supplied by the host's admin.
        let is_supplied = ours.is_none() && !is_copy(&target);
        if is_supplied || self.is_ours(api, link, &target) {
            return Ok(());
        }
        Err(collision(&self.names, api.resource(), &link.key, &target))
    }

    /// Checks the references of a copy that exists. `wanted` are the links of its original, and
    /// `given` those that the copy has already.
    pub(super) async fn review(
        &self,
        wanted: BTreeSet<Link>,
        given: BTreeSet<Link>,
    ) -> Result<Verdict, SyncError> {
        let (old, new): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|link| {
            let host_key = self.names.host_key(&link.key);
            given.contains(&Link::new(link.resource.clone(), host_key))
        });

        let mut next = Next::Settled;
        for link in &old {
            let Some(targets) = self.kinds.get(&*link.resource) else {
                continue;
            };
            let host_key = self.names.host_key(&link.key);
            let mut target = targets.caches().find_map(|cache| cache.metadata(&host_key));
            if target.is_none() {
                next = Next::After(RECHECK_EVERY);
                if self.harmless().links.contains(link) {
                    continue;
                }
                target = targets.api.get(&host_key).await?;
            }

            // An object without markers that came later was made for this copy, as cert-manager
            // makes an Ingress's Secret.
            if let Some(other) = target
                && is_copy(&other)
                && !self.is_ours(&targets.api, link, &other)
            {
                let error = collision(&self.names, targets.api.resource(), &link.key, &other);
                return Ok(Verdict::Withdraw(error));
            }
            if next != Next::Settled {
                self.harmless().links.insert(link.clone());
            }
        }

        for link in &new {
            self.admit(link).await?;
        }
        Ok(Verdict::Keep(next))
    }

    fn harmless(&self) -> MutexGuard<'_, RecentlyHarmless> {
        let mut harmless = self.harmless.lock().unwrap_or_else(PoisonError::into_inner);
        if harmless.since.elapsed() > REMEMBER_FOR {
            harmless.since = Instant::now();
            harmless.links.clear();
        }
        harmless
    }

    /// Goes by the labels alone, which the Endpoints that the host makes for our Services also
    /// have.
    fn is_ours(&self, api: &Api, link: &Link, target: &Value) -> bool {
        target.label(markers::MANAGED_BY) == self.names.managed_by(api.resource())
            && target.label(markers::NAMESPACE) == link.key.namespace
    }
}

impl Targets {
    fn open(context: &Context, resource: &Resource, is_synced: bool) -> Self {
        // The caches are optional, and the API server is asked for what they lack. So a kind that
        // cannot be listed holds up only the objects that refer to it.
        Self {
            api: context.host.api(resource),
            ours: is_synced.then(|| context.optional_copies(resource)),
            neighbours: is_synced.then(|| context.neighbours_copies(resource)),
        }
    }

    fn caches(&self) -> impl Iterator<Item = &Arc<Cache>> {
        self.ours.iter().chain(&self.neighbours)
    }
}

/// When one of `targets` changes, queues the original of each of `copies` that refers to it.
fn queue_referrers(
    targets: &Cache,
    link_name: &str,
    copies: &Arc<Cache>,
    names: &Names,
    queue: &Queue,
) {
    let link_name = link_name.to_owned();
    let copies = copies.clone();
    let names = names.clone();
    let queue = queue.clone();
    targets.on_change(move |change| {
        // No original names a pod's tokens.
        if names.is_token_secret(change.object) {
            return;
        }
        let link = Link::new(link_name.clone(), change.key.clone());
        for copy in copies
            .linking(&link)
            .iter()
            .filter_map(|key| copies.metadata(key))
        {
            if let Some(original) = names.origin(copies.api().resource(), &copy) {
                queue.add(original);
            }
        }
    });
}

fn is_copy(target: &Value) -> bool {
    !target.label(markers::MANAGED_BY).is_empty()
}

/// Says that `other` has the host name of `key`. Another cluster's names are not given away.
pub(super) fn collision(names: &Names, resource: &Resource, key: &Key, other: &Value) -> SyncError {
    let kind = &resource.kind;
    let name = other.name();
    SyncError::Invalid(match names.origin(resource, other) {
        Some(first) => {
            format!("{kind} {key} and {kind} {first} have the same host name, {name}; rename one")
        }
        None => format!("the host has a {kind} {name} that is not the copy of {key}"),
    })
}
