//! The step that every hash here is made of.

/// Fibonacci hashing, one multiplication to a word. The high bits are the good ones.
#[inline(always)]
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
