//! A snapshot that waits in the data folder, and that the first start restores. That is how
//! `create` and `take-over` bring objects onto the chart's volume.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use super::{
    Checked, ClusterFlags,
    restore::{Consent, restore},
};
use crate::{
    Error, Names, Options,
    error::Doing,
    store::{Note, Store},
};

const FILE: &str = "staged.snapshot";
/// The folders that vcluster keeps under the same names as the syncer.
const SHARED_NAMES: [&str; 2] = ["etcd", "pki"];

/// Where to put one. It fails if a syncer has run in that folder.
pub(crate) fn file(data_dir: &Path) -> Result<PathBuf, Error> {
    if Store::Folder(data_dir.into())
        .place(Note::Generation)
        .exists()
    {
        return Err(Error::failed(
            "add a snapshot",
            "the data of a virtual cluster is there already",
        ));
    }
    Ok(data_dir.join(FILE))
}

/// The folders in `data_dir` that the syncer would take for its own, though no syncer made them.
pub(crate) fn foreign_folders(data_dir: &Path) -> Vec<&'static str> {
    let is_claimed = Store::Folder(data_dir.into()).place(Note::Owner).exists();
    SHARED_NAMES
        .into_iter()
        .filter(|name| !is_claimed && data_dir.join(name).exists())
        .collect()
}

/// Does nothing unless a snapshot is staged. A run that was cut off is repeated whole.
pub(crate) async fn restore_if_any(options: &Options) -> Result<(), Error> {
    let data_dir = &options.data_dir;
    if !data_dir.join(FILE).exists() {
        return Ok(());
    }
    let staged = file(data_dir)?;
    let action = format!("restore {}", staged.display());
    let snapshot = File::open(&staged).and_then(Checked::new).doing(&action)?;

    for name in foreign_folders(data_dir) {
        fs::rename(
            data_dir.join(name),
            data_dir.join(format!("vcluster-{name}")),
        )
        .doing(&action)?;
    }
    let names = Names::new(&options.name, &options.target_namespace);
    Store::Folder(data_dir.clone()).record_owner(&names).await?;
    let cluster = ClusterFlags::of(
        &names,
        data_dir,
        options.control_plane_bin.as_deref(),
        &options.etcd,
    );
    restore(
        &snapshot,
        &cluster,
        Consent {
            yes: true,
            clone: true,
        },
    )
    .await?;
    fs::remove_file(staged).doing(action)
}
