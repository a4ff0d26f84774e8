//! A snapshot that has been read to its end, and found whole.

use std::{
    fs::File,
    io::{self, Seek},
    path::Path,
};

use kubeveil_controller::Key;
use kubeveil_program::archive;

use super::{
    format::{Header, Reader},
    objects,
};

pub(crate) struct Checked {
    pub(crate) file: File,
    pub(crate) header: Header,
}

impl Checked {
    /// The input is read twice, and may be a pipe. The copy in `folder` has no name, so nothing is
    /// left of it however this ends.
    pub(crate) fn copy_of(file: &Path, folder: &Path) -> io::Result<Self> {
        let mut copy = tempfile::tempfile_in(folder)?;
        io::copy(&mut archive::input(file)?, &mut copy)?;
        Self::new(copy)
    }

    pub(crate) fn new(mut file: File) -> io::Result<Self> {
        file.rewind()?;
        let (mut reader, header) = Reader::new(&file)?;
        while reader.next()?.is_some() {}
        Ok(Self { file, header })
    }

    pub(crate) fn bound_claims(&self) -> io::Result<Vec<Key>> {
        let mut reader = self.entries()?;
        let mut claims = Vec::new();
        while let Some(entry) = reader.next()? {
            claims.extend(objects::bound(&entry)?.as_ref().map(Key::of));
        }
        Ok(claims)
    }

    pub(super) fn entries(&self) -> io::Result<Reader<&File>> {
        (&self.file).rewind()?;
        Reader::new(&self.file).map(|(reader, _)| reader)
    }
}
