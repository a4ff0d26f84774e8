//! A vcluster's state in its other forms: kine's SQLite, and both kinds of snapshot.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use kubeveil_tests::{folder, run, tools};
use rusqlite::{Connection, params};

use super::Vcluster;

pub(crate) type Entries = Vec<(String, Vec<u8>)>;

const KINE: &str = "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;
    CREATE TABLE kine (id INTEGER PRIMARY KEY AUTOINCREMENT, name INTEGER, created INTEGER, deleted INTEGER,
        create_revision INTEGER, prev_revision INTEGER, lease INTEGER, value BLOB, old_value BLOB);
    CREATE UNIQUE INDEX kine_name_prev_revision_uindex ON kine (name, prev_revision);";

/// Each key with its value, as the real etcd gives them.
pub(crate) fn entries(vcluster: &Vcluster) -> Entries {
    let file = folder("entries").join("snapshot");
    let mut save = tools::under_test("kubeveil-syncer");
    save.args([
        "snapshot",
        "save",
        "--name=a",
        "--target-namespace=a",
        "--data-dir",
    ]);
    run(save.arg(&vcluster.volume).arg(&file)).ok();
    let mut plain = Vec::new();
    GzDecoder::new(File::open(file).unwrap())
        .read_to_end(&mut plain)
        .unwrap();

    let mut rest = plain.splitn(3, |byte| *byte == b'\n').last().unwrap();
    let mut entries = vec![("/vcluster/mappings/v1/secret/shop/a".into(), b"{}".to_vec())];
    while rest.split_off_first() != Some(&0) {
        let [key, value] = [(); 2].map(|()| {
            let length = u32::from_be_bytes(rest.split_off(..4).unwrap().try_into().unwrap());
            rest.split_off(..length as usize).unwrap().to_vec()
        });
        entries.push((
            format!("/registry{}", String::from_utf8(key).unwrap()),
            value,
        ));
    }
    entries
}

/// A folder with `state.db`, whose rows are all still in its log, as after a SIGKILL.
pub(crate) fn sqlite(entries: &Entries) -> PathBuf {
    let live = folder("sqlite");
    let mut database = Connection::open(live.join("state.db")).unwrap();
    database.execute_batch(KINE).unwrap();
    let rows = database.transaction().unwrap();
    let add = |name: &str, is_deleted: bool, previous: i64, value: Option<&[u8]>| {
        let insert = "INSERT INTO kine (name, created, deleted, create_revision, prev_revision, lease, value) VALUES (?, ?, ?, 0, ?, 0, ?)";
        rows.execute(
            insert,
            params![name, previous == 0, is_deleted, previous, value],
        )
        .unwrap();
        rows.last_insert_rowid()
    };
    add("compact_rev_key", false, 0, None);
    add("/registry/health", false, 0, Some(br#"{"health":"true"}"#));
    add("gap-3", true, 0, None);
    for (key, value) in entries {
        add(
            key,
            false,
            add(key, false, 0, Some(b"outdated")),
            Some(value),
        );
    }
    let deleted = "/registry/configmaps/shop/deleted";
    add(
        deleted,
        true,
        add(deleted, false, 0, Some(b"gone")),
        Some(b"gone"),
    );
    rows.commit().unwrap();

    // Closing the database would empty the log.
    let crashed = folder("sqlite");
    for file in ["state.db", "state.db-wal"] {
        fs::copy(live.join(file), crashed.join(file)).unwrap();
    }
    crashed
}

/// The file of `vcluster snapshot`, whose entries have absolute names.
pub(crate) fn snapshot(entries: &Entries) -> PathBuf {
    let file = folder("snapshot").join("snapshot.tar.gz");
    let mut archive = tar::Builder::new(GzEncoder::new(
        File::create(&file).unwrap(),
        Compression::fast(),
    ));
    let release = (
        "/vcluster/snapshot/release".to_owned(),
        br#"{"chartName":"vcluster"}"#.to_vec(),
    );
    for (key, value) in [&release].into_iter().chain(entries) {
        let mut header = tar::Header::new_ustar();
        match header.as_old_mut().name.get_mut(..key.len()) {
            Some(name) => name.copy_from_slice(key.as_bytes()),
            None => archive
                .append_pax_extensions([("path", key.as_bytes())])
                .unwrap(),
        }
        header.set_size(value.len() as u64);
        header.set_cksum();
        archive.append(&header, &value[..]).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap();
    file
}

/// A snapshot that holds etcd's database, of which one key does not count.
pub(crate) fn etcd_snapshot(database: &Path, skipped: &str) -> PathBuf {
    snapshot(&vec![
        ("/vcluster/snapshot/db".into(), fs::read(database).unwrap()),
        (
            "/vcluster/snapshot/skipkeys".into(),
            format!(r#"{{"{skipped}":{{}}}}"#).into(),
        ),
    ])
}
