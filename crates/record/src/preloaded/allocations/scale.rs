//! Turns what a row has counted into what the program did.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use proftally_preload::layout::Row;
use proftally_preload::layout::allocations::{Allocations, MAPPING_UNIT, Options};

/// The scale of one row.
pub(crate) struct Scale {
    size: u64,
    is_mapping: bool,
    /// None if every allocation was counted.
    sampled: Option<Sampled>,
}

struct Sampled {
    /// The allocations that each picked one stands for: one over its chance.
    factor: f64,
    /// Added before a number is rounded down. It is spread evenly over 0..1 from row to row, so
    /// that the rounding of many small rows has no bias.
    dither: f64,
}

impl Scale {
    pub(crate) fn of(row: &Row<Allocations>, options: Options) -> Self {
        let (size, is_mapping) = (row.key.size(), row.key.is_mapping());
        let sampled = (options.sample_bytes != 0 && !is_mapping).then(|| {
            // The sampler gives each block one byte more than its size.
            let chance = -(-(size as f64 + 1.0) / options.sample_bytes as f64).exp_m1();
            let hash = FixedState::with_seed(options.seed).hash_one((row.thread, row.key));
            Sampled { factor: 1.0 / chance, dither: f64::from(hash as u32) / 2f64.powi(32) }
        });
        Self { size, is_mapping, sampled }
    }

    /// The estimate of anything that was added up over the picked allocations.
    pub(crate) fn sum(&self, counted: u64) -> u64 {
        match self.sampled {
            Some(Sampled { factor, dither }) => (counted as f64 * factor + dither) as u64,
            None => counted,
        }
    }

    /// The bytes of so many allocations.
    pub(crate) fn bytes(&self, counted: u64) -> u64 {
        self.sum(counted.saturating_mul(self.size))
    }

    /// The bytes of what [`Allocations::live`] gives.
    pub(crate) fn live_bytes(&self, live: u64) -> u64 {
        if self.is_mapping { live.saturating_mul(MAPPING_UNIT) } else { self.bytes(live) }
    }

    /// Its blocks. What is left of mappings counts as the fewest that could hold it.
    pub(crate) fn live_blocks(&self, live: u64) -> u64 {
        if self.is_mapping {
            self.live_bytes(live).div_ceil(self.size.max(1))
        } else {
            self.sum(live)
        }
    }
}
