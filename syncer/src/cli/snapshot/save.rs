//! `snapshot save`: writes a cluster's objects and keys, as they are at one moment, to a file.

use std::{io::Write, path::Path};

use kubeveil_program::{archive::Output, shutdown_on_signal};

use super::{
    ClusterFlags,
    format::{Entry, Header, Writer},
};
use crate::{
    Error, Names,
    error::Doing,
    etcd::KeyValue,
    store::{self, Note, Store},
};

const ACTION: &str = "save a snapshot";

pub(super) async fn run(file: &Path, cluster: &ClusterFlags) -> Result<(), Error> {
    // A signal drops the work and does not kill the process, so the unfinished file is removed.
    let interruption = shutdown_on_signal().doing("listen for signals")?;
    let saving = async {
        let action = format!("write {}", file.display());
        let mut output = Output::create(file).doing(&action)?;
        let summary = write(&mut output, cluster).await?;
        output.commit().doing(action).map(|()| summary)
    };

    let summary = interruption
        .run_until_cancelled(saving)
        .await
        .ok_or("interrupted")
        .doing(ACTION)??;
    eprintln!("{summary}");
    Ok(())
}

/// Returns a line that says what was saved.
async fn write(output: impl Write, cluster: &ClusterFlags) -> Result<String, Error> {
    let folder = Store::Folder(cluster.data_dir.clone());
    let owner = folder.read(Note::Owner).await?;
    let (namespace, name) = owner
        .as_deref()
        .and_then(|owner| owner.split_once('/'))
        .unzip();
    let names = cluster.names(namespace, name)?;

    let store = Store::new(&cluster.data_dir, &cluster.etcd, &names)?;
    folder.check_owner(&names).await?;
    store.check_owner(&names).await?;
    store.is_restored().await?;
    if store.read(Note::Arrival).await?.is_some() {
        return Err(Error::failed(
            ACTION,
            "these objects are from another cluster; start the syncer first",
        ));
    }
    let mut header = header(&store, &folder, &names).await?;

    let objects = cluster.open(&store).await?;
    let mut pages = objects.etcd.pages(&objects.prefix);
    let mut page = pages.next().await?;
    if page.is_empty() {
        return Err(nothing_in(&store));
    }
    // All pages show the moment of the first, when a restore may just have begun.
    store.is_restored().await?;
    header.saved_at = format!("{:.0}", jiff::Timestamp::now());

    let mut writer = Writer::new(output, &header).doing(ACTION)?;
    let mut count = 0;
    while !page.is_empty() {
        count += page.len();
        for stored in page {
            writer.add(&entry(stored, &objects.prefix)).doing(ACTION)?;
        }
        page = pages.next().await?;
    }
    writer.finish().doing(ACTION)?;

    let owner = store::owner(&names);
    let version = header.kubernetes_version;
    Ok(format!(
        "Saved {count} objects of {owner}, Kubernetes {version}."
    ))
}

/// All of the header but its time, which is that of the first page.
async fn header(store: &Store, folder: &Store, names: &Names) -> Result<Header, Error> {
    let version = store.version().await?.ok_or_else(|| nothing_in(store))?;

    // An external etcd has the credentials only between a restore and the next start.
    let credentials =
        async |note| Ok::<_, Error>(store.read(note).await?.or(folder.read(note).await?));
    let keys = credentials(Note::Keys).await?;
    let revocations = credentials(Note::Revocations).await?;
    if keys.is_none() {
        tracing::warn!(
            "the data folder has no keys, so keep the host Secret {}-certs with this snapshot",
            names.cluster
        );
    }

    Ok(Header {
        name: names.cluster.clone(),
        namespace: names.host_namespace.clone(),
        kubernetes_version: version.to_string(),
        saved_at: String::new(),
        keys,
        revocations,
        from_vcluster: false,
    })
}

fn entry(stored: KeyValue, prefix: &str) -> Entry {
    Entry {
        key: stored.key.get(prefix.len()..).unwrap_or_default().to_vec(),
        value: stored.value,
        expires: stored.lease != 0,
    }
}

fn nothing_in(store: &Store) -> Error {
    let place = store.place(Note::Version);
    let place = place.parent().unwrap_or(&place).display();
    let problem =
        format!("{place} holds no cluster's objects; check --data-dir and the --etcd flags");
    Error::failed(ACTION, problem)
}
