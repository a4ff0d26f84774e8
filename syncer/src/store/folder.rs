//! Small files in the data folder.

use std::{
    fs::{self, DirBuilder, File},
    io::ErrorKind,
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use crate::{Error, error::Doing};

/// A file's text, if the file is there.
pub(super) fn read(file: &Path) -> Result<Option<String>, Error> {
    match kubeveil_certs::read_text(file) {
        Ok(text) => Ok(Some(text.trim().to_owned())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::failed(format!("read {}", file.display()), error)),
    }
}

/// Replaces or removes a file, so that no power cut undoes it.
pub(super) fn write(file: &Path, text: Option<&str>) -> Result<(), Error> {
    let folder = file.parent().unwrap_or(file);
    let action = format!("write {}", file.display());
    make(folder)?;
    match text {
        Some(text) => kubeveil_certs::write_private(file, format!("{text}\n"))?,
        None if file.exists() => fs::remove_file(file).doing(&action)?,
        None => {}
    }
    File::open(folder)
        .and_then(|folder| folder.sync_all())
        .doing(action)
}

pub(crate) fn make(folder: &Path) -> Result<(), Error> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .doing(format!("make {}", folder.display()))
}
