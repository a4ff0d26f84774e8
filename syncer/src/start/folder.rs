//! The syncer's own files in the data folder.

use std::{
    fs::{self, DirBuilder},
    io::ErrorKind,
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use crate::{Error, Names, error::Doing};

/// `NAMESPACE/NAME` of the virtual cluster whose keys and objects the folder holds.
const OWNER: &str = "owner";

/// Refuses another cluster's folder. This comes before any write, which would mix up the two clusters' keys.
pub(super) fn check_owner(folder: &Path, names: &Names) -> Result<(), Error> {
    let (file, asked) = (folder.join(OWNER), owner(names));
    match read(&file)? {
        Some(stored) if !stored.eq_ignore_ascii_case(&asked) => {
            Err(Error::ForeignData { file, stored, asked })
        }
        _ => Ok(()),
    }
}

pub(super) fn record_owner(folder: &Path, names: &Names) -> Result<(), Error> {
    let file = folder.join(OWNER);
    if read(&file)?.is_some() {
        return check_owner(folder, names);
    }
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .doing(format!("make {}", folder.display()))?;
    Ok(kubeveil_certs::write_private(file, owner(names) + "\n")?)
}

fn owner(names: &Names) -> String {
    format!("{}/{}", names.host_namespace, names.cluster)
}

/// The one line of a file, if the file is there.
pub(super) fn read(file: &Path) -> Result<Option<String>, Error> {
    match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => {
            let text = text.doing(format!("read {}", file.display()))?;
            Ok(Some(text.trim_start_matches('\u{feff}').trim().to_owned()))
        }
    }
}
