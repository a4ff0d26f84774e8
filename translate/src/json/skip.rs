//! Finds the end of one JSON value without looking at what it means, across any number of chunks.

use super::simd::{BLOCK, Backend, Job, Vector};

/// How far a value has been skipped, which is all that must be kept between two chunks.
#[derive(Debug, Clone, Copy)]
pub(super) enum Skip {
    /// A number, `true`, `false` or `null`.
    Scalar,
    String(Escapes),
    Container(Nesting),
}

/// Whether the next byte follows a backslash that escapes it: 0 or 1.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Escapes(u64);

/// Where a scan stands within an object or an array.
#[derive(Debug, Clone, Copy)]
pub(super) struct Nesting {
    depth: u64,
    /// All ones within a string, otherwise zero.
    in_string: u64,
    escapes: Escapes,
}

impl Skip {
    /// The state after a value's first byte.
    #[inline(always)]
    pub(super) fn after(first: u8) -> Self {
        match first {
            b'"' => Self::String(Escapes(0)),
            b'{' | b'[' => Self::Container(Nesting::INSIDE),
            _ => Self::Scalar,
        }
    }

    /// How many of `bytes` belong to the value, or `None` if it goes on past them.
    #[inline(always)]
    pub(super) fn advance<V: Vector>(&mut self, vector: V, bytes: &[u8]) -> Option<usize> {
        match self {
            Self::Scalar => bytes
                .iter()
                .position(|byte| matches!(byte, b',' | b'}' | b']' | ..=b' ')),
            Self::String(escapes) => escapes.end_of_string(vector, bytes),
            Self::Container(nesting) => nesting
                .seek(vector, bytes, Initials::NONE)
                .map(|bracket| bracket + 1),
        }
    }
}

/// Where in `chunk` the value ends, given that `skip` has seen the chunk's first `read` bytes.
#[inline]
pub(super) fn find_end(
    backend: Backend,
    skip: &mut Skip,
    chunk: &[u8],
    read: usize,
) -> Option<usize> {
    let bytes = &chunk[read..];
    let length = backend.run(FindEnd { skip, bytes })?;
    Some(read + length)
}

struct FindEnd<'a> {
    skip: &'a mut Skip,
    bytes: &'a [u8],
}

impl Job for FindEnd<'_> {
    type Output = Option<usize>;

    #[inline(always)]
    fn run<V: Vector>(self, vector: V) -> Option<usize> {
        self.skip.advance(vector, self.bytes)
    }
}

impl Escapes {
    /// How many of `bytes` belong to the string, its closing quote included.
    #[inline(always)]
    pub(super) fn end_of_string<V: Vector>(&mut self, vector: V, bytes: &[u8]) -> Option<usize> {
        let (blocks, tail) = bytes.as_chunks::<BLOCK>();
        for (index, block) in blocks.iter().enumerate() {
            let masks = vector.classify(block);
            let quotes = masks.quote & !self.escaped(masks.backslash, BLOCK);
            if quotes != 0 {
                return Some(index * BLOCK + quotes.trailing_zeros() as usize + 1);
            }
        }
        let masks = vector.classify(&padded(tail));
        let quotes = masks.quote & !self.escaped(masks.backslash, tail.len());
        (quotes != 0).then(|| blocks.len() * BLOCK + quotes.trailing_zeros() as usize + 1)
    }

    /// The bytes that a backslash escapes, among a block's first `length`.
    #[inline(always)]
    fn escaped(&mut self, backslash: u64, length: usize) -> u64 {
        const ODD: u64 = 0xaaaa_aaaa_aaaa_aaaa;
        if backslash | self.0 == 0 {
            return 0;
        }

        // In a run of backslashes every other one escapes, counting from the run's start. The
        // subtraction borrows along the runs that start on an odd bit, which flips their phase.
        let unescaped = backslash & !self.0;
        let escapes_and_ends = ((unescaped << 1) | ODD).wrapping_sub(unescaped) ^ ODD;
        let escaped = escapes_and_ends ^ (backslash | self.0);
        self.0 = if length == BLOCK {
            (escapes_and_ends & backslash) >> 63
        } else {
            (escaped >> length) & 1
        };
        escaped
    }
}

impl Nesting {
    /// Between two entries of a container.
    pub(super) const INSIDE: Self = Self {
        depth: 1,
        in_string: 0,
        escapes: Escapes(0),
    };

    /// The place of the container's closing bracket, or of an earlier string that lies directly in
    /// the container and starts with one of `initials`. `None` if `bytes` have neither.
    #[inline(always)]
    pub(super) fn seek<V: Vector>(
        &mut self,
        vector: V,
        bytes: &[u8],
        initials: Initials,
    ) -> Option<usize> {
        // A local copy stays in registers.
        let mut state = *self;
        let (blocks, tail) = bytes.as_chunks::<BLOCK>();
        for (index, block) in blocks.iter().enumerate() {
            if let Some(found) = state.seek_in_block(vector, block, BLOCK, initials) {
                return Some(index * BLOCK + found);
            }
        }
        let found = state.seek_in_block(vector, &padded(tail), tail.len(), initials);
        *self = state;
        found.map(|found| blocks.len() * BLOCK + found)
    }

    /// [`seek`](Self::seek) within the first `length` bytes of one block.
    ///
    /// This is the patcher's innermost loop, and stays in one piece so that its masks stay in
    /// registers.
    #[inline(always)]
    fn seek_in_block<V: Vector>(
        &mut self,
        vector: V,
        block: &[u8; BLOCK],
        length: usize,
        initials: Initials,
    ) -> Option<usize> {
        let masks = vector.classify(block);
        let quotes = masks.quote & !self.escapes.escaped(masks.backslash, length);
        let in_string = vector.prefix_parity(quotes) ^ self.in_string;
        self.in_string = ((in_string as i64) >> 63) as u64;
        let open = masks.open & !in_string;
        let close = masks.close & !in_string;

        // The sum carries each opening bracket's bit to the next bracket. If that one closes, the pair
        // takes the depth no lower than it was. Most brackets in managedFields are such pairs.
        let after_open = (open << 1).wrapping_add(!(open | close));
        let deepest_fall = u64::from((close & !after_open).count_ones());

        // If the block cannot get back to the top level, counting its brackets is enough.
        let closed = u64::from(close.count_ones());
        if self.depth > deepest_fall + u64::from(initials != Initials::NONE) {
            self.depth = self.depth + u64::from(open.count_ones()) - closed;
            return None;
        }

        let mut strings = 0;
        if initials != Initials::NONE {
            // What follows the last byte is not known yet.
            strings = quotes
                & in_string
                & (vector.may_be_among(block, initials.0) >> 1 | 1 << length.saturating_sub(1));
            if strings == 0 && self.depth > deepest_fall {
                self.depth = self.depth + u64::from(open.count_ones()) - closed;
                return None;
            }
        }

        // Only now does the order of the brackets matter.
        let mut at_top = if self.depth == 1 { u64::MAX } else { 0 };
        let mut brackets = open | close;
        while brackets != 0 {
            let from_here = brackets | brackets.wrapping_neg();
            let before = self.depth;
            self.depth = before + 2 * (open >> brackets.trailing_zeros() & 1) - 1;
            at_top ^= if before == 1 || self.depth == 1 {
                from_here
            } else {
                0
            };
            if self.depth == 0 {
                break;
            }
            brackets &= brackets - 1;
        }

        // Of the strings that lie directly in the container, the first with a wanted initial.
        strings &= at_top;
        while strings != 0 {
            let quote = strings.trailing_zeros() as usize;
            if block[..length]
                .get(quote + 1)
                .is_none_or(|first| initials.may_have(*first))
            {
                return Some(quote);
            }
            strings &= strings - 1;
        }
        (brackets != 0).then(|| brackets.trailing_zeros() as usize)
    }
}

/// The bytes that some keys start with, and a few more: it has one bit for each byte modulo 64.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Initials(u64);

impl Initials {
    pub(super) const NONE: Self = Self(0);

    #[inline(always)]
    pub(super) fn of<'a>(keys: impl Iterator<Item = &'a str>) -> Self {
        // Any key may start with an escape, and an empty one starts with its closing quote.
        let bit = |byte: u8| 1 << (byte % 64);
        Self(keys.fold(bit(b'\\'), |set, key| {
            set | bit(key.bytes().next().unwrap_or(b'"'))
        }))
    }

    #[inline(always)]
    fn may_have(self, byte: u8) -> bool {
        self.0 >> (byte % 64) & 1 != 0
    }
}

/// A whole block of the last bytes of a chunk. Spaces fill it, since they match no mask.
#[inline(always)]
fn padded(tail: &[u8]) -> [u8; BLOCK] {
    let mut block = [b' '; BLOCK];
    block[..tail.len()].copy_from_slice(tail);
    block
}
