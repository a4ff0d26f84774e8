//! The patcher for one protobuf list that arrives in chunks.

use bytes::Bytes;

use super::Translator;
use crate::Error;
use crate::mapper::Direction;
use crate::protobuf::{List, Roots};

/// Rewrites one protobuf list, chunk by chunk, wherever the chunks happen to be cut.
///
/// It holds the whole result, since the list's length comes first. So check
/// [`protobuf_length`](crate::protobuf_length) before you get one from
/// [`Translator::protobuf_list_to_virtual`].
#[derive(Debug)]
pub struct ProtobufListPatcher {
    translator: Translator,
    list: List,
}

impl ProtobufListPatcher {
    pub(super) fn new(translator: Translator, roots: Roots, start: &[u8]) -> Result<Self, Error> {
        let mapper = translator.mapper(Direction::ToVirtual);
        let list = List::new(translator.matcher(), mapper, roots, start)?;
        Ok(Self { translator, list })
    }

    /// Takes the next chunk, counting from the body's first byte.
    pub fn feed(&mut self, chunk: Bytes) -> Result<(), Error> {
        let mapper = self.translator.mapper(Direction::ToVirtual);
        self.list.feed(self.translator.matcher(), mapper, chunk)
    }

    /// The rewritten body: the envelope's start, the list, and the envelope's end.
    pub fn finish(self) -> Result<[Bytes; 3], Error> {
        let mapper = self.translator.mapper(Direction::ToVirtual);
        self.list.finish(self.translator.matcher(), mapper)
    }
}
