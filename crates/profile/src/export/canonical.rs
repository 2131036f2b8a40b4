//! The locations that are in use, sorted and moved into one made-up address space.

use std::cmp::Ordering;

use crate::row::Row;
use crate::stacks::Stack;
use crate::{Frame, Image, Location, Profile};

/// A mapping covers this much of its image. Kernels and JIT code can need several.
pub(super) const MAPPING_SIZE: u64 = 1 << 32;

pub(super) struct Layout<'a> {
    profile: &'a Profile,
    /// pprof takes the first for the main program.
    pub(super) mappings: Vec<Mapping<'a>>,
    pub(super) places: Vec<Place<'a>>,
    /// The position in `places` of each of the profile's locations.
    positions: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mapping<'a> {
    is_library: bool,
    pub(super) image: &'a Image,
    pub(super) file_offset: u64,
}

/// A location without what depends on where its image was loaded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place<'a> {
    /// A position in [`Layout::mappings`].
    pub(super) mapping: Option<usize>,
    /// Inside the mapping, or 0 if the offset is unknown. With no mapping, as it was recorded.
    pub(super) address: u64,
    pub(super) frames: &'a [Frame],
    pub(super) has_aliases: bool,
    pub(super) function_start: Option<u64>,
}

/// Where a mapping starts. The gaps keep pprof from joining neighbours.
pub(super) fn mapping_start(position: usize) -> u64 {
    (2 * position as u64 + 1) * MAPPING_SIZE
}

impl<'a> Layout<'a> {
    pub(super) fn new<'r>(profile: &'a Profile, rows: impl Iterator<Item = &'r Row>) -> Self {
        let mut is_used = vec![false; profile.locations.len()];
        for row in rows {
            for location in profile.stacks.locations(row.key.stack) {
                is_used[location as usize] = true;
            }
        }
        let used = || profile.locations.iter().zip(&is_used).map(|(it, used)| used.then_some(it));
        let (mappings, of_location) =
            sorted(used().map(|location| Mapping::of(profile, location?)).collect());
        let place = |(location, mapping): (Option<&'a Location>, Option<u32>)| {
            let (location, mapping) = (location?, mapping.map(|position| position as usize));
            let address = match mapping {
                Some(at) if location.has_offset => {
                    mapping_start(at) + location.offset % MAPPING_SIZE
                }
                None if location.frames.is_empty() => location.offset,
                _ => 0,
            };
            let &Location { ref frames, has_aliases, function_start, .. } = location;
            Some(Place { mapping, address, frames, has_aliases, function_start })
        };
        let (places, positions) = sorted(used().zip(of_location).map(place).collect());
        let positions = positions.into_iter().map(Option::unwrap_or_default).collect();
        Self { profile, mappings, places, positions }
    }

    /// A stack as positions in `places`, innermost first.
    pub(super) fn stack(&self, stack: Stack) -> impl Iterator<Item = u32> {
        self.profile.stacks.locations(stack).map(|location| self.positions[location as usize])
    }

    pub(super) fn compare(&self, a: Stack, b: Stack) -> Ordering {
        if a == b { Ordering::Equal } else { self.stack(a).cmp(self.stack(b)) }
    }
}

impl<'a> Mapping<'a> {
    fn of(profile: &'a Profile, location: &Location) -> Option<Self> {
        let image = profile.image(location)?;
        let name = image.path.rsplit('/').next().unwrap_or_default();
        let is_library = image.path.starts_with('[')
            || image.path.starts_with("//")
            || [".so", ".ko", ".map"].iter().any(|extension| name.contains(extension));
        let offset = if location.has_offset { location.offset } else { 0 };
        Some(Self { is_library, image, file_offset: offset - offset % MAPPING_SIZE })
    }
}

/// The distinct items in order, and the position among them of each item that was given.
pub(super) fn sorted<T: Ord>(items: Vec<Option<T>>) -> (Vec<T>, Vec<Option<u32>>) {
    let mut positions = vec![None; items.len()];
    let mut items: Vec<_> =
        items.into_iter().enumerate().filter_map(|(at, item)| Some((item?, at))).collect();
    items.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let mut distinct = Vec::new();
    for (item, at) in items {
        if distinct.last() != Some(&item) {
            distinct.push(item);
        }
        positions[at] = Some(distinct.len() as u32 - 1);
    }
    (distinct, positions)
}
