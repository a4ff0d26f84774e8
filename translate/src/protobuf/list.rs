//! Rewrites a list item by item, while its chunks arrive and are still in the CPU's cache.

use std::ops::Range;

use bytes::{Buf, Bytes};

use super::length::object_in;
use super::{MAGIC, Patcher, Roots, wire};
use crate::Error;
use crate::json::MAX_VALUE;
use crate::mapper::Mapper;
use crate::rules::{Matcher, NodeId};

/// A list that has arrived in part.
#[derive(Debug)]
pub(crate) struct List {
    root: NodeId,
    /// The envelope up to the list's length.
    head: Bytes,
    /// Where the list is in the body.
    place: Range<usize>,
    /// How much of the body has come.
    seen: usize,
    /// The start of an item that a chunk boundary has cut.
    held: Vec<u8>,
    rewritten: Vec<u8>,
    /// The rest of the envelope.
    trailer: Vec<u8>,
}

impl List {
    /// For the body that begins with `start`, which is only looked at.
    pub(crate) fn new(
        matcher: &Matcher,
        mapper: Mapper<'_>,
        roots: Roots,
        start: &[u8],
    ) -> Result<Self, Error> {
        let (length, place) =
            object_in(start).ok_or(Error::Protobuf("the body does not start with an envelope"))?;
        let head = Bytes::copy_from_slice(&start[..length.start]);
        let type_meta = wire::fields(&head, MAGIC.len()..head.len())
            .next()
            .transpose()?;
        let root = Patcher::new(matcher, mapper, &head).root_for(roots, type_meta.as_ref())?;
        Ok(Self {
            root,
            head,
            rewritten: Vec::with_capacity(place.len().min(MAX_VALUE)),
            place,
            seen: 0,
            held: Vec::new(),
            trailer: Vec::new(),
        })
    }

    pub(crate) fn feed(
        &mut self,
        matcher: &Matcher,
        mapper: Mapper<'_>,
        mut chunk: Bytes,
    ) -> Result<(), Error> {
        let within = |place: usize| place.saturating_sub(self.seen).min(chunk.len());
        let (start, end) = (within(self.place.start), within(self.place.end));
        self.seen += chunk.len();
        self.trailer.extend_from_slice(&chunk[end..]);
        chunk = chunk.slice(start..end);

        if let Some(item) = self.complete_held(&mut chunk)? {
            self.rewrite(matcher, mapper, &item)?;
        }
        let items = chunk.split_to(length_of_whole_fields(&chunk)?);
        self.held.extend_from_slice(&chunk);
        self.rewrite(matcher, mapper, &items)
    }

    pub(crate) fn finish(self, matcher: &Matcher, mapper: Mapper<'_>) -> Result<[Bytes; 3], Error> {
        if self.seen < self.place.end || !self.held.is_empty() {
            return Err(wire::CUT_SHORT);
        }
        // The envelope's last fields say what encoding the list was in.
        let hollow = [&self.head[..], &[0], &self.trailer].concat().into();
        Patcher::new(matcher, mapper, &hollow).body(Roots {
            expected: self.root,
            status: self.root,
        })?;

        let mut head = self.head.to_vec();
        wire::put_varint(&mut head, self.rewritten.len());
        Ok([head, self.rewritten, self.trailer].map(Bytes::from))
    }

    /// Takes from `chunk` what the held item lacks, and returns that item if it is then whole.
    fn complete_held(&mut self, chunk: &mut Bytes) -> Result<Option<Bytes>, Error> {
        while !self.held.is_empty() {
            let lacking =
                wire::field_length(&self.held)?.map_or(1, |length| length - self.held.len());
            if lacking == 0 {
                return Ok(Some(std::mem::take(&mut self.held).into()));
            }
            if chunk.is_empty() {
                break;
            }
            let part = lacking.min(chunk.len());
            self.held.extend_from_slice(&chunk[..part]);
            chunk.advance(part);
        }
        Ok(None)
    }

    fn rewrite(
        &mut self,
        matcher: &Matcher,
        mapper: Mapper<'_>,
        fields: &Bytes,
    ) -> Result<(), Error> {
        let mut patcher = Patcher::new(matcher, mapper, fields);
        patcher.message(self.root, 0..fields.len())?;
        patcher.edits.write(fields, &mut self.rewritten);
        Ok(())
    }
}

fn length_of_whole_fields(bytes: &[u8]) -> Result<usize, Error> {
    let mut end = 0;
    while let Some(length) = wire::field_length(&bytes[end..])?
        && length <= bytes.len() - end
    {
        end += length;
    }
    Ok(end)
}
