//! `snapshot restore`: replaces a stopped cluster's objects with those of a snapshot.

use std::{
    fs::File,
    io::{self, Seek},
    mem,
    path::Path,
    time::Duration,
};

use kubeveil_control_plane::KubernetesVersion;
use kubeveil_program::{archive, confirm_deletion};

use super::{
    ClusterFlags, ObjectStore,
    format::{Header, Reader},
};
use crate::{
    Error, Names,
    error::Doing,
    etcd::Put,
    store::{self, FINISHED, Note, Store, folder},
};

/// etcd's default limits are 128 operations and 1.5 MiB for one request.
const BATCH_COUNT: usize = 100;
const BATCH_BYTES: usize = 512 << 10;
/// What had a lease, as Events do, gets the API server's default for those.
const EXPIRY: Duration = Duration::from_secs(3600);

pub(super) async fn run(file: &Path, cluster: &ClusterFlags, yes: bool) -> Result<(), Error> {
    let action = format!("restore {}", file.display());
    folder::make(&cluster.data_dir)?;
    let copy = private_copy(file, &cluster.data_dir).doing(&action)?;
    let (header, count) = verify(&copy).doing(&action)?;
    let version: KubernetesVersion = header.kubernetes_version.parse().doing(&action)?;

    let names = cluster.names(Some(&header.namespace), Some(&header.name))?;
    let saved = store::owner(&Names::new(&header.name, &header.namespace));
    let asked = store::owner(&names);
    if saved != asked {
        let problem = format!("it is a snapshot of {saved:?}, not of {asked:?}");
        return Err(Error::failed(action, problem));
    }

    let store = Store::new(&cluster.data_dir, &cluster.etcd, &names)?;
    store.check_owner(&names).await?;
    let objects = open_unused(cluster, &store).await?;
    let saved_at = &header.saved_at;
    if !objects.etcd.pages(&objects.prefix).next().await?.is_empty() {
        let loss = format!("every object that {saved} has now, in favour of those of {saved_at}");
        confirm_deletion(vec![loss], yes).await.doing(&action)?;
    }

    // No syncer starts from here until the note says that the restore has finished.
    let presence = store.begin_restore().await?;
    store.record_owner(&names).await?;
    objects.etcd.delete_below(&objects.prefix).await?;
    load(&copy, &objects).await?;
    write_notes(&store, &header, version).await?;
    if let Some(presence) = presence {
        presence.leave().await;
    }

    eprintln!("Restored {count} objects of {saved}, Kubernetes {version}, as of {saved_at}.");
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

async fn write_notes(
    store: &Store,
    header: &Header,
    version: KubernetesVersion,
) -> Result<(), Error> {
    store
        .write(Note::Version, Some(&version.to_string()))
        .await?;

    // The revocations come first, so that the keys are never there without them.
    if let Some(revocations) = &header.revocations {
        store.write(Note::Revocations, Some(revocations)).await?;
    }
    if let Some(keys) = &header.keys {
        store.write(Note::Keys, Some(keys)).await?;
    }
    store.write(Note::Restore, Some(FINISHED)).await
}

/// The input is read twice, and may be a pipe. The copy has no name, so nothing is left of it
/// however this ends.
fn private_copy(file: &Path, folder: &Path) -> io::Result<File> {
    let mut copy = tempfile::tempfile_in(folder)?;
    io::copy(&mut archive::input(file)?, &mut copy)?;
    Ok(copy)
}

fn from_start(mut file: &File) -> io::Result<(Reader<&File>, Header)> {
    file.rewind()?;
    Reader::new(file)
}

/// Reads the whole file before anything is deleted, and counts its objects.
fn verify(file: &File) -> io::Result<(Header, usize)> {
    let (mut reader, header) = from_start(file)?;
    let mut count = 0;
    while reader.next()?.is_some() {
        count += 1;
    }
    Ok((header, count))
}

async fn load(file: &File, ObjectStore { etcd, prefix, .. }: &ObjectStore) -> Result<(), Error> {
    const ACTION: &str = "read the snapshot's copy";
    let (mut reader, _) = from_start(file).doing(ACTION)?;
    let lease = etcd.lease(EXPIRY).await?;
    let mut batch = Vec::new();
    let mut bytes = 0;

    while let Some(entry) = reader.next().doing(ACTION)? {
        let key = [prefix.as_bytes(), &entry.key].concat();
        let size = key.len() + entry.value.len();
        if batch.len() == BATCH_COUNT || bytes + size > BATCH_BYTES {
            etcd.put(None, mem::take(&mut batch)).await?;
            bytes = 0;
        }
        bytes += size;
        batch.push(Put {
            key,
            value: entry.value,
            lease: if entry.expires { lease } else { 0 },
        });
    }
    etcd.put(None, batch).await.map(drop)
}
