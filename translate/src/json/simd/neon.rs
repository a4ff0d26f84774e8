//! The back end for 64-bit ARM, which reads a block as four quarters.

use std::arch::aarch64::{
    uint8x16_t, vandq_u8, vceqq_u8, vdupq_n_u8, vdupq_n_u64, vgetq_lane_u64, vld1q_u8_x4, vorrq_u8,
    vpaddq_u8, vreinterpretq_u8_u64, vreinterpretq_u64_u8,
};

use super::{BLOCK, Masks, Vector};

#[derive(Debug, Clone, Copy)]
pub(super) struct Neon(());

impl Neon {
    pub(super) fn detect() -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("neon").then_some(Self(()))
    }

    /// NEON has no instruction that gathers one bit from each lane. So each lane keeps the one bit
    /// that stands for its place, and pairwise additions pack eight lanes into a byte.
    #[inline(always)]
    fn equal(self, quarters: [uint8x16_t; 4], byte: u8) -> u64 {
        // SAFETY: `self` proves NEON.
        unsafe {
            let places = vreinterpretq_u8_u64(vdupq_n_u64(0x8040_2010_0804_0201));
            let [a, b, c, d] =
                quarters.map(|quarter| vandq_u8(vceqq_u8(quarter, vdupq_n_u8(byte)), places));
            let fours = vpaddq_u8(vpaddq_u8(a, b), vpaddq_u8(c, d));
            vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(fours, fours)), 0)
        }
    }
}

impl Vector for Neon {
    #[inline(always)]
    fn classify(self, block: &[u8; BLOCK]) -> Masks {
        // SAFETY: `self` proves NEON, and the load covers exactly the block's 64 bytes.
        let (bytes, folded) = unsafe {
            let loaded = vld1q_u8_x4(block.as_ptr());
            let bytes = [loaded.0, loaded.1, loaded.2, loaded.3];
            (
                bytes,
                bytes.map(|quarter| vorrq_u8(quarter, vdupq_n_u8(0x20))),
            )
        };

        Masks {
            quote: self.equal(bytes, b'"'),
            backslash: self.equal(bytes, b'\\'),
            open: self.equal(folded, b'{'),
            close: self.equal(folded, b'}'),
        }
    }
}
