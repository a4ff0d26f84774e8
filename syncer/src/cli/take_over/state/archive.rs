//! The file of `vcluster snapshot`: a tar.gz with an entry for each key, or with etcd's database.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufReader, Read},
};

use flate2::bufread::MultiGzDecoder;
use kubeveil_program::archive::{damaged, invalid};
use serde::de::IgnoredAny;

use super::{Visit, bolt};

const DATABASE: &[u8] = b"/vcluster/snapshot/db";
/// A JSON object, whose keys are those of the database that do not count.
const SKIPPED_KEYS: &[u8] = b"/vcluster/snapshot/skipkeys";
/// Far above what etcd stores. It keeps a damaged length from taking the memory.
const VALUE_LIMIT: u64 = 64 << 20;

pub(super) fn read(file: File, visit: Visit<'_>) -> io::Result<()> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(BufReader::new(file)));
    let mut database = None;
    let mut skipped = HashMap::<String, IgnoredAny>::new();
    // tar's own error could quote what it has read, such as a key in one of our snapshots.
    let unreadable = |_| invalid("it is cut short, damaged, or no snapshot of vcluster's");
    for entry in archive.entries().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        let key = entry.path_bytes().into_owned();
        if key == DATABASE {
            io::copy(&mut entry, database.insert(tempfile::tempfile()?)).map_err(damaged)?;
            continue;
        }
        if entry.size() > VALUE_LIMIT {
            return Err(invalid("an entry is larger than 64 MiB"));
        }

        let mut value = Vec::new();
        entry.read_to_end(&mut value).map_err(damaged)?;
        if key == SKIPPED_KEYS {
            skipped = serde_json::from_slice(&value)?;
        } else {
            visit(&key, value)?;
        }
    }
    // Reading on to the end has gzip compare its checksum.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;

    let Some(database) = database else {
        return Ok(());
    };
    bolt::read(&database, &mut |key, value| match skipped
        .contains_key(&*String::from_utf8_lossy(key))
    {
        true => Ok(()),
        false => visit(key, value),
    })
}
