//! The live blocks of a process, by address: a radix tree that needs no lock.
//!
//! The lowest levels are made only where blocks lie close together. A cell for a page holds one
//! block, until a second block there turns it into a node of 16 cells; and so once more, down to
//! 16 bytes. Nodes are never freed, so a thread can be paused anywhere. The allocator gives an
//! address to one thread at a time, so no two threads work on the same address.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};

use super::nodes::{IS_NODE, NODE_BITS, NoRoom, Nodes, child};
use crate::runtime::pages;

/// A cell is 0, or a node, or a block. A block is a value of this many bits, with the offset of its
/// address in the page above it.
const VALUE_BITS: u32 = 48;
const PAGE_BITS: u32 = 12;
/// The cells of the lowest level are for one address each.
const LOWEST_BITS: u32 = 4;

type PageCells = [AtomicU64; 1 << 13];
type Directory = [AtomicPtr<PageCells>; 1 << 13];

/// Maps addresses to values, which must be even, not 0, and below 2^48. All zeros is an empty one.
pub(super) struct Blocks {
    nodes: Nodes,
    /// By an address's lowest 4 bits, which are nearly always 0 or 8, and then its highest 10.
    roots: [AtomicPtr<Directory>; 1 << 14],
}

impl Blocks {
    /// Returns the value of a block that was at this address before.
    #[inline(always)]
    pub(super) fn insert(&self, address: u64, value: u64) -> Result<Option<u64>, NoRoom> {
        let block = offset_in_page(address) << VALUE_BITS | value;
        let mut cell = self.page_cell(address, true).ok_or(NoRoom)?;
        let mut bits = PAGE_BITS;
        loop {
            let found = cell.load(Acquire);
            if bits == LOWEST_BITS {
                cell.store(block, Relaxed);
                return Ok(value_at(found, address));
            }
            if found & IS_NODE != 0 {
                bits -= NODE_BITS;
                cell = child(found, address, bits);
            } else if found != 0 && value_at(found, address).is_none() {
                self.split(cell, found, bits - NODE_BITS)?;
            } else if cell.compare_exchange(found, block, Relaxed, Relaxed).is_ok() {
                return Ok(value_at(found, address));
            }
        }
    }

    /// Returns the value of the block, if there was one.
    #[inline(always)]
    pub(super) fn remove(&self, address: u64) -> Option<u64> {
        let mut cell = self.page_cell(address, false)?;
        let mut bits = PAGE_BITS;
        loop {
            let found = cell.load(Acquire);
            if found & IS_NODE != 0 {
                bits -= NODE_BITS;
                cell = child(found, address, bits);
                continue;
            }
            let value = value_at(found, address)?;
            if bits == LOWEST_BITS {
                cell.store(0, Relaxed);
                return Some(value);
            }
            // It fails if another thread has moved the block into a new node.
            if cell.compare_exchange(found, 0, Relaxed, Relaxed).is_ok() {
                return Some(value);
            }
        }
    }

    /// Bits above the 48th are tags, and are left out.
    #[inline(always)]
    fn page_cell(&self, address: u64, creates: bool) -> Option<&AtomicU64> {
        let field = |shift: u32, width: u32| (address >> shift) as usize % (1 << width);
        let directory = follow(&self.roots[field(0, 4) << 10 | field(38, 10)], creates)?;
        let cells = follow(&directory[field(25, 13)], creates)?;
        Some(&cells[field(PAGE_BITS, 13)])
    }

    /// Puts a node that holds `block` in its place, unless the cell has changed meanwhile.
    #[cold]
    #[inline(never)]
    fn split(&self, cell: &AtomicU64, block: u64, bits: u32) -> Result<(), NoRoom> {
        let node = self.nodes.take()?;
        child(node, block >> VALUE_BITS, bits).store(block, Relaxed);
        let _ = cell.compare_exchange(block, node, Release, Relaxed);
        Ok(())
    }
}

#[inline(always)]
fn offset_in_page(address: u64) -> u64 {
    address % (1 << PAGE_BITS)
}

/// The value in a cell that is no node, if it holds the block at `address`.
#[inline(always)]
fn value_at(cell: u64, address: u64) -> Option<u64> {
    (cell != 0 && cell >> VALUE_BITS == offset_in_page(address)).then_some(cell % (1 << VALUE_BITS))
}

#[inline(always)]
fn follow<T>(link: &AtomicPtr<T>, creates: bool) -> Option<&'static T> {
    let mut table = NonNull::new(link.load(Acquire));
    if table.is_none() && creates {
        table = create(link);
    }
    // SAFETY: it is mapped for good, and all zeros is a table.
    Some(unsafe { table?.as_ref() })
}

#[cold]
#[inline(never)]
fn create<T>(link: &AtomicPtr<T>) -> Option<NonNull<T>> {
    let new = pages::map::<T>(1)?;
    let Err(other) = link.compare_exchange(ptr::null_mut(), new.as_ptr(), AcqRel, Acquire) else {
        // SAFETY: it is mapped for good, and all zeros is a table.
        unsafe { pages::give_back_when_idle(new, 1) };
        return Some(new);
    };
    // SAFETY: no other thread has seen the pages.
    unsafe { pages::unmap(new, 1) };
    NonNull::new(other)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::thread;

    use super::*;

    fn blocks() -> &'static Blocks {
        // SAFETY: all zeros is an empty one, and the pages stay.
        unsafe { pages::map::<Blocks>(1).unwrap().as_ref() }
    }

    /// Inserts and removes addresses in a seeded order, and checks each answer against a hash map.
    fn churn(blocks: &Blocks, address_of: impl Fn(u64) -> u64) {
        let (mut expected, mut random) = (HashMap::new(), 1u64);
        for step in 1..100_000 {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let address = address_of(random >> 48);
            if random >> 40 & 1 == 0 {
                assert_eq!(
                    blocks.insert(address, step * 2),
                    Ok(expected.insert(address, step * 2))
                );
            } else {
                assert_eq!(blocks.remove(address), expected.remove(&address));
            }
        }
        for (address, value) in expected {
            assert_eq!(blocks.remove(address), Some(value));
        }
    }

    #[test]
    fn it_answers_as_a_hash_map_does_at_any_spacing() {
        for spacing in [1, 8, 48, 272, 4112] {
            churn(blocks(), |index| 0x5555_01ff_f000 + index * spacing);
        }
        churn(blocks(), |index| (index % 512) << 38 | 16);
    }

    #[test]
    fn threads_whose_blocks_share_pages_lose_none() {
        let blocks = blocks();
        thread::scope(|scope| {
            for thread in 0..4 {
                scope.spawn(move || churn(blocks, |index| (index * 4 + thread) * 80));
            }
        });
    }
}
