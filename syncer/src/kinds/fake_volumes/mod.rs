//! A fake PersistentVolume for the host's volume of each bound claim, made from what the claim
//! says.

mod reclaim_policy;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use kubeveil_controller::{Api, Cache, Json, Key, Link, Next, Queue};
use serde_json::{Value, json};

use super::{Behaviour, BuiltInKind, common::StorageNames, volumes::virtual_claim};
use crate::{
    context::Context,
    engine::{self, MirrorController, Reconcile, Task},
    names::markers,
    resources::{CLAIMS, STORAGE_CLASSES, VOLUMES, paths},
};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "fake-persistentvolumes",
    is_on_by_default: true,
    // The virtual volumes stay when this is switched off, because claims are bound to them.
    manages: &[],
    tasks,
    behaviour: Behaviour {
        depends_on: || vec![STORAGE_CLASSES, VOLUMES],
        is_idle: |_, on_host| !on_host.syncs(&CLAIMS),
        ..Behaviour::PLAIN
    },
};

const CAPACITY: &str = "status.capacity";

const LOOK_EVERY: Duration = Duration::from_secs(60);

/// What links from a host claim to its volume are called.
const VOLUME_LINK: &str = "persistentvolumes";

fn tasks(context: &Arc<Context>) -> Vec<Task> {
    let volumes = Arc::new(FakeVolumes::new(context));

    // Each change leads to a lookup first, and the lookup then queues the fake volume.
    let (lookups, workers) = Queue::new();
    volumes.host_claims.on_change(move |change| {
        for link in change.links {
            if link.resource == VOLUME_LINK {
                lookups.add(link.key.clone());
            }
        }
        lookups.add(Key::cluster(change.object.text(paths::VOLUME_NAME)));
    });

    let mut tasks = vec![
        reclaim_policy::policy(context),
        reclaim_policy::binding(context),
    ];
    let mirror = MirrorController::start(context, &VOLUMES, |queue| {
        let lookup = PolicyLookup {
            api: context.host.api(&VOLUMES),
            volumes: volumes.clone(),
            mirror_queue: queue.clone(),
        };
        tasks.push(engine::task(workers, Arc::new(lookup)));
        move |key: &Key| volumes.desired(key)
    });
    tasks.push(mirror);
    tasks
}

/// What is known of the host's volumes.
struct FakeVolumes {
    storage: StorageNames,
    host_claims: Arc<Cache>,
    virtual_claims: Arc<Cache>,
    reclaim_policies: Mutex<HashMap<Key, String>>,
}

impl FakeVolumes {
    fn new(context: &Context) -> Self {
        let host_claims = context.copies(&CLAIMS);
        let names = context.names.clone();
        host_claims.link_by(move |claim| {
            if claim.text(paths::PHASE) != "Bound" || names.origin(&CLAIMS, claim).is_none() {
                return Vec::new();
            }
            vec![Link::new(
                VOLUME_LINK,
                Key::cluster(claim.text(paths::VOLUME_NAME)),
            )]
        });

        Self {
            storage: StorageNames::new(context),
            host_claims,
            virtual_claims: context.originals(&CLAIMS),
            reclaim_policies: Mutex::default(),
        }
    }

    fn desired(&self, volume: &Key) -> Option<Value> {
        let claim = self.host_claims.get(&self.claim_of(volume)?)?;
        // A volume that the tenant made has its original, and needs no fake.
        if self.storage.volume_to_virtual(&volume.name) != volume.name {
            return None;
        }

        // The virtual claim has the class under the name that the tenant knows.
        let origin = self.storage.names.origin(&CLAIMS, &claim);
        let original = origin.and_then(|key| self.virtual_claims.get(&key));
        let class = match &original {
            Some(original) if original.has(paths::STORAGE_CLASS_NAME) => {
                original.text(paths::STORAGE_CLASS_NAME)
            }
            _ => claim.text(paths::STORAGE_CLASS_NAME),
        };

        let policy = self.reclaim_policies().get(volume).cloned();
        Some(fake_volume(&claim, class, policy.as_deref()))
    }

    fn claim_of(&self, volume: &Key) -> Option<Key> {
        self.host_claims
            .first_linking(&Link::new(VOLUME_LINK, volume.clone()))
    }

    fn reclaim_policies(&self) -> MutexGuard<'_, HashMap<Key, String>> {
        self.reclaim_policies
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reads the reclaim policy of each volume in use, where the syncer may. That right does not
/// include a watch.
struct PolicyLookup {
    api: Api,
    volumes: Arc<FakeVolumes>,
    mirror_queue: Queue,
}

impl Reconcile for PolicyLookup {
    async fn reconcile(&self, key: Key) -> Next {
        let is_used = self.volumes.claim_of(&key).is_some();
        let found = if is_used {
            self.api.get(&key).await
        } else {
            Ok(None)
        };

        match found {
            Ok(Some(volume)) => {
                let policy = volume.text(paths::RECLAIM_POLICY).to_owned();
                self.volumes.reclaim_policies().insert(key.clone(), policy);
            }
            Ok(None) => {
                self.volumes.reclaim_policies().remove(&key);
            }
            Err(error) => tracing::debug!("cannot read the host's volume {key}: {error}"),
        }

        self.mirror_queue.add(key);
        if is_used {
            Next::After(LOOK_EVERY)
        } else {
            Next::Settled
        }
    }
}

/// A policy that is unknown shows as `Delete`, so that nobody counts on data that may go.
fn fake_volume(claim: &Value, class: &str, policy: Option<&str>) -> Value {
    let capacity = if claim.has(CAPACITY) {
        claim.at(CAPACITY)
    } else {
        claim.at("spec.resources.requests")
    };

    let mut volume = json!({
        "metadata": {"labels": {markers::RECLAIM_POLICY: policy.unwrap_or("Unknown")}},
        "spec": {
            "accessModes": claim.at("spec.accessModes"),
            "capacity": capacity,
            "claimRef": virtual_claim(claim),
            "flexVolume": {"driver": "fake"},
            "persistentVolumeReclaimPolicy": policy.unwrap_or("Delete"),
            "volumeMode": claim.at(paths::VOLUME_MODE),
        },
        "status": {"phase": "Bound"},
    });

    if !class.is_empty() {
        volume.set(paths::STORAGE_CLASS_NAME, class);
    }
    volume
}
