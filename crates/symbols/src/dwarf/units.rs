//! Finds the compilation unit that describes each address.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{Dwarf, UnitHeader, UnitType};

use super::addresses::{next_range, positions_in};
use super::files::Reader;
use super::lines;
use crate::range_map::RangeMap;
use crate::threads::Threads;

/// Enough units for a job to be worth handing to a thread.
const UNITS_PER_JOB: usize = 64;

/// The code of one unit, or why that is not known.
pub(super) type UnitRanges = gimli::Result<Vec<Range<u64>>>;

/// The ranges that units claim, as far as they hold wanted addresses.
pub(super) struct Claims<'data> {
    pub(super) headers: Vec<UnitHeader<Reader<'data>>>,
    /// A range and the index of its unit, the best claim last.
    claims: Vec<(Range<u64>, usize)>,
    /// Why the first unit that cannot be read was left out.
    pub(super) damage: Option<gimli::Error>,
}

impl<'data> Claims<'data> {
    /// `by_unit` is empty, or what an earlier call left there for the same file.
    pub(super) fn read(
        dwarf: &Dwarf<Reader<'data>>,
        addresses: &[u64],
        by_unit: &mut Vec<UnitRanges>,
        threads: Threads,
    ) -> gimli::Result<Self> {
        let mut headers = Vec::new();
        let mut all = dwarf.units();
        while let Some(header) = all.next()? {
            if matches!(header.type_(), UnitType::Compilation | UnitType::Skeleton(_)) {
                headers.push(header);
            }
        }
        if by_unit.len() != headers.len() {
            let by_job = threads.map(headers.chunks(UNITS_PER_JOB).collect(), |headers| {
                Vec::from_iter(headers.iter().map(|&header| ranges_of(dwarf, header)))
            });
            *by_unit = by_job.into_iter().flatten().collect();
        }
        let is_wanted = |range: &&Range<u64>| !positions_in(addresses, range).is_empty();
        let mut claims = Vec::new();
        let mut damage = None;
        for (unit, ranges) in by_unit.iter().enumerate() {
            match ranges {
                Ok(ranges) => {
                    claims.extend(ranges.iter().filter(is_wanted).map(|it| (it.clone(), unit)))
                }
                Err(error) => damage = damage.or(Some(*error)),
            }
        }
        // Many units claim a function that the linker kept once. The first one's copy was kept.
        claims.sort_unstable_by_key(|(range, unit)| (range.end, *unit));
        claims.reverse();
        Ok(Self { headers, claims, damage })
    }

    /// Gives each of the ascending `addresses` to the unit with the best claim to it. The claims
    /// that win are used up, so that another call offers what a unit did not know to the next.
    pub(super) fn assign(&mut self, addresses: &[u64]) -> BTreeMap<usize, Vec<u64>> {
        self.claims.retain(|(range, _)| !positions_in(addresses, range).is_empty());
        let mut best = RangeMap::default();
        for (index, (range, _)) in self.claims.iter().enumerate() {
            best.insert(range.clone(), index);
        }
        let mut by_unit = BTreeMap::<usize, Vec<u64>>::new();
        for &address in addresses {
            if let Some(index) = best.get(address) {
                let (range, unit) = &mut self.claims[index];
                by_unit.entry(*unit).or_default().push(address);
                *range = 0..0;
            }
        }
        by_unit
    }
}

fn ranges_of<'data>(dwarf: &Dwarf<Reader<'data>>, header: UnitHeader<Reader<'data>>) -> UnitRanges {
    let unit = dwarf.unit(header)?;
    let mut declared = dwarf.unit_ranges(&unit)?;
    let mut ranges = Vec::new();
    while let Some(range) = next_range(&mut declared)? {
        ranges.push(range);
    }
    // Some assemblers declare none.
    if ranges.is_empty() {
        lines::for_each_row(&unit, |range, _| match ranges.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => ranges.push(range),
        })?;
    }
    Ok(ranges)
}
