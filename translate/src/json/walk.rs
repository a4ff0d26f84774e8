//! The patcher's state machine. It walks the containers in which a rule can match, and skips the rest.
//!
//! It does not validate: a request has been validated before, and a response comes from the API server.

use bytes::Bytes;

use super::simd::{Job, Vector};
use super::skip::{Escapes, Skip};
use super::splice::Splice;
use super::{MAX_VALUE, value};
use crate::Error;
use crate::mapper::{Context, Direction, Mapper};
use crate::rules::{Action, Matcher, NodeId};

/// Longer than any key that a rule names, even with every character escaped.
const MAX_KEY: usize = 4096;

/// Where the walk stands between two chunks.
#[derive(Debug)]
pub(super) struct Walk {
    root: NodeId,
    pub(super) only_objects_at_root: bool,
    stack: Vec<Frame>,
    state: State,
    /// The start of a key, or of a matched value, that a chunk boundary has cut.
    held: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
struct Frame {
    node: NodeId,
    is_array: bool,
    seen_members: u64,
}

#[derive(Debug, Clone, Copy)]
enum State {
    /// Before a key, an element, a closing bracket or a document.
    Between,
    Key(Escapes),
    /// After a key, with the node that it matched.
    BeforeValue(Option<NodeId>),
    Skipping(Skip),
    Holding(Skip, NodeId),
}

impl Walk {
    pub(super) fn new(root: NodeId) -> Self {
        Self { root, only_objects_at_root: true, stack: Vec::new(), state: State::Between, held: Vec::new() }
    }

    pub(super) fn finish(&self) -> Result<(), Error> {
        match self.state {
            State::Between | State::Skipping(Skip::Scalar) if self.stack.is_empty() => Ok(()),
            _ => Err(Error::json("the document stops short")),
        }
    }
}

/// The walk through one chunk.
pub(super) struct Pass<'a> {
    walk: &'a mut Walk,
    matcher: &'a Matcher,
    mapper: Mapper<'a>,
    bytes: &'a [u8],
    splice: Splice<'a>,
}

impl Job for Pass<'_> {
    type Output = Result<(), Error>;

    /// Each step returns where the next one starts, or `None` after saving its state at the chunk's end.
    #[inline(always)]
    fn run<V: Vector>(mut self, vector: V) -> Result<(), Error> {
        let mut next = self.resume(vector)?;
        while let Some(at) = next {
            next = self.entry(vector, at)?;
        }
        self.splice.finish();
        Ok(())
    }
}

impl<'a> Pass<'a> {
    pub(super) fn new(
        walk: &'a mut Walk,
        matcher: &'a Matcher,
        mapper: Mapper<'a>,
        chunk: &'a Bytes,
        output: &'a mut Vec<Bytes>,
    ) -> Self {
        Self { walk, matcher, mapper, bytes: chunk, splice: Splice::new(chunk, output) }
    }

    #[inline(always)]
    fn resume<V: Vector>(&mut self, vector: V) -> Result<Option<usize>, Error> {
        let (node, at) = match self.walk.state {
            State::Between => return Ok(Some(0)),
            State::Skipping(skip) => return Ok(self.skip(vector, skip, 0)),
            State::Holding(skip, node) => return self.matched(vector, skip, node, 0, 0),
            State::BeforeValue(node) => (node, 0),
            State::Key(mut escapes) => {
                let Some(end) = escapes.end_of_string(vector, self.bytes) else {
                    return Ok(self.hold_key(escapes, 0));
                };
                let mut key = std::mem::take(&mut self.walk.held);
                key.extend_from_slice(&self.bytes[..end.min(MAX_KEY)]);
                let node = if key.len() < MAX_KEY { self.member(&key)? } else { None };
                key.clear();
                self.walk.held = key;
                (node, end)
            }
        };
        self.value(vector, node, at)
    }

    /// One member, element, closing bracket or document.
    #[inline(always)]
    fn entry<V: Vector>(&mut self, vector: V, at: usize) -> Result<Option<usize>, Error> {
        let Some((start, first)) = self.token(at) else { return Ok(self.pause(State::Between)) };
        let (node, at) = match (self.walk.stack.last(), first) {
            (Some(_), b'}' | b']') => {
                self.walk.stack.pop();
                return Ok(Some(start + 1));
            }
            (Some(frame), _) if frame.is_array => (self.matcher[frame.node].elements, start),
            (Some(_), b'"') => {
                let mut escapes = Escapes::default();
                let Some(length) = escapes.end_of_string(vector, &self.bytes[start + 1..]) else {
                    return Ok(self.hold_key(escapes, start));
                };
                let end = start + 1 + length;
                (self.member(&self.bytes[start..end])?, end)
            }
            (Some(_), _) => return Err(Error::json("expected a key")),
            (None, _) if first == b'{' || !self.walk.only_objects_at_root => (Some(self.walk.root), start),
            (None, _) => return Err(Error::json("expected an object")),
        };
        self.value(vector, node, at)
    }

    #[inline(always)]
    fn value<V: Vector>(
        &mut self,
        vector: V,
        node: Option<NodeId>,
        at: usize,
    ) -> Result<Option<usize>, Error> {
        let Some((start, first)) = self.token(at) else { return Ok(self.pause(State::BeforeValue(node))) };
        let skip = Skip::after(first);
        if let Some(id) = node {
            let node = &self.matcher[id];
            match (node.action, first) {
                (Some((Action::Whole(_), _)), b'{')
                | (Some((Action::Name(_) | Action::LastApplied, _)), b'"') => {
                    return self.matched(vector, skip, id, start, start + 1);
                }
                (None, b'{') if !node.members.is_empty() => return Ok(self.enter(vector, id, start)),
                (None, b'[') if node.elements.is_some() => return Ok(self.enter(vector, id, start)),
                _ => {}
            }
        }
        Ok(self.skip(vector, skip, start + 1))
    }

    #[inline(always)]
    fn enter<V: Vector>(&mut self, vector: V, node: NodeId, start: usize) -> Option<usize> {
        let first = self.bytes[start];
        let mut skip = Skip::after(first);
        if !self.matcher[node].leads_to_names {
            if self.mapper.direction == Direction::ToHost {
                return self.skip(vector, skip, start + 1);
            }
            // Prose rarely quotes a host name, and skipping and searching is much quicker than walking.
            if let Some(length) = skip.advance(vector, &self.bytes[start + 1..])
                && !self.mapper.names.may_mention_host(&self.bytes[start..start + length])
            {
                return Some(start + 1 + length);
            }
        }
        self.walk.stack.push(Frame { node, is_array: first == b'[', seen_members: 0 });
        Some(start + 1)
    }

    #[inline(always)]
    fn skip<V: Vector>(&mut self, vector: V, mut skip: Skip, at: usize) -> Option<usize> {
        match skip.advance(vector, &self.bytes[at..]) {
            Some(length) => Some(at + length),
            None => self.pause(State::Skipping(skip)),
        }
    }

    /// A value that a rule has matched. In this chunk it begins at `start`, and is unread from `at`.
    #[inline(always)]
    fn matched<V: Vector>(
        &mut self,
        vector: V,
        mut skip: Skip,
        node: NodeId,
        start: usize,
        at: usize,
    ) -> Result<Option<usize>, Error> {
        let end = skip.advance(vector, &self.bytes[at..]).map(|length| at + length);
        let range = start..end.unwrap_or(self.bytes.len());
        if self.walk.held.len() + range.len() > MAX_VALUE {
            return Err(Error::TooLarge(MAX_VALUE));
        }
        if end.is_none() {
            self.walk.held.extend_from_slice(&self.bytes[range.clone()]);
            self.splice.replace(range, Bytes::new());
            return Ok(self.pause(State::Holding(skip, node)));
        }
        self.rewrite(node, range)?;
        Ok(end)
    }

    fn rewrite(&mut self, node: NodeId, range: std::ops::Range<usize>) -> Result<(), Error> {
        let mut mapper = self.mapper;
        // A merge patch replaces arrays, so what is in one is whole.
        if mapper.context == Context::MergePatch && self.walk.stack.iter().any(|frame| frame.is_array) {
            mapper.context = Context::Document;
        }
        if self.walk.held.is_empty() {
            let edit = value::rewrite(self.matcher, mapper, node, &self.bytes[range.clone()])?;
            self.splice.apply(range, edit);
        } else {
            let mut whole = std::mem::take(&mut self.walk.held);
            whole.extend_from_slice(&self.bytes[range.clone()]);
            let edit = value::rewrite(self.matcher, mapper, node, &whole)?;
            self.splice.replace(range, edit.applied_to(whole));
        }
        Ok(())
    }

    /// The node for a key, which is given with its quotes.
    #[inline(always)]
    fn member(&mut self, quoted: &[u8]) -> Result<Option<NodeId>, Error> {
        let Some(frame) = self.walk.stack.last_mut() else { return Ok(None) };
        let node = &self.matcher[frame.node];
        let key = &quoted[1..quoted.len() - 1];
        // The API server unescapes keys, so `\u006eamespace` counts.
        let found = match node.member(key) {
            None if has_backslash(key) => {
                value::text(quoted).ok().and_then(|key| node.member(key.as_bytes()))
            }
            found => found,
        };
        let Some((position, child)) = found else { return Ok(None) };
        if self.mapper.direction == Direction::ToHost {
            if frame.seen_members & (1 << position) != 0 {
                return Err(Error::DuplicateField(node.members[position].0.to_string()));
            }
            frame.seen_members |= 1 << position;
        }
        Ok(Some(child))
    }

    fn hold_key(&mut self, escapes: Escapes, start: usize) -> Option<usize> {
        let room = MAX_KEY.saturating_sub(self.walk.held.len());
        let rest = &self.bytes[start..];
        self.walk.held.extend_from_slice(&rest[..rest.len().min(room)]);
        self.pause(State::Key(escapes))
    }

    /// The next byte that is neither white space nor a separator, and its place.
    #[inline(always)]
    fn token(&self, mut at: usize) -> Option<(usize, u8)> {
        loop {
            match *self.bytes.get(at)? {
                b',' | b':' | ..=b' ' => at += 1,
                byte => return Some((at, byte)),
            }
        }
    }

    #[inline(always)]
    fn pause(&mut self, state: State) -> Option<usize> {
        self.walk.state = state;
        None
    }
}

/// Keys are short, so eight bytes at a time beats a call to `memchr`.
#[inline(always)]
fn has_backslash(key: &[u8]) -> bool {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    let Some(last) = key.last_chunk::<8>() else { return key.contains(&b'\\') };
    key.as_chunks::<8>().0.iter().chain([last]).any(|word| {
        let difference = u64::from_ne_bytes(*word) ^ (u64::from(b'\\') * EACH_BYTE);
        difference.wrapping_sub(EACH_BYTE) & !difference & (0x80 * EACH_BYTE) != 0
    })
}
