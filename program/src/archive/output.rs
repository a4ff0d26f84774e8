//! Where an archive is written.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{self, Path, PathBuf};

use tempfile::NamedTempFile;

use super::is_standard_stream;

/// Standard output, or a file that only its owner can read, from its first byte.
///
/// An earlier file of that name stays until [`commit`](Self::commit). Dropping this removes the
/// draft, and the draft of a process that was killed goes with the next one for the same file.
#[derive(Debug)]
pub struct Output(Option<Draft>);

#[derive(Debug)]
struct Draft {
    file: NamedTempFile,
    destination: PathBuf,
}

impl Output {
    /// `-` stands for standard output, unless that is a terminal.
    pub fn create(file: &Path) -> io::Result<Self> {
        if is_standard_stream(file) {
            if io::stdout().is_terminal() {
                return Err(io::Error::other("it is not for a terminal; redirect it"));
            }
            return Ok(Self(None));
        }

        let destination = path::absolute(file)?;
        let is_plain = destination
            .symlink_metadata()
            .map_or(true, |found| found.is_file());
        let (Some(folder), Some(name), true) =
            (destination.parent(), destination.file_name(), is_plain)
        else {
            return Err(io::Error::other(
                "it is not a plain file; - stands for standard output",
            ));
        };

        let mut prefix = OsString::from(".");
        prefix.push(name);
        prefix.push(".unfinished-");
        remove_drafts(folder, &prefix);
        // In the same folder, since a rename is atomic only within one file system.
        let file = NamedTempFile::with_prefix_in(prefix, folder)?;
        Ok(Self(Some(Draft { file, destination })))
    }

    /// Gives the file its name, once all of it is on the disk.
    pub fn commit(self) -> io::Result<()> {
        let Some(Draft { file, destination }) = self.0 else {
            return io::stdout().flush();
        };
        file.as_file().sync_all()?;
        file.persist(&destination)?;
        File::open(destination.parent().unwrap_or(&destination))?.sync_all()
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.0 {
            Some(draft) => draft.file.write(bytes),
            None => io::stdout().write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match &mut self.0 {
            Some(draft) => draft.file.flush(),
            None => io::stdout().flush(),
        }
    }
}

/// If another process is still writing one, its commit fails, and so it replaces nothing.
fn remove_drafts(folder: &Path, prefix: &OsString) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(prefix.as_encoded_bytes())
            && let Err(error) = fs::remove_file(entry.path())
        {
            tracing::warn!("cannot remove {}: {error}", entry.path().display());
        }
    }
}
