//! Classifies 64 bytes at a time into bit masks. The only module that may use `unsafe`.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

pub(super) const BLOCK: usize = 64;

/// Bit `n` of each mask describes byte `n` of a block.
pub(super) struct Masks {
    pub(super) quote: u64,
    pub(super) backslash: u64,
    /// `{` or `[`, which differ only in the bit 0x20.
    pub(super) open: u64,
    /// `}` or `]`, likewise.
    pub(super) close: u64,
}

/// One CPU's vector instructions. Holding a value proves that this CPU has them.
pub(super) trait Vector: Copy {
    fn classify(self, block: &[u8; BLOCK]) -> Masks;

    /// At least the bytes whose value modulo 64 is a bit of `set`. Where that is slow to tell, all
    /// of them.
    #[inline(always)]
    fn may_be_among(self, _block: &[u8; BLOCK], _set: u64) -> u64 {
        u64::MAX
    }

    /// Each bit becomes the parity of itself and all lower bits, which turns quotes into strings.
    #[inline(always)]
    fn prefix_parity(self, bits: u64) -> u64 {
        [1, 2, 4, 8, 16, 32]
            .iter()
            .fold(bits, |bits, shift| bits ^ (bits << shift))
    }
}

/// Work that is compiled once for each back end. `run` and all that it calls on the vector must be
/// `#[inline(always)]`, or they are compiled without the back end's instructions.
pub(super) trait Job {
    type Output;

    fn run<V: Vector>(self, vector: V) -> Self::Output;
}

/// A set of vector instructions that this CPU has. For benchmarks and fuzzing: not part of the
/// stable API.
#[derive(Debug, Clone, Copy)]
pub struct Backend(InstructionSet);

#[derive(Debug, Clone, Copy)]
enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
    Portable,
}

impl Backend {
    /// Every back end that this CPU can run, the fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let sets = [
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(InstructionSet::Avx512),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(InstructionSet::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(InstructionSet::Neon),
            Some(InstructionSet::Portable),
        ];
        sets.into_iter().flatten().map(Self)
    }

    /// The back end's name, such as `avx2`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            InstructionSet::Neon(_) => "neon",
            InstructionSet::Portable => "portable",
        }
    }

    pub(super) fn run<J: Job>(self, job: J) -> J::Output {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512(vector) => vector.run(job),
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2(vector) => vector.run(job),
            #[cfg(target_arch = "aarch64")]
            InstructionSet::Neon(vector) => job.run(vector),
            InstructionSet::Portable => job.run(portable::Portable),
        }
    }
}

impl Default for Backend {
    /// The fastest one.
    fn default() -> Self {
        Self::available()
            .next()
            .unwrap_or(Self(InstructionSet::Portable))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Classify([u8; BLOCK]);

    impl Job for Classify {
        type Output = [u64; 5];

        fn run<V: Vector>(self, vector: V) -> [u64; 5] {
            let Masks {
                quote,
                backslash,
                open,
                close,
            } = vector.classify(&self.0);
            [quote, backslash, open, close, vector.prefix_parity(quote)]
        }
    }

    #[test]
    fn every_byte_is_classified_at_every_offset() {
        for backend in Backend::available() {
            for (byte, at) in (0..=255).flat_map(|byte| (0..BLOCK).map(move |at| (byte, at))) {
                let mut block = [b'x'; BLOCK];
                block[at] = byte;
                let bit = |set: &[u8]| u64::from(set.contains(&byte)) << at;
                let expected = [
                    bit(b"\""),
                    bit(b"\\"),
                    bit(b"{["),
                    bit(b"}]"),
                    bit(b"\"").wrapping_neg(),
                ];
                assert_eq!(
                    backend.run(Classify(block)),
                    expected,
                    "{} {byte} {at}",
                    backend.name()
                );
            }
        }
    }

    struct Among([u8; BLOCK], u64);

    impl Job for Among {
        type Output = u64;

        fn run<V: Vector>(self, vector: V) -> u64 {
            vector.may_be_among(&self.0, self.1)
        }
    }

    #[test]
    fn no_byte_of_a_set_is_missed() {
        for backend in Backend::available() {
            for (byte, at) in (0..=255).flat_map(|byte| (0..BLOCK).map(move |at| (byte, at))) {
                let mut block = [byte ^ 1; BLOCK];
                block[at] = byte;
                let found = backend.run(Among(block, 1 << (byte % 64)));
                assert!(
                    found == 1 << at || found == u64::MAX,
                    "{} {byte} {at}",
                    backend.name()
                );
            }
        }
    }

    #[test]
    #[cfg(target_arch = "aarch64")]
    fn neon_is_the_default_on_arm() {
        assert_eq!(Backend::default().name(), "neon");
    }
}
