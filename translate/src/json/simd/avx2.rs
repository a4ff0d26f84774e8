//! The back end for x86-64 CPUs with AVX2, which reads a block as two halves.

use std::arch::x86_64::{
    __m256i, _MM_HINT_T0, _mm_clmulepi64_si128, _mm_cvtsi64_si128, _mm_cvtsi128_si64, _mm_prefetch,
    _mm_set1_epi8, _mm256_and_si256, _mm256_cmpeq_epi8, _mm256_loadu_si256, _mm256_movemask_epi8,
    _mm256_or_si256, _mm256_set1_epi8, _mm256_set1_epi64x, _mm256_shuffle_epi8, _mm256_srli_epi16,
};

use super::{BLOCK, Job, Masks, Vector};

const READ_AHEAD_BYTES: usize = 2048;

#[derive(Debug, Clone, Copy)]
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("pclmulqdq")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }

    pub(super) fn run<J: Job>(self, job: J) -> J::Output {
        #[target_feature(enable = "avx2,pclmulqdq,bmi1,bmi2,popcnt")]
        fn with_features<J: Job>(vector: Avx2, job: J) -> J::Output {
            job.run(vector)
        }
        // SAFETY: `self` exists only if `detect` found every one of these features.
        unsafe { with_features(self, job) }
    }

    /// Prefetches the input. The CPU does not read far enough ahead by itself, because it often
    /// mispredicts the walk's branches.
    #[inline(always)]
    pub(super) fn read_ahead(self, block: &[u8; BLOCK]) {
        // SAFETY: `self` proves SSE, and a prefetch may name any address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(block.as_ptr().wrapping_add(READ_AHEAD_BYTES).cast()) }
    }

    /// A byte's bits 3 to 5 pick a byte of the set, and its bits 0 to 2 a bit of that.
    #[inline(always)]
    fn among(self, half: &[u8; BLOCK / 2], set: u64) -> u64 {
        // SAFETY: `self` proves AVX2, and the unaligned load covers exactly the half's 32 bytes.
        unsafe {
            let bytes = _mm256_loadu_si256(half.as_ptr().cast());
            let three_bits = _mm256_set1_epi8(7);
            let row = _mm256_and_si256(_mm256_srli_epi16(bytes, 3), three_bits);
            let row = _mm256_shuffle_epi8(_mm256_set1_epi64x(set as i64), row);
            let places = _mm256_set1_epi64x(0x8040_2010_0804_0201_u64 as i64);
            let bit = _mm256_shuffle_epi8(places, _mm256_and_si256(bytes, three_bits));
            u64::from(
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_and_si256(row, bit), bit)) as u32,
            )
        }
    }

    #[inline(always)]
    fn equal(self, [low, high]: [__m256i; 2], byte: u8) -> u64 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let wanted = _mm256_set1_epi8(byte as i8);
            let low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(low, wanted)) as u32;
            let high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(high, wanted)) as u32;
            u64::from(low) | u64::from(high) << 32
        }
    }
}

impl Vector for Avx2 {
    #[inline(always)]
    fn classify(self, block: &[u8; BLOCK]) -> Masks {
        self.read_ahead(block);
        // SAFETY: `self` proves AVX2, and the two unaligned loads cover exactly the block's 64
        // bytes.
        let (bytes, folded) = unsafe {
            let low = _mm256_loadu_si256(block.as_ptr().cast());
            let high = _mm256_loadu_si256(block.as_ptr().add(32).cast());
            let fold = _mm256_set1_epi8(0x20);
            (
                [low, high],
                [_mm256_or_si256(low, fold), _mm256_or_si256(high, fold)],
            )
        };

        Masks {
            quote: self.equal(bytes, b'"'),
            backslash: self.equal(bytes, b'\\'),
            open: self.equal(folded, b'{'),
            close: self.equal(folded, b'}'),
        }
    }

    #[inline(always)]
    fn may_be_among(self, block: &[u8; BLOCK], set: u64) -> u64 {
        let (halves, _) = block.as_chunks();
        self.among(&halves[0], set) | self.among(&halves[1], set) << 32
    }

    #[inline(always)]
    fn prefix_parity(self, bits: u64) -> u64 {
        // SAFETY: `self` proves PCLMULQDQ.
        unsafe {
            _mm_cvtsi128_si64(_mm_clmulepi64_si128(
                _mm_cvtsi64_si128(bits as i64),
                _mm_set1_epi8(-1),
                0,
            )) as u64
        }
    }
}
