//! A stand-in for the host's volume of each bound claim, made from what the claim says.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use kubeveil_controller::{Api, Cache, Json, Key, Link, Next, Queue};
use serde_json::{Value, json};

use super::{storage_names::StorageNames, volumes::virtual_claim};
use crate::{
    context::Context,
    engine::{self, Mirror, Reconcile, Task},
    names::markers,
    resources::{CLAIMS, VOLUMES},
};

const POLICY: &str = "spec.persistentVolumeReclaimPolicy";
const LOOK_EVERY: Duration = Duration::from_secs(60);

type Known = Arc<Mutex<HashMap<Key, String>>>;

pub(super) fn tasks(context: &Arc<Context>) -> [Task; 2] {
    let claims = context.copies(&CLAIMS);
    let storage = StorageNames::new(context);
    let names = context.names.clone();
    let originals = context.originals(&CLAIMS);
    claims.link_by(move |claim| {
        let is_bound =
            claim.text("status.phase") == "Bound" && names.origin(&CLAIMS, claim).is_some();
        is_bound
            .then(|| {
                Link::new(
                    "persistentvolumes",
                    Key::cluster(claim.text("spec.volumeName")),
                )
            })
            .into_iter()
            .collect()
    });
    let policies = Known::default();
    let (lookups, workers) = Queue::new();
    let mut shown = None;
    let known = policies.clone();
    let users = claims.clone();
    let mirror = Mirror::start(context, &VOLUMES, |queue| {
        shown = Some(queue.clone());
        claims.on_change(move |change| {
            let volumes = change
                .links
                .iter()
                .filter(|link| link.resource == "persistentvolumes");
            volumes.for_each(|link| lookups.add(link.key.clone()));
            lookups.add(Key::cluster(change.object.text("spec.volumeName")));
        });
        move |key: &Key| {
            let claim =
                claims.get(&claims.first_linking(&Link::new("persistentvolumes", key.clone()))?)?;
            let original = storage
                .names
                .origin(&CLAIMS, &claim)
                .and_then(|key| originals.get(&key));
            let class = original
                .as_ref()
                .filter(|original| original.has("spec.storageClassName"))
                .unwrap_or(&claim);
            let policy = known
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .get(key)
                .cloned();
            (storage.volume_to_virtual(&key.name) == key.name).then(|| {
                stand_in(
                    &claim,
                    class.text("spec.storageClassName"),
                    policy.as_deref(),
                )
            })
        }
    });
    let lookup = Lookup {
        volumes: context.host.api(&VOLUMES),
        claims: users,
        policies,
        shown,
    };
    [mirror, engine::task(workers, Arc::new(lookup))]
}

/// Reads the reclaim policy of each volume in use, where the syncer may. That right does not
/// include a watch.
struct Lookup {
    volumes: Api,
    claims: Arc<Cache>,
    policies: Known,
    shown: Option<Queue>,
}

impl Reconcile for Lookup {
    async fn reconcile(&self, key: Key) -> Next {
        let is_used = self
            .claims
            .first_linking(&Link::new("persistentvolumes", key.clone()))
            .is_some();
        let found = if is_used {
            self.volumes.get(&key).await
        } else {
            Ok(None)
        };
        let mut policies = self.policies.lock().unwrap_or_else(PoisonError::into_inner);
        match found {
            Ok(Some(volume)) => drop(policies.insert(key.clone(), volume.text(POLICY).into())),
            Ok(None) => drop(policies.remove(&key)),
            Err(error) => tracing::debug!("cannot read the host's volume {key}: {error}"),
        }
        self.shown.iter().for_each(|queue| queue.add(key.clone()));
        if is_used {
            Next::After(LOOK_EVERY)
        } else {
            Next::Settled
        }
    }
}

/// A policy that is unknown shows as `Delete`, so that nobody counts on data that may go.
fn stand_in(claim: &Value, class: &str, policy: Option<&str>) -> Value {
    let mut volume = json!({
        "metadata": {"labels": {markers::RECLAIM_POLICY: policy.unwrap_or("Unknown")}},
        "spec": {
            "accessModes": claim.at("spec.accessModes"),
            "capacity": claim.at(if claim.has("status.capacity") { "status.capacity" } else { "spec.resources.requests" }),
            "claimRef": virtual_claim(claim),
            "flexVolume": {"driver": "fake"},
            "persistentVolumeReclaimPolicy": policy.unwrap_or("Delete"),
            "volumeMode": claim.at("spec.volumeMode"),
        },
        "status": {"phase": "Bound"},
    });
    volume.set(
        "spec.storageClassName",
        Some(class).filter(|class| !class.is_empty()),
    );
    volume
}
