//! Gives the program's mappings their sites, and follows their pages.
//!
//! Pages count while they are accessible. A reservation with `PROT_NONE` counts once `mprotect` or
//! another `mmap` opens it, and for the site that does so.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use proftally_peak::Change;

use super::super::frees::{self, LiveBlocks, address, row_at};
use super::super::options;
use crate::layout::allocations::{Allocations, Heap, Key, MAPPING_UNIT};
use crate::runtime::process;
use crate::runtime::tables::add;
use crate::runtime::thread::{self, Thread};

// A page's value is the address of its row, or one of these two.
const UNCOUNTED: u64 = 0;
const RESERVED: u64 = 4;
/// Marks the pages that a call is about to unmap. It may fail, and if it does not, another thread
/// can map them again before it returns.
const LEAVING: u64 = 2;

fn is_row(value: u64) -> bool {
    value & !LEAVING > RESERVED
}

/// The process's mappings, as one of its threads changes them.
pub(super) struct Sites {
    thread: &'static Thread,
    heap: &'static Heap,
}

impl Sites {
    /// There are none unless mappings are being counted.
    pub(super) fn current() -> Option<Self> {
        if !options().mappings || !process::is_recording() {
            return None;
        }
        let thread = thread::current_or_lost()?;
        Some(Self { thread, heap: frees::heap(thread)? })
    }

    pub(super) fn mapped(&self, range: &Range<u64>, is_anonymous: bool, is_accessible: bool) {
        if is_anonymous && is_accessible {
            self.allocate(range, range.end - range.start, false, |_| true);
        } else {
            self.release(range, |_| if is_anonymous { RESERVED } else { UNCOUNTED });
        }
    }

    /// `former` is what [`Self::begin_to_leave`] said of the pages before they moved.
    pub(super) fn remapped(&self, range: &Range<u64>, former: u64) {
        if is_row(former) {
            self.allocate(range, range.end - range.start, true, |_| true);
        } else {
            self.release(range, |_| former);
        }
    }

    pub(super) fn closed(&self, range: &Range<u64>) {
        self.release(range, |value| if is_row(value) { RESERVED } else { value });
    }

    /// Counts a mapping of `size` bytes, which takes the pages of `range` that `takes` accepts.
    #[inline(never)]
    fn allocate(&self, range: &Range<u64>, size: u64, is_resized: bool, takes: fn(u64) -> bool) {
        let row = self.thread.count(|tables| {
            let key = Key::of_mapping(size, tables.stack_here()?);
            tables.row::<Allocations>(key)
        });
        let new = row.map_or(UNCOUNTED, address);
        self.release(range, |value| if takes(value) { new } else { value });
        if let Some(row) = row {
            add(if is_resized { &row.values.resized } else { &row.values.fresh }, 1);
            self.heap.apply(
                frees::lane(self.thread),
                Change::Allocate,
                row,
                size / MAPPING_UNIT,
                size,
            );
            self.heap.mapped.fetch_add(size, Relaxed);
        }
    }

    pub(super) fn opened(&self, range: &Range<u64>) {
        let mut reserved = 0;
        let add_reserved = |value, bytes| reserved += if value == RESERVED { bytes } else { 0 };
        self.update(range, |value| value, add_reserved);
        if reserved > 0 {
            self.allocate(range, reserved, false, |value| value == RESERVED);
        }
    }

    /// Changes the values of pages, and frees those that so leave their rows.
    #[inline(never)]
    fn release(&self, range: &Range<u64>, change: impl Fn(u64) -> u64) {
        self.update(range, &change, |value, bytes| {
            // A new mapping can replace one of its own row, which leaves the value as it is.
            let is_replaced = change(value) != value || change(UNCOUNTED) == value;
            if is_row(value) && is_replaced {
                let row = row_at(value & !LEAVING);
                self.heap.apply(
                    frees::lane(self.thread),
                    Change::Free,
                    row,
                    bytes / MAPPING_UNIT,
                    bytes,
                );
                self.heap.mapped.fetch_sub(bytes, Relaxed);
            }
        });
    }

    /// Returns the highest value in the range, which is a row's if any page has one.
    pub(super) fn begin_to_leave(&self, range: &Range<u64>) -> u64 {
        let mut highest = UNCOUNTED;
        let mark = |value| if value == UNCOUNTED { value } else { value | LEAVING };
        self.update(range, mark, |value, _| highest = highest.max(value & !LEAVING));
        highest
    }

    pub(super) fn end_leaving(&self, range: &Range<u64>, has_left: bool) {
        if has_left {
            self.release(range, |value| if value & LEAVING == 0 { value } else { UNCOUNTED });
        } else {
            self.update(range, |value| value & !LEAVING, |_, _| {});
        }
    }

    fn update(&self, range: &Range<u64>, change: impl Fn(u64) -> u64, visit: impl FnMut(u64, u64)) {
        if self.thread.process::<LiveBlocks>().pages.update(range, change, visit).is_err() {
            self.heap.missed.fetch_add(1, Relaxed);
        }
    }
}
