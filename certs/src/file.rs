//! Reading and writing small files.

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

use crate::Error;

/// Replaces the file at `path` in one step, with one that only its owner can read (mode 0600).
///
/// A reader, or a crash, meets the old contents or the new ones and never a part. The folder must
/// exist.
pub fn write_private(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<(), Error> {
    let path = path.as_ref();
    replace(path, contents.as_ref()).map_err(|source| Error::Write {
        path: path.to_owned(),
        source,
    })
}

/// Reads a file as text. Every file that kubeveil reads as text goes through [`decode_text`].
pub fn read_text(path: impl AsRef<Path>) -> std::io::Result<String> {
    decode_text(&std::fs::read(path)?).map(Cow::into_owned)
}

/// The text of a file in UTF-8, without the byte order mark that some editors write.
pub fn decode_text(bytes: &[u8]) -> std::io::Result<Cow<'_, str>> {
    match encoding_rs::UTF_8.decode_with_bom_removal(bytes) {
        (text, false) => Ok(text),
        (_, true) => Err(std::io::Error::new(
            std::io::ErrorKind::InvalidData,
            "it is not in UTF-8; save it as that",
        )),
    }
}

fn replace(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    let folder = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    // In the same folder, since a rename is atomic only within one file system. tempfile gives the
    // file the mode 0600.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn replaces_a_readable_file_with_a_private_one() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        fs::write(&path, "old and longer").unwrap();
        write_private(&path, "new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(
            fs::metadata(&path).unwrap().permissions().mode() & 0o777,
            0o600
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
