//! The back end for x86-64 CPUs with AVX-512, which reads a block in one load.

use std::arch::x86_64::{
    _mm512_bitshuffle_epi64_mask, _mm512_cmpeq_epi8_mask, _mm512_loadu_si512, _mm512_or_si512,
    _mm512_set1_epi8, _mm512_set1_epi64,
};

use super::avx2::Avx2;
use super::{BLOCK, Job, Masks, Vector};

#[derive(Debug, Clone, Copy)]
pub(super) struct Avx512(Avx2);

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        // BITALG also leaves out the CPUs before Ice Lake, which slow their clock for AVX-512.
        let present =
            is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512bitalg");
        Avx2::detect().filter(|_| present).map(Self)
    }

    pub(super) fn run<J: Job>(self, job: J) -> J::Output {
        #[target_feature(enable = "avx512bw,avx512bitalg,pclmulqdq,bmi1,bmi2,popcnt")]
        fn with_features<J: Job>(vector: Avx512, job: J) -> J::Output {
            job.run(vector)
        }
        // SAFETY: `self` exists only if `detect` found every one of these features.
        unsafe { with_features(self, job) }
    }
}

impl Vector for Avx512 {
    #[inline(always)]
    fn classify(self, block: &[u8; BLOCK]) -> Masks {
        self.0.read_ahead(block);
        // SAFETY: `self` proves AVX-512BW, and the unaligned load covers exactly the block's 64
        // bytes.
        unsafe {
            let bytes = _mm512_loadu_si512(block.as_ptr().cast());
            let folded = _mm512_or_si512(bytes, _mm512_set1_epi8(0x20));
            Masks {
                quote: _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(b'"' as i8)),
                backslash: _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(b'\\' as i8)),
                open: _mm512_cmpeq_epi8_mask(folded, _mm512_set1_epi8(b'{' as i8)),
                close: _mm512_cmpeq_epi8_mask(folded, _mm512_set1_epi8(b'}' as i8)),
            }
        }
    }

    #[inline(always)]
    fn may_be_among(self, block: &[u8; BLOCK], set: u64) -> u64 {
        // SAFETY: `self` proves AVX-512BITALG, and the unaligned load covers exactly the block's 64
        // bytes.
        unsafe {
            _mm512_bitshuffle_epi64_mask(
                _mm512_set1_epi64(set as i64),
                _mm512_loadu_si512(block.as_ptr().cast()),
            )
        }
    }

    #[inline(always)]
    fn prefix_parity(self, bits: u64) -> u64 {
        self.0.prefix_parity(bits)
    }
}
