//! The patcher's state machine. It walks the containers in which a rule can match, and skips the
//! rest.
//! The walk does not validate: a request has been validated before, and a response comes from the
//! API server.
//! Every step is inlined into the one function that is compiled with the CPU's features. A debug
//! build does not inline them, since that one frame would take most of a thread's stack.

mod members;

use bytes::Bytes;

use super::simd::{Backend, Job, Vector};
use super::skip::{Escapes, Initials, Nesting, Skip};
use super::splice::Splice;
use super::{MAX_VALUE, value};
use crate::Error;
use crate::mapper::{Context, Direction, Mapper, Record};
use crate::rules::{Action, Matcher, NodeId};

/// Where the walk stands between two chunks.
#[derive(Debug)]
pub(crate) struct Walk {
    root: NodeId,
    pub(super) only_objects_at_root: bool,
    stack: Vec<Frame>,
    state: State,
    /// The start of a key, or of a matched value, that a chunk boundary has cut.
    held: Vec<u8>,
}

/// An object or an array that the walk has entered.
#[derive(Debug, Clone, Copy)]
struct Frame {
    node: NodeId,
    is_array: bool,
    initials: Initials,
    /// One bit for each wanted member that has been met, to refuse duplicates in a request.
    seen_members: u64,
}

#[derive(Debug, Clone, Copy)]
enum State {
    /// Before an element, an array's closing bracket or a document.
    Between,
    /// In an object, on the way to its next wanted key or its end.
    Seeking(Nesting),
    /// In a string that could be a wanted key.
    Key(Escapes),
    /// After a string that spells the member at this position. It is a key if a colon follows.
    BeforeColon(usize),
    BeforeValue(NodeId),
    Skipping(Skip),
    Holding(Skip, NodeId),
}

impl Walk {
    pub(crate) fn new(root: NodeId) -> Self {
        Self {
            root,
            only_objects_at_root: true,
            stack: Vec::new(),
            state: State::Between,
            held: Vec::new(),
        }
    }

    /// Walks through the next chunk, and appends its rewritten form to `output`.
    #[inline]
    pub(crate) fn feed(
        &mut self,
        backend: Backend,
        matcher: &Matcher,
        mapper: Mapper<'_>,
        chunk: &Bytes,
        output: &mut Vec<Bytes>,
    ) -> Result<(), Error> {
        backend.run(Pass {
            walk: self,
            matcher,
            mapper,
            bytes: chunk,
            splice: Splice::new(chunk, output),
        })
    }

    pub(crate) fn is_between_documents(&self) -> bool {
        self.stack.is_empty()
            && matches!(self.state, State::Between | State::Skipping(Skip::Scalar))
    }

    /// Checks that the input did not stop in the middle of a document.
    pub(crate) fn finish(&self) -> Result<(), Error> {
        if self.is_between_documents() {
            Ok(())
        } else {
            Err(Error::json("the document stops short"))
        }
    }
}

/// The walk through one chunk.
struct Pass<'a> {
    walk: &'a mut Walk,
    matcher: &'a Matcher,
    mapper: Mapper<'a>,
    bytes: &'a [u8],
    splice: Splice<'a>,
}

impl Job for Pass<'_> {
    type Output = Result<(), Error>;

    /// Each step returns where the next one starts, or `None` after saving its state at the chunk's
    /// end.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run<V: Vector>(mut self, vector: V) -> Result<(), Error> {
        let mut next = self.resume(vector)?;
        while let Some(at) = next {
            next = self.entry(vector, at)?;
        }
        self.splice.finish();
        Ok(())
    }
}

impl Pass<'_> {
    /// Goes on with the step that the end of the last chunk interrupted.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn resume<V: Vector>(&mut self, vector: V) -> Result<Option<usize>, Error> {
        match self.walk.state {
            State::Between => Ok(Some(0)),
            State::Seeking(nesting) => self.seek(vector, nesting, 0),
            State::Key(escapes) => self.resume_key(vector, escapes),
            State::BeforeColon(position) => self.member(vector, position, 0),
            State::BeforeValue(node) => self.value(vector, node, 0),
            State::Skipping(skip) => Ok(self.skip(vector, skip, 0)),
            State::Holding(skip, node) => self.matched(vector, skip, node, 0, 0),
        }
    }

    /// One wanted member, element, closing bracket or document.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn entry<V: Vector>(&mut self, vector: V, at: usize) -> Result<Option<usize>, Error> {
        if self.walk.stack.last().is_some_and(|frame| !frame.is_array) {
            return self.seek(vector, Nesting::INSIDE, at);
        }
        let Some((start, first)) = self.token(at) else {
            return Ok(self.pause(State::Between));
        };
        let node = match (self.walk.stack.last(), first) {
            (Some(_), b'}' | b']') => return Ok(self.leave(start)),
            (Some(array), _) => self.matcher[array.node].elements.unwrap_or(array.node),
            (None, _) if first == b'{' || !self.walk.only_objects_at_root => self.walk.root,
            (None, _) => return Err(Error::json("expected an object")),
        };
        self.value(vector, node, start)
    }

    /// Decides what to do with a value: rewrite it, enter it or skip it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn value<V: Vector>(
        &mut self,
        vector: V,
        id: NodeId,
        at: usize,
    ) -> Result<Option<usize>, Error> {
        let Some((start, first)) = self.token(at) else {
            return Ok(self.pause(State::BeforeValue(id)));
        };

        let node = &self.matcher[id];
        let skip = Skip::after(first);
        match (node.action, first) {
            (Some((Action::Whole(_), _)), b'{')
            | (Some((Action::Whole(Record::BindingCells | Record::WrittenRules), _)), b'[')
            | (Some((Action::Name(_) | Action::LastApplied, _)), b'"') => {
                self.matched(vector, skip, id, start, start + 1)
            }
            (None, b'{') if !node.members.is_empty() => Ok(self.enter(vector, id, start)),
            (None, b'[') if node.elements.is_some() => Ok(self.enter(vector, id, start)),
            // The object's members would go unmapped, and a later `move` could take them for
            // the list's mapped elements.
            (None, b'{')
                if node.elements.is_some() && self.mapper.context == Context::Operation =>
            {
                Err(Error::Patch(
                    "it gives an object where a list belongs".into(),
                ))
            }
            _ => Ok(self.skip(vector, skip, start + 1)),
        }
    }

    /// Enters a container, unless it has only messages in which nothing needs mapping.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn enter<V: Vector>(&mut self, vector: V, node: NodeId, start: usize) -> Option<usize> {
        let first = self.bytes[start];
        let mut skip = Skip::after(first);
        if !self.matcher[node].leads_to_names {
            if self.mapper.direction == Direction::ToHost {
                return self.skip(vector, skip, start + 1);
            }
            // Prose rarely quotes a host name, and skipping and searching is much quicker than
            // walking.
            if let Some(length) = skip.advance(vector, &self.bytes[start + 1..])
                && !self
                    .mapper
                    .names
                    .may_mention_host(&self.bytes[start..start + length])
            {
                return Some(start + 1 + length);
            }
        }

        let initials = Initials::of(self.matcher[node].members.iter().map(|(key, _)| &**key));
        self.walk.stack.push(Frame {
            node,
            is_array: first == b'[',
            initials,
            seen_members: 0,
        });
        Some(start + 1)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn leave(&mut self, bracket: usize) -> Option<usize> {
        self.walk.stack.pop();
        Some(bracket + 1)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn skip<V: Vector>(&mut self, vector: V, mut skip: Skip, at: usize) -> Option<usize> {
        match skip.advance(vector, &self.bytes[at..]) {
            Some(length) => Some(at + length),
            None => self.pause(State::Skipping(skip)),
        }
    }

    /// A value that a rule has matched. In this chunk it begins at `start`, and is unread from
    /// `at`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn matched<V: Vector>(
        &mut self,
        vector: V,
        mut skip: Skip,
        node: NodeId,
        start: usize,
        at: usize,
    ) -> Result<Option<usize>, Error> {
        let end = skip
            .advance(vector, &self.bytes[at..])
            .map(|length| at + length);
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
        if mapper.context == Context::MergePatch
            && self.walk.stack.iter().any(|frame| frame.is_array)
        {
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

    /// The next byte that is neither white space nor a separator, and its place.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn token(&self, mut at: usize) -> Option<(usize, u8)> {
        loop {
            match *self.bytes.get(at)? {
                b',' | b':' | ..=b' ' => at += 1,
                byte => return Some((at, byte)),
            }
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn pause(&mut self, state: State) -> Option<usize> {
        self.walk.state = state;
        None
    }
}
