//! Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
//! `kernels/generate/random/philox.cuh` is its twin.

use crate::abi;

/// The random bits that one op has from one seed.
#[derive(Clone, Copy)]
pub(crate) struct Philox {
    pub seed: u64,
    /// One of `abi::PURPOSE_*`.
    pub purpose: u32,
}

impl Philox {
    /// The 128 bits of the counter `(block, series, 0, purpose)`.
    #[inline(always)]
    pub fn words(self, block: u32, series: u32) -> [u32; 4] {
        encrypt([block, series, 0, self.purpose], [self.seed as u32, (self.seed >> 32) as u32])
    }

    /// The same bits as two words.
    #[inline(always)]
    pub fn wide_words(self, block: u32, series: u32) -> [u64; 2] {
        let [a, b, c, d] = self.words(block, series).map(u64::from);
        [a | b << 32, c | d << 32]
    }
}

#[inline(always)]
fn encrypt([mut a, mut b, mut c, mut d]: [u32; 4], [mut key_0, mut key_1]: [u32; 2]) -> [u32; 4] {
    for _ in 0..abi::PHILOX_ROUNDS {
        let first = u64::from(a) * u64::from(abi::PHILOX_MULTIPLIER_0);
        let second = u64::from(c) * u64::from(abi::PHILOX_MULTIPLIER_1);
        (a, b, c, d) =
            ((second >> 32) as u32 ^ b ^ key_0, second as u32, (first >> 32) as u32 ^ d ^ key_1, first as u32);
        (key_0, key_1) = (key_0.wrapping_add(abi::PHILOX_KEY_STEP_0), key_1.wrapping_add(abi::PHILOX_KEY_STEP_1));
    }
    [a, b, c, d]
}

#[cfg(test)]
mod tests {
    use super::encrypt;

    #[test]
    fn it_gives_the_known_answers_of_random123() {
        assert_eq!(encrypt([0; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(encrypt([u32::MAX; 4], [u32::MAX; 2]), [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]);
        assert_eq!(
            encrypt([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0]),
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
        );
    }
}
