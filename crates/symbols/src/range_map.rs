//! Values over address ranges, where a new range covers whatever lay there.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Debug)]
pub(crate) struct RangeMap<T> {
    /// Each range's end and value by its start. Ranges never overlap.
    by_start: BTreeMap<u64, (u64, T)>,
}

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self { by_start: BTreeMap::new() }
    }
}

impl<T: Copy> RangeMap<T> {
    pub(crate) fn insert(&mut self, range: Range<u64>, value: T) {
        if range.is_empty() {
            return;
        }
        let covered: Vec<_> = self.overlapping(range.clone()).collect();
        for (old, old_value) in covered {
            self.by_start.remove(&old.start);
            if old.start < range.start {
                self.by_start.insert(old.start, (range.start, old_value));
            }
            if range.end < old.end {
                self.by_start.insert(range.end, (old.end, old_value));
            }
        }
        self.by_start.insert(range.start, (range.end, value));
    }

    pub(crate) fn get(&self, address: u64) -> Option<T> {
        let (range, value) = self.downwards_from(address).next()?;
        range.contains(&address).then_some(value)
    }

    /// The ranges that start at or below `address`, the highest first.
    pub(crate) fn downwards_from(&self, address: u64) -> impl Iterator<Item = (Range<u64>, T)> {
        self.by_start.range(..=address).rev().map(|(&start, &(end, value))| (start..end, value))
    }

    pub(crate) fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, T)> {
        self.downwards_from(range.end.saturating_sub(1))
            .take_while(move |(found, _)| found.end > range.start)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_start.is_empty()
    }
}
