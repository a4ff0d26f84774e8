//! What the filter of OpenAPI v2 needs of an encoding.

use kubeveil_proxy::Status;

use super::selection::Entry;
use crate::api::discovery::audience::Audience;

#[derive(Clone, Copy)]
pub(super) enum Section {
    Paths,
    Schemas,
}

pub(super) enum Piece<'a> {
    /// What the output has of its own.
    Punctuation,
    /// A member of the document that is in neither section.
    Other(&'a [u8]),
    /// With its name.
    Entry(Section, String, &'a [u8]),
}

pub(super) trait Encoding: Send {
    /// The piece at the start of `bytes`, and its length. `None` if that has not arrived whole.
    fn next<'a>(&mut self, bytes: &'a [u8]) -> Result<Option<(Piece<'a>, usize)>, Status>;

    /// Whether the document can end here.
    fn is_complete(&self) -> bool;

    /// The names of the schemas that an entry refers to.
    fn references(&self, encoded: &[u8]) -> Vec<String>;

    /// The document with these paths and schemas, under the tenant's names.
    fn write(
        &self,
        audience: &Audience,
        others: &[Vec<u8>],
        sections: [Vec<Entry>; 2],
    ) -> Result<Vec<u8>, Status>;
}
