//! `snapshot restore`: replaces a stopped cluster's objects with those of a snapshot.

use std::{mem, path::Path, time::Duration};

use kubeveil_control_plane::KubernetesVersion;
use kubeveil_program::confirm_deletion;

use super::{
    Checked, ClusterFlags, ObjectStore,
    format::{Entry, Header},
};
use crate::{
    Error, Names, arrival,
    error::Doing,
    etcd::Put,
    store::{self, FINISHED, Note, Store, folder},
};

const ACTION: &str = "restore the snapshot";
/// etcd's default limits are 128 operations and 1.5 MiB for one request.
const BATCH_COUNT: usize = 100;
const BATCH_BYTES: usize = 512 << 10;
/// What had a lease, as Events do, gets the API server's default for those.
const EXPIRY: Duration = Duration::from_secs(3600);
/// The starts of the keys that a clone goes without: the other cluster's disks, its addresses, and
/// the CAs that its API server has published.
const NOT_CLONED: [&str; 4] = [
    "/persistentvolumes/",
    "/ipaddresses/",
    "/ranges/",
    "/configmaps/kube-system/extension-apiserver-authentication",
];

/// What may become of the objects that the cluster has now.
#[derive(Clone, Copy)]
pub(crate) struct Consent {
    /// They may be replaced with no question.
    pub(crate) yes: bool,
    /// They may be replaced by another cluster's.
    pub(crate) clone: bool,
}

pub(super) async fn run(
    file: &Path,
    cluster: &ClusterFlags,
    consent: Consent,
) -> Result<(), Error> {
    folder::make(&cluster.data_dir)?;
    let snapshot =
        Checked::copy_of(file, &cluster.data_dir).doing(format!("restore {}", file.display()))?;
    restore(&snapshot, cluster, consent).await
}

pub(crate) async fn restore(
    snapshot: &Checked,
    cluster: &ClusterFlags,
    consent: Consent,
) -> Result<(), Error> {
    let header = &snapshot.header;
    let version: KubernetesVersion = header.kubernetes_version.parse().doing(ACTION)?;
    let names = cluster.names(Some(&header.namespace), Some(&header.name))?;
    let saved = store::owner(&Names::new(&header.name, &header.namespace));
    let asked = store::owner(&names);
    let is_clone = saved != asked;

    let store = Store::new(&cluster.data_dir, &cluster.etcd, &names)?;
    store.check_owner(&names).await?;
    let objects = open_unused(cluster, &store).await?;
    let saved_at = &header.saved_at;
    if !objects.etcd.pages(&objects.prefix).next().await?.is_empty() {
        if is_clone && !consent.clone {
            let problem = format!(
                "it is a snapshot of {saved:?}, and {asked:?} has objects; --clone replaces them"
            );
            return Err(Error::failed(ACTION, problem));
        }
        let loss = format!("every object that {asked} has now, in favour of those of {saved_at}");
        confirm_deletion(vec![loss], consent.yes)
            .await
            .doing(ACTION)?;
    }

    // No syncer starts from here until the note says that the restore has finished.
    let presence = store.begin_restore().await?;
    store.record_owner(&names).await?;
    objects.etcd.delete_below(&objects.prefix).await?;
    let count = load(snapshot, &objects, is_clone).await?;
    store
        .write(Note::Version, Some(&version.to_string()))
        .await?;
    write_notes(&store, header, is_clone).await?;
    if let Some(presence) = presence {
        presence.leave().await;
    }

    eprintln!("Restored {count} objects of {saved}, Kubernetes {version}, as of {saved_at}.");
    if is_clone {
        eprintln!("{asked} is a clone: it has keys of its own, and its claims get empty volumes.");
    }
    Ok(())
}

/// Fails if a syncer is using the objects.
async fn open_unused(cluster: &ClusterFlags, store: &Store) -> Result<ObjectStore, Error> {
    let objects = cluster.open(store).await?;
    if let Some(external) = store.external() {
        external.check_unused().await?;
    } else if objects.own.is_none() {
        return Err(Error::InUse(cluster.data_dir.display().to_string()));
    }
    Ok(objects)
}

async fn write_notes(store: &Store, header: &Header, is_clone: bool) -> Result<(), Error> {
    if is_clone {
        store.write(Note::Arrival, Some(arrival::CLONE)).await?;
    } else {
        store
            .write(
                Note::Arrival,
                header.from_vcluster.then_some(arrival::VCLUSTER),
            )
            .await?;
        // The revocations come first, so that the keys are never there without them.
        if let Some(revocations) = &header.revocations {
            store.write(Note::Revocations, Some(revocations)).await?;
        }
        if let Some(keys) = &header.keys {
            store.write(Note::Keys, Some(keys)).await?;
        }
    }
    store.write(Note::Restore, Some(FINISHED)).await
}

/// Returns how many objects it has stored.
async fn load(
    snapshot: &Checked,
    ObjectStore { etcd, prefix, .. }: &ObjectStore,
    is_clone: bool,
) -> Result<usize, Error> {
    const ACTION: &str = "read the snapshot's copy";
    let mut reader = snapshot.entries().doing(ACTION)?;
    let lease = etcd.lease(EXPIRY).await?;
    let mut batch = Vec::new();
    let mut bytes = 0;
    let mut count = 0;
    while let Some(entry) = reader.next().doing(ACTION)? {
        if is_clone && !is_cloned(&entry) {
            continue;
        }
        let key = [prefix.as_bytes(), &entry.key].concat();
        let size = key.len() + entry.value.len();
        if batch.len() == BATCH_COUNT || bytes + size > BATCH_BYTES {
            etcd.put(None, mem::take(&mut batch)).await?;
            bytes = 0;
        }
        bytes += size;
        count += 1;
        batch.push(Put {
            key,
            value: entry.value,
            lease: if entry.expires { lease } else { 0 },
        });
    }
    etcd.put(None, batch).await.map(|_| count)
}

fn is_cloned(entry: &Entry) -> bool {
    !entry.expires
        && !NOT_CLONED
            .iter()
            .any(|start| entry.key.starts_with(start.as_bytes()))
}
