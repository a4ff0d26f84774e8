//! Builds a chunk's output from slices of the chunk and replacements.

use std::ops::Range;

use bytes::Bytes;

/// What a rule does to the value that it matched.
pub(super) enum Edit {
    Keep,
    /// Drops this many bytes after a string's opening quote, which needs no new bytes.
    DropPrefix(usize),
    Replace(Vec<u8>),
}

impl Edit {
    pub(super) fn applied_to(self, mut value: Vec<u8>) -> Bytes {
        match self {
            Self::Keep => {}
            Self::DropPrefix(length) => drop(value.drain(1..1 + length)),
            Self::Replace(replacement) => value = replacement,
        }
        value.into()
    }
}

pub(super) struct Splice<'a> {
    chunk: &'a Bytes,
    output: &'a mut Vec<Bytes>,
    /// Everything before this has been emitted or dropped.
    settled: usize,
}

impl<'a> Splice<'a> {
    pub(super) fn new(chunk: &'a Bytes, output: &'a mut Vec<Bytes>) -> Self {
        Self {
            chunk,
            output,
            settled: 0,
        }
    }

    pub(super) fn apply(&mut self, value: Range<usize>, edit: Edit) {
        match edit {
            Edit::Keep => {}
            Edit::DropPrefix(length) => {
                self.replace(value.start + 1..value.start + 1 + length, Bytes::new())
            }
            Edit::Replace(replacement) => self.replace(value, replacement.into()),
        }
    }

    pub(super) fn replace(&mut self, range: Range<usize>, replacement: Bytes) {
        self.emit_up_to(range.start);
        if !replacement.is_empty() {
            self.output.push(replacement);
        }
        self.settled = range.end;
    }

    pub(super) fn finish(mut self) {
        self.emit_up_to(self.chunk.len());
    }

    fn emit_up_to(&mut self, end: usize) {
        if end > self.settled {
            self.output.push(self.chunk.slice(self.settled..end));
        }
    }
}
