//! Matches the ranges of DWARF entries against the addresses that are wanted.

use std::ops::Range;

use gimli::RangeIter;

use super::files::Reader;

/// The positions of those ascending `addresses` that lie in `range`.
pub(super) fn positions_in(addresses: &[u64], range: &Range<u64>) -> Range<usize> {
    let first = addresses.partition_point(|&address| address < range.start);
    first..first + addresses[first..].partition_point(|&address| address < range.end)
}

/// Linkers leave the entries of a function that they drop, and give it the address 0.
pub(super) fn is_dropped(start: u64) -> bool {
    start == 0
}

/// The next of an entry's ranges that holds code.
pub(super) fn next_range(ranges: &mut RangeIter<Reader<'_>>) -> gimli::Result<Option<Range<u64>>> {
    while let Some(gimli::Range { begin, end }) = ranges.next()? {
        if begin < end && !is_dropped(begin) {
            return Ok(Some(begin..end));
        }
    }
    Ok(None)
}
