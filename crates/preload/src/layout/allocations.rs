//! The allocation recorder's records.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use proftally_peak::{Account, Change};

use super::live_bytes::LiveBytes;
use super::wide::AtomicU128;
use super::{Id, Record, Row, Tally};

/// The recorder's settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// The mean number of bytes from one sample to the next; 0 to count every allocation.
    pub sample_bytes: u64,
    /// What the samples are drawn from.
    pub seed: u64,
    /// Count the anonymous memory that the program maps itself.
    pub mappings: bool,
    /// Ask the allocator for the usable size of each block.
    pub asks_sizes: bool,
}

impl Options {
    /// As [`super::Header::options`] has them.
    pub fn to_words(self) -> [u64; 3] {
        [self.sample_bytes, self.seed, u64::from(self.mappings) | u64::from(self.asks_sizes) << 1]
    }

    /// The reverse of [`Self::to_words`].
    #[inline(always)]
    pub fn from_words([sample_bytes, seed, flags]: [u64; 3]) -> Self {
        Self { sample_bytes, seed, mappings: flags & 1 != 0, asks_sizes: flags & 2 != 0 }
    }
}

/// The bytes that a picked block stands for, which are its size over its chance, to within 1%.
/// They decide when a sampled heap is largest. `mean` must be below 2^40.
pub fn sampled_bytes(size: u64, mean: u64) -> u64 {
    const ONE: u64 = 1 << 16;
    let (taken, mean) = (size.saturating_add(1), mean.max(1));
    if taken / 16 >= mean {
        return size;
    }
    // With x = taken / mean, taken / (1 - exp(-x)) = taken + mean / (1 + x/2! + x²/3! + ...).
    let x = taken * ONE / mean;
    let mut series = ONE;
    for divisor in (2..8).rev() {
        series = ONE + series * x / ONE / divisor;
    }
    let unpicked = mean * ONE / series;
    size + unpicked - unpicked / taken
}

/// What the allocations of a row have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Key {
    /// The bytes that each asked for, with [`IS_MAPPING`] or [`IS_EARLIER`].
    size: u64,
    /// Their stack, or none.
    pub stack: Id,
}

const IS_MAPPING: u64 = 1 << 63;
const IS_EARLIER: u64 = 1 << 62;

/// A mapping can be unmapped in part, so its row counts what is live in units of this many bytes.
pub const MAPPING_UNIT: u64 = 4096;

impl Key {
    /// For blocks from an allocator.
    #[inline(always)]
    pub fn of_block(size: u64, stack: Id) -> Self {
        Self { size, stack }
    }

    /// For memory that the program mapped.
    pub fn of_mapping(size: u64, stack: Id) -> Self {
        Self { size: size | IS_MAPPING, stack }
    }

    /// For blocks from before attaching, whose frees are counted as [`Allocations::fresh`].
    pub fn of_earlier_block(usable_size: u64) -> Self {
        Self { size: usable_size | IS_EARLIER, stack: Id::NONE }
    }

    /// Whether they are from before attaching.
    pub fn is_earlier(self) -> bool {
        self.size & IS_EARLIER != 0
    }

    /// The bytes of each.
    #[inline(always)]
    pub fn size(self) -> u64 {
        self.size & !(IS_MAPPING | IS_EARLIER)
    }

    /// Whether they are mappings.
    pub fn is_mapping(self) -> bool {
        self.size & IS_MAPPING != 0
    }
}

/// Allocations of one size, stack and thread.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Allocations {
    /// Those that made a new block.
    pub fresh: AtomicU64,
    /// Those that resized a block.
    pub resized: AtomicU64,
    /// Blocks that the thread freed before it allocated or freed any other.
    pub temporary: AtomicU64,
    /// The usable bytes beyond those asked for, with [`Options::asks_sizes`].
    pub rounding: AtomicU64,
    /// The resizes that added only a little, likewise.
    pub steps: AtomicU64,
    /// An [`Account`], by `pack`. Whichever thread frees a block changes it.
    account: AtomicU128,
}

impl Allocations {
    /// The blocks not yet freed, or the units of mappings.
    pub fn live(&self) -> u64 {
        unpack(self.account.load()).live
    }

    /// The blocks that were live when the heap reached `peak`, its largest size so far.
    pub fn live_at(&self, peak: u64) -> u64 {
        unpack(self.account.load()).live_at(peak.into())
    }
}

/// The bits for a count of blocks. That leaves 48 for the peak, as many as an address has.
const COUNT_BITS: u32 = 40;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;

#[inline(always)]
fn pack(account: Account) -> u128 {
    u128::from(account.live & COUNT_MASK)
        | u128::from(account.live_at_known_peak & COUNT_MASK) << COUNT_BITS
        | account.known_peak << (2 * COUNT_BITS)
}

#[inline(always)]
fn unpack(bits: u128) -> Account {
    Account {
        live: bits as u64 & COUNT_MASK,
        live_at_known_peak: (bits >> COUNT_BITS) as u64 & COUNT_MASK,
        known_peak: bits >> (2 * COUNT_BITS),
    }
}

// SAFETY: it and its key are `repr(C)` and hold only numbers, the changing ones atomic.
unsafe impl Tally for Allocations {
    const TAG: u32 = 16;
    type Key = Key;
}

/// The heap of a process whose frees are followed. If two threads make one at the same moment, one
/// of the two stays empty.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Heap {
    /// Allocations and frees that could not be followed.
    pub missed: AtomicU64,
    /// The live bytes that are in mappings.
    pub mapped: AtomicU64,
    bytes: LiveBytes,
}

impl Heap {
    /// The most bytes that were live at once.
    pub fn peak(&self) -> u64 {
        self.bytes.peak()
    }

    /// The bytes that are live, without the mappings.
    pub fn live_in_blocks(&self) -> u64 {
        self.bytes.live().saturating_sub(self.mapped.load(Relaxed))
    }

    /// Applies the allocation or free of some of a row's blocks or units, which make `size` bytes.
    /// Any thread or signal handler may. Threads that differ in `lane` seldom slow each other.
    #[inline(always)]
    pub fn apply(
        &self,
        lane: usize,
        change: Change,
        row: &Row<Allocations>,
        blocks: u64,
        size: u64,
    ) {
        let position = self.bytes.apply(lane, change, size);
        row.values.account.update(|bits| {
            let mut account = unpack(bits);
            account.apply_to_several(change, blocks, position);
            (pack(account), ())
        });
    }
}

/// Whole pages that the program itself has mapped or unmapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct OwnRangeKey {
    /// The first address.
    pub start: u64,
    /// The address after the last.
    pub end: u64,
}

/// When a thread last did so. A process numbers these changes from 1, and 0 is never.
#[derive(Debug, Default)]
#[repr(C)]
pub struct OwnRange {
    /// By an anonymous `mmap`, or by `mremap`.
    pub mapped: AtomicU64,
    /// By `munmap`, or by `mremap`.
    pub unmapped: AtomicU64,
}

// SAFETY: it and its key are `repr(C)` and hold only numbers, the changing ones atomic.
unsafe impl Tally for OwnRange {
    const TAG: u32 = 22;
    type Key = OwnRangeKey;
}

/// Marks a process whose [`OwnRange`]s became too many to keep.
#[derive(Debug)]
#[repr(C)]
pub struct TooManyOwnRanges;

/// Marks a CPython process that serves small objects from pools of its own.
#[derive(Debug)]
#[repr(C)]
pub struct PythonPools;

/// Marks a process without C++ in which the recorder could not take back its `operator new`.
#[derive(Debug)]
#[repr(C)]
pub struct KeptOperators;

/// Marks a process with blocks whose allocator could not be asked for their usable size.
#[derive(Debug)]
#[repr(C)]
pub struct UnknownRounding;

/// Marks a process whose built-in allocator reports its blocks itself.
#[derive(Debug)]
#[repr(C)]
pub struct PrivateAllocator;

records!(
    Heap = 17,
    PythonPools = 18,
    KeptOperators = 19,
    UnknownRounding = 20,
    PrivateAllocator = 21,
    TooManyOwnRanges = 23
);

#[cfg(all(test, has_recorders))]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_picked_block_stands_for_its_size_over_its_chance() {
        for mean in [4096, 1 << 19, 1 << 39] {
            for size in (0..=44).map(|power| (1u64 << power) * 3 / 2) {
                let exact = size as f64 / -(-(size as f64 + 1.0) / mean as f64).exp_m1();
                let error = sampled_bytes(size, mean) as f64 / exact - 1.0;
                assert!(error.abs() < 0.01, "{size} in {mean}: {error}");
            }
        }
    }

    #[test]
    fn rows_add_up_to_the_peak_that_racing_threads_reach() {
        let heap = Heap::default();
        let rows = [8, 24, 1000].map(|size| Row {
            thread: Id::NONE,
            key: Key { size, stack: Id::NONE },
            values: Allocations::default(),
        });
        let churn = |lane| {
            for round in 0..20_000 {
                let row = &rows[round % rows.len()];
                for change in [Change::Allocate, Change::Allocate, Change::Free] {
                    heap.apply(lane, change, row, 1, row.key.size);
                }
            }
            for round in 0..19_997 {
                let row = &rows[round % rows.len()];
                heap.apply(lane, Change::Free, row, 1, row.key.size);
            }
        };
        thread::scope(|scope| {
            for lane in 0..4 {
                scope.spawn(move || churn(lane));
            }
        });
        let at_peak = rows.iter().map(|row| row.values.live_at(heap.peak()) * row.key.size);
        assert_eq!(at_peak.sum::<u64>(), heap.peak());
        assert_eq!(rows.each_ref().map(|row| row.values.live()), [4; 3]);
    }
}
