//! Keeps a copy from referring to somebody else's host object.
//!
//! Host names collide: `a-x-b` in `c` and `a` in `b-x-c` have the same one, and so may objects of
//! two virtual clusters.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use kubeveil_controller::{Api, Cache, Json, Key, Link, Next, Queue, Resource};
use serde_json::Value;

use super::Fault;
use crate::{Names, context::Context, names::markers, switches::Switch};

/// A copy whose target is missing looks for it this often, in case no watch shows that kind.
const PATROL: Duration = Duration::from_secs(15);
/// How long one such look serves all the copies that share the target.
const MEMORY: Duration = Duration::from_secs(5);

/// A kind that a copy may refer to.
#[derive(Clone)]
pub(crate) enum TargetKind {
    BuiltIn(Switch),
    /// With the name that links to it have.
    Custom(String, Resource),
}

pub(super) struct Guard {
    names: Names,
    /// By the name in their links, and with our copies where the kind is synced.
    kinds: Vec<(String, Api, Option<Arc<Cache>>)>,
    neighbours: Vec<(String, Arc<Cache>)>,
    harmless: Mutex<(Instant, BTreeSet<Link>)>,
}

/// What is to become of a copy that exists.
pub(super) enum Verdict {
    Keep(Next),
    /// Another virtual object has taken a name that it refers to.
    Withdraw(Fault),
}

impl Guard {
    /// Also queues the original of each of `copies` whose target comes, changes or goes.
    pub(super) fn new(
        context: &Context,
        copies: &Arc<Cache>,
        queue: &Queue,
        wanted: Vec<TargetKind>,
    ) -> Self {
        let mut kinds: Vec<(String, _, _)> = Vec::new();
        let mut neighbours = Vec::new();
        for kind in wanted {
            let (name, resource, is_synced) = match kind {
                TargetKind::BuiltIn(switch) => {
                    let Some(resource) = switch.copied() else {
                        continue;
                    };
                    (switch.name().to_owned(), resource, context.syncs(switch))
                }
                TargetKind::Custom(name, resource) => (name, resource, true),
            };
            if kinds.iter().any(|known| known.0 == name) {
                continue;
            }
            // What the cache lacks is asked for, so a kind that cannot be listed holds up only its
            // own users.
            let targets = is_synced.then(|| context.optional_copies(&resource));
            kinds.push((name.clone(), context.host.api(&resource), targets.clone()));
            let Some(targets) = targets else { continue };
            let theirs = context.neighbours_copies(&resource);
            for targets in [&targets, &theirs] {
                let name = name.clone();
                let names = context.names.clone();
                let copies = copies.clone();
                let queue = queue.clone();
                targets.on_change(move |change| {
                    let users = copies.linking(&Link::new(name.clone(), change.key.clone()));
                    let origin =
                        |key: &Key| names.origin(copies.api().resource(), &copies.get(key)?);
                    users
                        .iter()
                        .filter_map(origin)
                        .for_each(|key| queue.add(key));
                });
            }
            neighbours.push((name, theirs));
        }
        let harmless = Mutex::new((Instant::now(), BTreeSet::new()));
        Self {
            names: context.names.clone(),
            kinds,
            neighbours,
            harmless,
        }
    }

    /// Refuses a new reference unless its target is absent or ours. Only a target that no cache has
    /// costs a call.
    pub(super) async fn admit(&self, link: &Link) -> Result<(), Fault> {
        let Some((api, copies)) = self.kind_of(link) else {
            return Ok(());
        };
        let host_key = self.names.host_key(&link.key);
        let target = match copies.and_then(|copies| copies.get(&host_key)) {
            Some(target) => Some(target),
            None => api.get(&host_key).await?,
        };
        // What is not synced can only be supplied by the host's admin.
        let is_supplied = |target: &Value| copies.is_none() && !is_copy(target);
        match target.filter(|target| !self.is_ours(api, link, target) && !is_supplied(target)) {
            Some(other) => Err(collision(&self.names, api.resource(), &link.key, &other)),
            None => Ok(()),
        }
    }

    /// Admits those of `wanted` that a copy lacks, and looks at what has become of those that it
    /// has.
    pub(super) async fn review(
        &self,
        wanted: BTreeSet<Link>,
        given: BTreeSet<Link>,
    ) -> Result<Verdict, Fault> {
        let (old, new): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|link| {
            given.contains(&Link::new(
                link.resource.clone(),
                self.names.host_key(&link.key),
            ))
        });
        let mut next = Next::Settled;
        for link in &old {
            let Some((api, copies)) = self.kind_of(link) else {
                continue;
            };
            let host_key = self.names.host_key(&link.key);
            let theirs = self
                .neighbours
                .iter()
                .filter(|kind| kind.0 == link.resource)
                .map(|kind| &*kind.1);
            let mut target = copies
                .into_iter()
                .chain(theirs)
                .find_map(|cache| cache.get(&host_key));
            if target.is_none() {
                next = Next::After(PATROL);
                if self.recent(|harmless| harmless.contains(link)) {
                    continue;
                }
                target = api.get(&host_key).await?;
            }
            // An unmarked latecomer was made for this copy, as cert-manager makes an Ingress's
            // Secret.
            match target.filter(|target| is_copy(target) && !self.is_ours(api, link, target)) {
                Some(other) => {
                    return Ok(Verdict::Withdraw(collision(
                        &self.names,
                        api.resource(),
                        &link.key,
                        &other,
                    )));
                }
                None if next == Next::Settled => {}
                None => {
                    self.recent(|harmless| harmless.insert(link.clone()));
                }
            }
        }
        for link in &new {
            self.admit(link).await?;
        }
        Ok(Verdict::Keep(next))
    }

    fn recent(&self, using: impl FnOnce(&mut BTreeSet<Link>) -> bool) -> bool {
        let mut harmless = self.harmless.lock().unwrap_or_else(PoisonError::into_inner);
        if harmless.0.elapsed() > MEMORY {
            *harmless = (Instant::now(), BTreeSet::new());
        }
        using(&mut harmless.1)
    }

    fn kind_of(&self, link: &Link) -> Option<(&Api, Option<&Cache>)> {
        let (_, api, copies) = self.kinds.iter().find(|kind| kind.0 == link.resource)?;
        Some((api, copies.as_deref()))
    }

    /// By the labels alone, which the Endpoints that the host makes for our Services also have.
    fn is_ours(&self, api: &Api, link: &Link, target: &Value) -> bool {
        target.label(markers::MANAGED_BY) == self.names.managed_by(api.resource())
            && target.label(markers::NAMESPACE) == link.key.namespace
    }
}

fn is_copy(target: &Value) -> bool {
    !target.label(markers::MANAGED_BY).is_empty()
}

/// Says that `other` has the host name of `key`. Another cluster's names are not given away.
pub(super) fn collision(names: &Names, resource: &Resource, key: &Key, other: &Value) -> Fault {
    let kind = &resource.kind;
    let name = other.text("metadata.name");
    Fault::Unfit(match names.origin(resource, other) {
        Some(first) => {
            format!("{kind} {key} and {kind} {first} have the same host name, {name}; rename one")
        }
        None => format!("the host has a {kind} {name} that is not the copy of {key}"),
    })
}
