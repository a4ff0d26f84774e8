//! Reads the keys of a vcluster's state, in any of its three forms. No source is changed.

mod archive;
mod bolt;
mod sqlite;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use kubeveil_program::archive::invalid;

/// Where vcluster's SQLite and its etcd keep their data, in their volumes.
pub(super) const SQLITE: &str = "state.db";
pub(super) const SQLITE_LOG: &str = "state.db-wal";
pub(super) const EMBEDDED_ETCD: &str = "etcd/member/snap/db";
pub(super) const DEPLOYED_ETCD: &str = "member/snap/db";

/// Takes a whole key, and its latest value.
type Visit<'a> = &'a mut dyn FnMut(&[u8], Vec<u8>) -> io::Result<()>;

/// Visits each key that is not deleted. `source` is a file, or a copy of a volume.
pub(super) fn read(source: &Path, visit: Visit<'_>) -> io::Result<()> {
    let path = if source.is_dir() {
        only_store_in(source)?
    } else {
        source.to_owned()
    };
    let mut start = Vec::new();
    File::open(&path)?.take(32).read_to_end(&mut start)?;
    if start.starts_with(b"SQLite format 3\0") {
        sqlite::read(&path, visit)
    } else if start.starts_with(b"\x1f\x8b") {
        archive::read(File::open(&path)?, visit)
    } else if bolt::has_magic(&start) {
        bolt::read(&File::open(&path)?, visit)
    } else {
        Err(invalid(
            "it is none of an SQLite database, an etcd database and a vcluster snapshot",
        ))
    }
}

fn only_store_in(folder: &Path) -> io::Result<PathBuf> {
    let mut stores = vec![SQLITE, EMBEDDED_ETCD, DEPLOYED_ETCD];
    stores.retain(|store| folder.join(store).exists());
    match stores[..] {
        [only] => Ok(folder.join(only)),
        [] => Err(invalid(format!(
            "it has none of {SQLITE}, {EMBEDDED_ETCD} and {DEPLOYED_ETCD}"
        ))),
        _ => Err(invalid(format!(
            "it has {}; name the one in use",
            stores.join(" and ")
        ))),
    }
}
