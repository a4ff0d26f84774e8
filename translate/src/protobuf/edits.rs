//! The changes to one buffer, in order, and the output that they make of it.

use std::ops::Range;

use bytes::Bytes;

use super::wire;

#[derive(Default)]
pub(super) struct Edits {
    list: Vec<Edit>,
    /// The new bytes of all edits, in one allocation.
    replacements: Vec<u8>,
    /// How much longer the output is than the input, so far.
    growth: isize,
}

struct Edit {
    /// What to take out of the input.
    old: Range<usize>,
    /// Which of the replacements to put there.
    new: Range<usize>,
}

/// A length that has to be written before it is known.
pub(super) struct PendingLength {
    index: usize,
    growth_before: isize,
}

impl Edits {
    pub(super) fn replace(&mut self, old: Range<usize>, new: &[u8]) {
        let start = self.replacements.len();
        self.replacements.extend_from_slice(new);
        self.growth += new.len() as isize - old.len() as isize;
        let new = start..self.replacements.len();
        self.list.push(Edit { old, new });
    }

    /// Call before editing the contents whose length is at `length`.
    pub(super) fn open(&mut self, length: Range<usize>) -> PendingLength {
        self.list.push(Edit {
            old: length,
            new: 0..0,
        });
        PendingLength {
            index: self.list.len() - 1,
            growth_before: self.growth,
        }
    }

    /// Call after editing contents that were `old_length` long.
    pub(super) fn close(&mut self, pending: PendingLength, old_length: usize) {
        if self.list.len() == pending.index + 1 {
            // Nothing within the contents was edited, so their length stands.
            self.list.pop();
            return;
        }
        let start = self.replacements.len();
        wire::put_varint(
            &mut self.replacements,
            old_length.saturating_add_signed(self.growth - pending.growth_before),
        );
        let Edit { old, new } = &mut self.list[pending.index];
        *new = start..self.replacements.len();
        self.growth += new.len() as isize - old.len() as isize;
    }

    /// Like [`apply`](Self::apply), but copies the output to the end of `output`.
    pub(super) fn write(&self, input: &[u8], output: &mut Vec<u8>) {
        let mut settled = 0;
        for Edit { old, new } in &self.list {
            output.extend_from_slice(&input[settled..old.start]);
            output.extend_from_slice(&self.replacements[new.clone()]);
            settled = old.end;
        }
        output.extend_from_slice(&input[settled..]);
    }

    pub(super) fn apply(self, input: &Bytes) -> Vec<Bytes> {
        let replacements = Bytes::from(self.replacements);
        let mut output = Vec::with_capacity(2 * self.list.len() + 1);
        let mut settled = 0;
        for Edit { old, new } in self.list {
            output.extend([input.slice(settled..old.start), replacements.slice(new)]);
            settled = old.end;
        }
        output.push(input.slice(settled..));
        output.retain(|part| !part.is_empty());
        output
    }
}
