//! Picks allocations by bytes.
//!
//! A thread's allocations lie end to end, and points fall on them at exponential distances. A block
//! that is hit is picked. Its chance depends on its size alone, so no rhythm of the program can
//! favour it. Each block takes one byte more than its size, so that empty ones have a chance too.

use core::cell::Cell;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use super::Block;

/// One thread's choices. All zeros is one that has not begun, and passes over nothing.
pub(super) struct Sampler {
    /// The bytes before the next point.
    gap: Cell<u64>,
    /// The mean of the gaps.
    mean: Cell<u64>,
    /// The gap as the last pick left it.
    first_gap: Cell<u64>,
    random: Cell<u64>,
}

impl Sampler {
    #[inline(always)]
    pub(super) fn has_begun(&self) -> bool {
        self.mean.get() != 0
    }

    /// Samplers that differ in `seed` or in `stream` are independent.
    pub(super) fn begin(&self, mean: u64, seed: u64, stream: u64) {
        self.random.set(mix(mix(seed) ^ stream));
        self.mean.set(mean);
        self.draw_gap();
    }

    /// Passes over a block, unless it is to be picked. Then nothing changes.
    #[inline(always)]
    pub(super) fn passes_over(&self, size: usize) -> bool {
        let gap = self.gap.get();
        if size as u64 >= gap {
            return false;
        }
        self.gap.set(gap - size as u64 - 1);
        true
    }

    pub(super) fn picks(&self, size: usize) -> bool {
        if self.passes_over(size) {
            return false;
        }
        self.draw_gap();
        true
    }

    /// Whether it has passed over a block since the last pick.
    #[inline(always)]
    pub(super) fn has_moved_on(&self) -> bool {
        self.gap.get() != self.first_gap.get()
    }

    /// Von Neumann's method, which needs no floating point: the program's flags stay as they are.
    /// A run that falls from `fraction` has an odd length with the chance `exp(-fraction)`.
    #[inline(never)]
    fn draw_gap(&self) {
        let mean = self.mean.get();
        let mut gap = 0;
        loop {
            let fraction = self.uniform();
            let (mut last, mut is_odd) = (fraction, true);
            loop {
                let next = self.uniform();
                if next >= last {
                    break;
                }
                (last, is_odd) = (next, !is_odd);
            }
            if is_odd {
                gap += ((u128::from(fraction) * u128::from(mean)) >> 64) as u64;
                break;
            }
            gap += mean;
        }
        self.gap.set(gap);
        self.first_gap.set(gap);
    }

    /// SplitMix64.
    fn uniform(&self) -> u64 {
        self.random.set(self.random.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
        mix(self.random.get())
    }
}

fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// How many picked blocks are live, by a hash of their addresses. A count that reaches its limit
/// stays there, and a forked child keeps its parent's: either costs only a look at the tree.
static PICKED: [AtomicU8; 1 << 16] = [const { AtomicU8::new(0) }; 1 << 16];

/// Neighbouring blocks share a cache line here too.
#[inline(always)]
fn count_of(block: Block) -> &'static AtomicU8 {
    &PICKED[(block.addr() >> 4 ^ block.addr() >> 20) % PICKED.len()]
}

#[inline(always)]
pub(super) fn may_be_picked(block: Block) -> bool {
    count_of(block).load(Relaxed) != 0
}

pub(super) fn remember(block: Block) {
    let _ = count_of(block).fetch_update(Relaxed, Relaxed, |count| count.checked_add(1));
}

pub(super) fn forget(block: Block) {
    let lower = |count: u8| count.checked_sub(1).filter(|_| count != u8::MAX);
    let _ = count_of(block).fetch_update(Relaxed, Relaxed, lower);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sampler(mean: u64, stream: u64) -> Sampler {
        let [gap, first_gap, random] = [0; 3].map(Cell::new);
        let sampler = Sampler { gap, mean: Cell::new(0), first_gap, random };
        sampler.begin(mean, 1, stream);
        sampler
    }

    #[track_caller]
    fn assert_binomial(picks: usize, trials: usize, size: usize, mean: u64) {
        let chance = 1.0 - (-(size as f64 + 1.0) / mean as f64).exp();
        let expected = trials as f64 * chance;
        let deviation = (expected * (1.0 - chance)).sqrt();
        assert!((picks as f64 - expected).abs() <= 4.0 * deviation + 0.01, "{size}: {picks}");
    }

    #[test]
    fn each_size_has_its_chance_in_a_rhythm_that_fits_the_mean() {
        // With their extra bytes, a round is four times the mean.
        let sizes = [0, 6, 55, 191, 255, 511];
        let (sampler, mut picks) = (sampler(256, 0), [0; 6]);
        for _ in 0..100_000 {
            for (size, picks) in sizes.iter().zip(&mut picks) {
                *picks += usize::from(sampler.picks(*size));
            }
        }
        for (size, picks) in sizes.into_iter().zip(picks) {
            assert_binomial(picks, 100_000, size, 256);
        }
    }

    #[test]
    fn the_first_block_of_a_thread_has_the_same_chance() {
        let picks = (0..50_000).filter(|&stream| sampler(4096, stream).picks(100)).count();
        assert_binomial(picks, 50_000, 100, 4096);
    }
}
