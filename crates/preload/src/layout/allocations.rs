//! The allocation recorder's records.

use core::sync::atomic::AtomicU64;

use proftally_peak::{Account, Change};

use super::wide::{AtomicU128, join};
use super::{Id, Record, Row, Tally};

/// What the allocations of a row have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Key {
    /// The bytes that each asked for.
    pub size: u64,
    /// Their stack, or none.
    pub stack: Id,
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
    /// An [`Account`], by `pack`. Whichever thread frees a block changes it.
    account: AtomicU128,
}

impl Allocations {
    /// The blocks not yet freed.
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
    /// The live bytes in the low half, and their peak in the high half.
    bytes: AtomicU128,
    /// Allocations and frees that could not be followed.
    pub missed: AtomicU64,
}

impl Heap {
    /// The most bytes that were live at once.
    pub fn peak(&self) -> u64 {
        (self.bytes.load() >> 64) as u64
    }

    /// Applies the allocation or free of one of a row's blocks. Any thread or signal handler may.
    #[inline(always)]
    pub fn apply(&self, change: Change, row: &Row<Allocations>) {
        let size = row.key.size;
        let position = self.bytes.update(|bits| {
            let (live_bytes, peak_bytes) = ((bits as u64).into(), bits >> 64);
            let mut heap = proftally_peak::Heap { live_bytes, peak_bytes };
            let position = heap.apply(change, size);
            (join(heap.live_bytes as u64, heap.peak_bytes as u64), position)
        });
        row.values.account.update(|bits| {
            let mut account = unpack(bits);
            account.apply(change, position);
            (pack(account), ())
        });
    }
}

/// Marks a CPython process that serves small objects from pools of its own.
#[derive(Debug)]
#[repr(C)]
pub struct PythonPools;

/// Marks a process without C++ in which the recorder could not take back its `operator new`.
#[derive(Debug)]
#[repr(C)]
pub struct KeptOperators;

records!(Heap = 17, PythonPools = 18, KeptOperators = 19);

#[cfg(all(test, has_recorders))]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn rows_add_up_to_the_peak_that_racing_threads_reach() {
        let heap = Heap::default();
        let rows = [8, 24, 1000].map(|size| Row {
            thread: Id::NONE,
            key: Key { size, stack: Id::NONE },
            values: Allocations::default(),
        });
        let churn = || {
            for round in 0..20_000 {
                let row = &rows[round % rows.len()];
                for change in [Change::Allocate, Change::Allocate, Change::Free] {
                    heap.apply(change, row);
                }
            }
            for round in 0..19_997 {
                heap.apply(Change::Free, &rows[round % rows.len()]);
            }
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(churn);
            }
        });
        let at_peak = rows.iter().map(|row| row.values.live_at(heap.peak()) * row.key.size);
        assert_eq!(at_peak.sum::<u64>(), heap.peak());
        assert_eq!(rows.each_ref().map(|row| row.values.live()), [4; 3]);
    }
}
