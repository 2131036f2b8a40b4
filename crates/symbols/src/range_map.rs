//! Values over address ranges, where a new range covers whatever lay there.

use std::cmp::Ordering;
use std::ops::Range;

use rpds::RedBlackTreeMapSync;

/// A clone shares the tree, and a later change copies only the path that it touches.
#[derive(Clone, Debug)]
pub(crate) struct RangeMap<T> {
    tree: RedBlackTreeMapSync<Span, T>,
}

/// The addresses from `first` to `last`. Spans that overlap compare as equal, so that one descent
/// finds the span around an address. That is a total order of the keys, which never overlap.
#[derive(Clone, Copy, Debug)]
struct Span {
    first: u64,
    last: u64,
}

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self { tree: RedBlackTreeMapSync::new_sync() }
    }
}

impl<T: Copy> RangeMap<T> {
    pub(crate) fn insert(&mut self, range: Range<u64>, value: T) {
        if range.is_empty() {
            return;
        }
        let new = Span { first: range.start, last: range.end - 1 };
        while let Some((&old, &old_value)) = self.tree.get_key_value(&new) {
            self.tree.remove_mut(&old);
            if old.first < new.first {
                self.tree.insert_mut(Span { last: new.first - 1, ..old }, old_value);
            }
            if new.last < old.last {
                self.tree.insert_mut(Span { first: new.last + 1, ..old }, old_value);
            }
        }
        self.tree.insert_mut(new, value);
    }

    #[inline]
    pub(crate) fn get(&self, address: u64) -> Option<T> {
        self.tree.get(&Span::at(address)).copied()
    }

    /// The range around `address`, and its value.
    pub(crate) fn entry(&self, address: u64) -> Option<(Range<u64>, T)> {
        let (span, &value) = self.tree.get_key_value(&Span::at(address))?;
        Some((span.range(), value))
    }

    /// The ranges that start at or below `address`, the highest first.
    pub(crate) fn downwards_from(&self, address: u64) -> impl Iterator<Item = (Range<u64>, T)> {
        self.tree.range(..=Span::at(address)).rev().map(|(span, &value)| (span.range(), value))
    }

    /// The highest first.
    pub(crate) fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, T)> {
        self.downwards_from(range.end.saturating_sub(1))
            .take_while(move |(found, _)| found.end > range.start)
    }

    pub(crate) fn highest_address(&self) -> Option<u64> {
        self.tree.last().map(|(span, _)| span.last)
    }
}

impl Span {
    fn at(address: u64) -> Self {
        Self { first: address, last: address }
    }

    fn range(self) -> Range<u64> {
        self.first..self.last + 1
    }
}

impl Ord for Span {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.last < other.first {
            Ordering::Less
        } else if other.last < self.first {
            Ordering::Greater
        } else {
            Ordering::Equal
        }
    }
}

impl PartialOrd for Span {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Span {}
