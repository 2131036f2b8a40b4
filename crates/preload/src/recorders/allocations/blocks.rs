//! The live blocks of a process, by address.

use core::mem;

use super::Counted;
use crate::runtime::pages::Pages;

const FIRST_CAPACITY: usize = 1024;

/// An open hash table with linear probing. All zeros is an empty one.
pub(crate) struct Blocks {
    buckets: Pages<(usize, Option<Counted>)>,
    length: usize,
}

impl Blocks {
    /// Returns the row of a block that was at this address before, or fails for want of memory.
    pub(crate) fn insert(&mut self, address: usize, row: Counted) -> Result<Option<Counted>, ()> {
        if self.length * 2 >= self.buckets.len() {
            self.grow().ok_or(())?;
        }
        let position = self.position(address);
        let (_, before) = mem::replace(&mut self.buckets[position], (address, Some(row)));
        self.length += usize::from(before.is_none());
        Ok(before)
    }

    pub(crate) fn remove(&mut self, address: usize) -> Option<Counted> {
        let mask = self.buckets.len().checked_sub(1)?;
        let mut hole = self.position(address);
        let row = self.buckets[hole].1?;
        // Later blocks move back, so that no search ends at the hole.
        let mut next = (hole + 1) & mask;
        while let (moved, Some(_)) = self.buckets[next] {
            if next.wrapping_sub(home(moved)) & mask >= next.wrapping_sub(hole) & mask {
                self.buckets[hole] = self.buckets[next];
                hole = next;
            }
            next = (next + 1) & mask;
        }
        self.buckets[hole].1 = None;
        self.length -= 1;
        Some(row)
    }

    /// Where `address` is, or else the empty bucket for it.
    fn position(&self, address: usize) -> usize {
        let mask = self.buckets.len() - 1;
        let mut position = home(address) & mask;
        while matches!(self.buckets[position], (other, Some(_)) if other != address) {
            position = (position + 1) & mask;
        }
        position
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        // SAFETY: all zeros is an empty bucket.
        let larger = unsafe { Pages::zeroed(FIRST_CAPACITY.max(self.buckets.len() * 2)) }?;
        let old = mem::replace(&mut self.buckets, larger);
        for &bucket in old.iter().filter(|(_, row)| row.is_some()) {
            let position = self.position(bucket.0);
            self.buckets[position] = bucket;
        }
        Some(())
    }
}

/// Neighbouring blocks get neighbouring buckets, so the table is as kind to the cache as the heap.
fn home(address: usize) -> usize {
    ((address >> 9).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) + (address >> 4 & 31)
}
