//! The table in which kine keeps etcd's keys: a row for each write, and one for each deletion.

use std::{fs, io, path::Path};

use kubeveil_program::archive::{damaged, invalid};
use rusqlite::Connection;

use super::Visit;

const LATEST: &str = "SELECT CAST(name AS BLOB), CAST(COALESCE(value, '') AS BLOB) FROM kine \
    WHERE id IN (SELECT MAX(id) FROM kine GROUP BY name) AND deleted = 0";

pub(super) fn read(database: &Path, visit: Visit<'_>) -> io::Result<()> {
    // The last writes may be only in the log, which SQLite applies by changing both files.
    let folder = tempfile::tempdir()?;
    let copy = folder.path().join(super::SQLITE);
    io::copy(
        &mut fs::File::open(database)?,
        &mut fs::File::create(&copy)?,
    )?;
    let mut log = database.as_os_str().to_owned();
    log.push("-wal");
    if fs::exists(&log)? {
        io::copy(
            &mut fs::File::open(log)?,
            &mut fs::File::create(folder.path().join(super::SQLITE_LOG))?,
        )?;
    }

    let broken = |error: rusqlite::Error| damaged(io::Error::other(error));
    let connection = Connection::open(copy).map_err(broken)?;
    let verdict: String = connection
        .query_row("PRAGMA quick_check(1)", [], |row| row.get(0))
        .map_err(broken)?;
    if verdict != "ok" {
        return Err(invalid(format!("it is damaged ({verdict})")));
    }

    let mut query = connection.prepare(LATEST).map_err(broken)?;
    let rows = query.query_map([], |row| <(Vec<u8>, Vec<u8>)>::try_from(row));
    for row in rows.map_err(broken)? {
        let (key, value) = row.map_err(broken)?;
        visit(&key, value)?;
    }
    Ok(())
}
