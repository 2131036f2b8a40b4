//! Notes which addresses the program has mapped itself, so that the tool can tell those resident
//! pages from an allocator's.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::super::note;
use crate::layout::allocations::{OwnRange, OwnRangeKey, TooManyOwnRanges};
use crate::runtime::thread;

const MOST_ROWS: u64 = 100_000;

static ROWS: AtomicU64 = AtomicU64::new(0);
static CHANGES: AtomicU64 = AtomicU64::new(0);

/// The number of a change. Take it after mapping but before unmapping, since another thread can
/// get the addresses as soon as they are free.
pub(super) fn next_number() -> u64 {
    CHANGES.fetch_add(1, Relaxed) + 1
}

pub(super) fn mapped(range: &Range<u64>) {
    if let Some(row) = row(range) {
        row.mapped.store(next_number(), Relaxed);
    }
}

pub(super) fn unmapped(range: &Range<u64>, number: u64) {
    if let Some(row) = row(range) {
        row.unmapped.store(number, Relaxed);
    }
}

#[inline(never)]
fn row(range: &Range<u64>) -> Option<&'static OwnRange> {
    if ROWS.load(Relaxed) >= MOST_ROWS {
        return None;
    }
    let key = OwnRangeKey { start: range.start, end: range.end };
    let row = &thread::current()?.enter(|tables| tables.row::<OwnRange>(key))?.values;
    let is_new = row.mapped.load(Relaxed) == 0 && row.unmapped.load(Relaxed) == 0;
    if is_new && ROWS.fetch_add(1, Relaxed) + 1 == MOST_ROWS {
        note(TooManyOwnRanges);
    }
    Some(row)
}
