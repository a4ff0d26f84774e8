//! Finds the end of one JSON value without looking at what it means, across any number of chunks.

use super::simd::{BLOCK, Vector};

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
            b'{' | b'[' => Self::Container(Nesting { depth: 1, in_string: 0, escapes: Escapes(0) }),
            _ => Self::Scalar,
        }
    }

    /// How many of `bytes` belong to the value, or `None` if it goes on past them.
    #[inline(always)]
    pub(super) fn advance<V: Vector>(&mut self, vector: V, bytes: &[u8]) -> Option<usize> {
        match self {
            Self::Scalar => bytes.iter().position(|byte| matches!(byte, b',' | b'}' | b']' | ..=b' ')),
            Self::String(escapes) => escapes.end_of_string(vector, bytes),
            Self::Container(nesting) => nesting.end(vector, bytes),
        }
    }
}

impl Escapes {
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
        self.0 = if length == BLOCK { (escapes_and_ends & backslash) >> 63 } else { (escaped >> length) & 1 };
        escaped
    }
}

impl Nesting {
    #[inline(always)]
    fn end<V: Vector>(&mut self, vector: V, bytes: &[u8]) -> Option<usize> {
        // A local copy stays in registers.
        let mut state = *self;
        let (blocks, tail) = bytes.as_chunks::<BLOCK>();
        for (index, block) in blocks.iter().enumerate() {
            if let Some(end) = state.end_in_block(vector, block, BLOCK) {
                return Some(index * BLOCK + end);
            }
        }
        let end = state.end_in_block(vector, &padded(tail), tail.len());
        *self = state;
        end.map(|end| blocks.len() * BLOCK + end)
    }

    #[inline(always)]
    fn end_in_block<V: Vector>(&mut self, vector: V, block: &[u8; BLOCK], length: usize) -> Option<usize> {
        let masks = vector.classify(block);
        let quotes = masks.quote & !self.escapes.escaped(masks.backslash, length);
        let in_string = vector.prefix_parity(quotes) ^ self.in_string;
        self.in_string = ((in_string as i64) >> 63) as u64;
        let (open, close) = (masks.open & !in_string, masks.close & !in_string);

        let closed = u64::from(close.count_ones());
        if closed >= self.depth {
            // Only now does the order of the brackets matter.
            let (mut rest, mut passed) = (close, 0);
            while rest != 0 {
                passed += 1;
                let earlier = (rest - 1) & !rest;
                if self.depth + u64::from((open & earlier).count_ones()) == passed {
                    return Some(rest.trailing_zeros() as usize + 1);
                }
                rest &= rest - 1;
            }
        }
        self.depth = self.depth + u64::from(open.count_ones()) - closed;
        None
    }
}

#[inline(always)]
fn padded(tail: &[u8]) -> [u8; BLOCK] {
    let mut block = [b' '; BLOCK];
    block[..tail.len()].copy_from_slice(tail);
    block
}
