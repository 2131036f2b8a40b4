//! The allocation recorder's settings.

use std::num::NonZeroU64;

/// What a recording of allocations covers, beyond stacks and frees.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct HeapOptions {
    /// Record one allocation in about so many bytes, and scale the numbers up. It must not exceed
    /// [`Self::MOST_SAMPLE_BYTES`].
    pub sample: Option<NonZeroU64>,
    /// What the samples are drawn from. Without it, each run has other samples.
    pub seed: Option<u64>,
    /// Also count the anonymous memory that the program maps itself.
    pub mappings: bool,
    /// Ask the allocator for each block's usable size, to find rounding and small steps of growth.
    pub asks_sizes: bool,
    /// Follow the blocks from before a delay too. They count in the live bytes alone.
    pub follows_earlier: bool,
    /// Look at the processes from outside, for [`crate::Recording::resident`].
    pub splits_resident: bool,
}

impl HeapOptions {
    /// The longest mean distance between samples.
    pub const MOST_SAMPLE_BYTES: u64 = 1 << 36;
}

/// The label, and its value, that marks the frees of blocks from before attaching.
pub const BEFORE_ATTACHING: (&str, &str) = ("allocated", "before attaching");
