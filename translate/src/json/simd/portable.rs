//! The back end for every other CPU, in plain integer arithmetic.

use super::{BLOCK, Masks, Vector};

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const LOW_BITS: u64 = 0x7f * EACH_BYTE;

/// Treats a 64-bit word as eight lanes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Portable;

impl Vector for Portable {
    #[inline(always)]
    fn classify(self, block: &[u8; BLOCK]) -> Masks {
        let mut masks = Masks {
            quote: 0,
            backslash: 0,
            open: 0,
            close: 0,
        };

        for (index, bytes) in block.as_chunks::<8>().0.iter().enumerate() {
            let word = u64::from_le_bytes(*bytes);
            let folded = word | (0x20 * EACH_BYTE);
            masks.quote |= equal(word, b'"') << (8 * index);
            masks.backslash |= equal(word, b'\\') << (8 * index);
            masks.open |= equal(folded, b'{') << (8 * index);
            masks.close |= equal(folded, b'}') << (8 * index);
        }
        masks
    }
}

/// One bit for each byte of `word` that equals `byte`.
#[inline(always)]
fn equal(word: u64, byte: u8) -> u64 {
    let difference = word ^ (u64::from(byte) * EACH_BYTE);
    let top_bit_if_zero = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
    // The product has the eight top bits side by side in its highest byte.
    (top_bit_if_zero >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56
}
