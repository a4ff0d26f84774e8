//! Which of the host's nodes and volumes each tenant uses.
//!
//! Following every pod costs the host and us, so it starts when a tenant first asks.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use kubeveil_controller::{Json, Observer, Resource, Scope, Update};
use kubeveil_proxy::Status;
use kubeveil_view::{Change, Share};
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::owners::Owners;
use crate::host::resources::{PODS, VOLUMES};
use crate::host::{Cache, Client};
use crate::model::tenant::TenantName;

/// How long the end of a use is kept for watches that resume. The host's own history is shorter.
const REMEMBERED: Duration = Duration::from_secs(600);

/// The uses of one cluster-scoped resource.
pub(crate) struct Uses {
    cache: Cache<Use>,
    index: Arc<Index>,
    read: fn(&Value) -> Option<Use>,
    task: OnceLock<AbortOnDropHandle<()>>,
}

/// A namespace, and the name of what is used there.
type Use = (Arc<str>, Arc<str>);

struct Index {
    owners: Owners,
    by_tenant: Mutex<HashMap<TenantName, watch::Sender<Used>>>,
    /// The namespaces with no tenant's prefix, any of which can be adopted or released.
    unprefixed: Mutex<HashMap<Arc<str>, Movable>>,
}

/// The uses of one namespace, and the tenant to which they count.
struct Movable {
    owner: Option<TenantName>,
    counts: HashMap<Arc<str>, isize>,
}

/// What one tenant uses, or did a short while ago.
#[derive(Default)]
struct Used {
    by_name: BTreeMap<Arc<str>, Usage>,
    changes: u64,
}

struct Usage {
    count: usize,
    /// These three are of the last time that `count` left or reached zero.
    serial: u64,
    version: Option<u64>,
    time: Instant,
}

struct Indexer {
    cache: Cache<Use>,
    index: Arc<Index>,
    read: fn(&Value) -> Option<Use>,
}

impl Uses {
    pub(super) fn of_nodes(client: &Client, owners: &Owners) -> Self {
        let scheduled = Scope::default().with_fields("spec.nodeName!=");
        Self::new(client, owners, &PODS, scheduled, |pod| {
            Some((
                pod.namespace().into(),
                pod.at("spec.nodeName").as_str()?.into(),
            ))
        })
    }

    pub(super) fn of_volumes(client: &Client, owners: &Owners) -> Self {
        Self::new(client, owners, &VOLUMES, Scope::default(), |volume| {
            let namespace = volume.at("spec.claimRef.namespace").as_str()?;
            // Its claim is gone, and may have been that of an earlier tenant of this name.
            let is_released = matches!(volume.text("status.phase"), "Released" | "Failed");
            (!is_released).then(|| (namespace.into(), volume.name().into()))
        })
    }

    fn new(
        client: &Client,
        owners: &Owners,
        source: &Resource,
        scope: Scope,
        read: fn(&Value) -> Option<Use>,
    ) -> Self {
        Self {
            cache: Cache::new(client, source, scope),
            index: Arc::new(Index {
                owners: owners.clone(),
                by_tenant: Mutex::default(),
                unprefixed: Mutex::default(),
            }),
            read,
            task: OnceLock::new(),
        }
    }

    /// Counts the uses of a namespace to the owner that it has now.
    pub(super) fn reassign(&self, namespace: &str) {
        let mut unprefixed = self
            .index
            .unprefixed
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let Some(movable) = unprefixed.get_mut(namespace) else {
            return;
        };
        let earlier = std::mem::replace(&mut movable.owner, self.index.owners.of(namespace));
        for (owner, step) in [(&movable.owner, 1), (&earlier, -1)] {
            let Some(owner) = owner else { continue };
            for (name, count) in &movable.counts {
                for _ in 0..*count {
                    self.index.count(owner, name.clone(), step, None);
                }
            }
        }
    }

    /// The objects that this tenant uses, as that changes.
    pub(crate) async fn share(&self, tenant: &TenantName) -> Result<Share, Status> {
        self.task.get_or_init(|| {
            AbortOnDropHandle::new(tokio::spawn(self.cache.observe(Indexer {
                cache: self.cache.clone(),
                index: self.index.clone(),
                read: self.read,
            })))
        });
        let synced = self.cache.synced().await;
        let problem = synced.err().map(|error| error.to_string());
        if let Some(problem) = problem.or_else(|| self.cache.staleness()) {
            // The host's words could name another tenant's object.
            tracing::warn!("{problem}");
            return Err(Status::unavailable(
                "the gateway cannot tell what the tenant uses",
            ));
        }

        let used = self.index.with(tenant, watch::Sender::subscribe);
        let followed = used.clone();
        let share = Share::new(move |name| {
            used.borrow()
                .by_name
                .get(name)
                .is_some_and(|usage| usage.count > 0)
        });
        Ok(share.changed_by(move |after| changes(followed.clone(), after)))
    }
}

impl Observer<Use> for Indexer {
    fn digest(&self, object: &Value) -> Option<Use> {
        (self.read)(object)
    }

    fn changed(&self, update: Update<'_, Use>) {
        let version = update.object.map(Json::version);
        let now = self.cache.get(update.key);
        // The new use first, so that one which stays never counts as ended.
        for (one, step) in [(now, 1), (update.earlier, -1)] {
            if let Some(one) = one {
                self.index.note(one, step, version);
            }
        }
    }
}

impl Index {
    fn note(&self, (namespace, name): Use, step: isize, version: Option<u64>) {
        if let Some(tenant) = TenantName::of_namespace(&namespace) {
            return self.count(&tenant, name, step, version);
        }
        let mut unprefixed = self
            .unprefixed
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let movable = unprefixed
            .entry(namespace.clone())
            .or_insert_with(|| Movable {
                owner: self.owners.of(&namespace),
                counts: HashMap::new(),
            });
        let count = movable.counts.entry(name.clone()).or_default();
        *count += step;
        if *count == 0 {
            movable.counts.remove(&name);
        }
        if let Some(owner) = &movable.owner {
            self.count(owner, name, step, version);
        }
        if movable.counts.is_empty() {
            unprefixed.remove(&namespace);
        }
    }

    fn count(&self, tenant: &TenantName, name: Arc<str>, step: isize, version: Option<u64>) {
        self.with(tenant, |used| {
            used.send_if_modified(|used| used.count(name, step, version))
        });
    }

    fn with<T>(&self, tenant: &TenantName, act: impl FnOnce(&watch::Sender<Used>) -> T) -> T {
        let mut all = self
            .by_tenant
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        // Before the map grows, it drops the tenants that use nothing.
        if !all.contains_key(tenant) && all.len() == all.capacity() {
            all.retain(|_, used| {
                used.receiver_count() > 0 || used.borrow().by_name.values().any(Usage::matters)
            });
        }
        act(all.entry(tenant.clone()).or_default())
    }
}

impl Used {
    /// Says whether the tenant has begun or ceased to use it.
    fn count(&mut self, name: Arc<str>, step: isize, version: Option<u64>) -> bool {
        if let Some(usage) = self.by_name.get_mut(&name)
            && usage.count > 0
            && usage.count.saturating_add_signed(step) > 0
        {
            usage.count = usage.count.saturating_add_signed(step);
            return false;
        }
        if step < 0 {
            self.by_name.retain(|_, usage| usage.matters());
        }
        self.changes += 1;
        let usage = Usage {
            count: usize::from(step > 0),
            serial: self.changes,
            version,
            time: Instant::now(),
        };
        self.by_name.insert(name, usage);
        true
    }

    /// The changes that pass `test`, oldest first.
    fn changes(&self, test: impl Fn(&Usage) -> bool) -> Vec<Change> {
        let mut passed = Vec::from_iter(self.by_name.iter().filter(|(_, usage)| test(usage)));
        passed.sort_by_key(|(_, usage)| usage.serial);
        let change = |(name, usage): (&Arc<str>, &Usage)| Change {
            name: name.to_string(),
            has_joined: usage.count > 0,
            version: usage.version,
        };
        passed.into_iter().map(change).collect()
    }
}

impl Usage {
    fn matters(&self) -> bool {
        self.count > 0 || self.time.elapsed() < REMEMBERED
    }
}

/// The changes after a resourceVersion, if one is given, and all that are to come.
fn changes(mut used: watch::Receiver<Used>, after: Option<u64>) -> BoxStream<'static, Change> {
    let (missed, seen) = {
        let now = used.borrow_and_update();
        let missed = now.changes(|usage| after.is_some() && usage.version > after);
        (missed, now.changes)
    };
    let coming = stream::unfold((used, seen), |(mut used, seen)| async move {
        used.changed().await.ok()?;
        let (changes, seen) = {
            let now = used.borrow_and_update();
            (now.changes(|usage| usage.serial > seen), now.changes)
        };
        Some((stream::iter(changes), (used, seen)))
    });
    stream::iter(missed).chain(coming.flatten()).boxed()
}
