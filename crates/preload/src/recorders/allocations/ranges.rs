//! A value for each page of the address space: a radix tree that needs no lock.
//!
//! As in a page table, a cell at any level can hold one value for all that it covers, so a
//! reservation of a terabyte takes few nodes. A cell becomes a node when a part of it changes.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::nodes::{IS_NODE, NODE_BITS, NoRoom, Nodes, cells, child};

const ADDRESS_BITS: u32 = 56;
const PAGE_BITS: u32 = 12;

/// Values must be even. All zeros is one in which every value is 0.
pub(super) struct Ranges {
    nodes: Nodes,
    root: AtomicU64,
}

impl Ranges {
    /// Replaces the value of each page in `range` by what `change` makes of it. `visit` gets each
    /// run of equal values as they were before, with its bytes.
    pub(super) fn update(
        &self,
        range: &Range<u64>,
        change: impl Fn(u64) -> u64,
        mut visit: impl FnMut(u64, u64),
    ) -> Result<(), NoRoom> {
        let end = range.end.min(1 << ADDRESS_BITS);
        let (mut address, mut result) = (range.start, Ok(()));
        let (mut run_value, mut run_start) = (0, address);
        while address < end {
            let Ok((value, next)) = self.update_cell(address..end, &change) else {
                result = Err(NoRoom);
                break;
            };
            if value != run_value && address > run_start {
                visit(run_value, address - run_start);
                run_start = address;
            }
            (run_value, address) = (value, next);
        }
        if address > run_start {
            visit(run_value, address - run_start);
        }
        result
    }

    /// Changes the first cell of `range`. Returns its former value, and where the rest begins.
    fn update_cell(
        &self,
        range: Range<u64>,
        change: &impl Fn(u64) -> u64,
    ) -> Result<(u64, u64), NoRoom> {
        let (mut cell, mut bits) = (&self.root, ADDRESS_BITS);
        loop {
            let found = cell.load(Acquire);
            if found & IS_NODE != 0 {
                bits -= NODE_BITS;
                cell = child(found, range.start, bits);
                continue;
            }
            let start = range.start >> bits << bits;
            let end = start + (1 << bits);
            let is_whole = bits == PAGE_BITS || start == range.start && end <= range.end;
            let new = change(found);
            if new != found && !is_whole {
                self.split(cell, found)?;
            } else if new == found || cell.compare_exchange(found, new, Relaxed, Relaxed).is_ok() {
                return Ok((found, end.min(range.end)));
            }
        }
    }

    /// Puts a node full of `value` in its place, unless the cell has changed meanwhile.
    fn split(&self, cell: &AtomicU64, value: u64) -> Result<(), NoRoom> {
        let node = self.nodes.take()?;
        for part in cells(node) {
            part.store(value, Relaxed);
        }
        let _ = cell.compare_exchange(value, node, Release, Relaxed);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;
    use crate::runtime::pages;

    /// Assigns ranges in a seeded order, and checks what each replaces against an array of pages.
    fn churn(ranges: &Ranges, first_page: u64) {
        let (mut expected, mut random) = (vec![0u64; 1000], first_page);
        for step in 1..3000 {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (a, b) = ((random >> 50) % 1001, (random >> 30) % 1001);
            let (pages, value) = (a.min(b)..a.max(b), step % 5 * 2);
            let range = (first_page + pages.start) << 12..(first_page + pages.end) << 12;
            let mut replaced = Vec::new();
            let note = |old, bytes: u64| replaced.extend((0..bytes >> 12).map(|_| old));
            assert_eq!(ranges.update(&range, |_| value, note), Ok(()));
            let expected = &mut expected[pages.start as usize..pages.end as usize];
            assert_eq!(replaced, expected);
            expected.fill(value);
        }
    }

    #[test]
    fn threads_with_adjacent_ranges_find_what_an_array_has() {
        // SAFETY: all zeros is an empty one, and the pages stay.
        let ranges = unsafe { pages::map::<Ranges>(1).unwrap().as_ref() };
        thread::scope(|scope| {
            for thread in 0..3 {
                scope.spawn(move || churn(ranges, 0x7_0000_0000 - 1500 + thread * 1000));
            }
        });
    }
}
