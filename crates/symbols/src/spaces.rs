//! Address spaces as they change over a capture.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::range_map::RangeMap;
use crate::{ImageId, Space};

/// What lies in a range of addresses. The parts of a split mapping stay equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mapping {
    pub(crate) image: ImageId,
    /// Added to a run-time address, with wrapping, this gives the offset in the image.
    pub(crate) to_offset: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Spaces {
    spaces: HashMap<Space, AddressSpace>,
    last_layout: u64,
}

#[derive(Debug, Default)]
struct AddressSpace {
    /// Shared with forked children until one side changes.
    mappings: Arc<RangeMap<Mapping>>,
    /// Stands for the answers given so far; 0 for a space that has never held anything.
    layout: u64,
    /// Another space may have the same layout, and would be taken to hold what is added here.
    layout_is_shared: bool,
    /// The pages in which a lookup has found nothing under this layout.
    missed_pages: BTreeSet<u64>,
}

const PAGE_BITS: u32 = 12;
/// Broken frame pointers lead anywhere. Past this many misses, every hole counts as missed.
const MAX_MISSED_PAGES: usize = 1024;

impl Spaces {
    pub(crate) fn map(&mut self, space: Space, range: Range<u64>, mapping: Mapping) {
        if range.is_empty() {
            return;
        }
        let target = self.spaces.entry(space).or_default();
        let keeps_answers = target.keeps_answers(&range, mapping);
        Arc::make_mut(&mut target.mappings).insert(range, mapping);
        if !keeps_answers {
            self.renew_layout(space);
        }
    }

    pub(crate) fn fork(&mut self, parent: Space, child: Space) {
        let parent = self.spaces.entry(parent).or_default();
        parent.layout_is_shared = true;
        let copy = AddressSpace {
            mappings: parent.mappings.clone(),
            missed_pages: BTreeSet::new(),
            ..*parent
        };
        self.spaces.insert(child, copy);
    }

    pub(crate) fn clear(&mut self, space: Space) {
        self.spaces.remove(&space);
    }

    #[inline]
    pub(crate) fn layout(&self, space: Space) -> u64 {
        self.spaces.get(&space).map_or(0, |found| found.layout)
    }

    /// Gives the space a layout that no other has had.
    pub(crate) fn renew_layout(&mut self, space: Space) {
        let target = self.spaces.entry(space).or_default();
        self.last_layout += 1;
        target.layout = self.last_layout;
        target.layout_is_shared = false;
        target.missed_pages.clear();
    }

    /// The image at an address and the offset in it.
    pub(crate) fn find(&mut self, space: Space, address: u64) -> Option<(ImageId, u64)> {
        let space = self.spaces.get_mut(&space)?;
        let found = space.mappings.get(address);
        if found.is_none() && space.missed_pages.len() < MAX_MISSED_PAGES {
            space.missed_pages.insert(address >> PAGE_BITS);
        }
        found.map(|mapping| (mapping.image, address.wrapping_add(mapping.to_offset)))
    }

    /// `None` for a space with nothing in it.
    pub(crate) fn mappings(&self, space: Space) -> Option<&RangeMap<Mapping>> {
        self.spaces.get(&space).map(|found| &*found.mappings).filter(|found| !found.is_empty())
    }
}

impl AddressSpace {
    /// Whether every answer given under this layout still holds once `mapping` is added.
    fn keeps_answers(&self, range: &Range<u64>, mapping: Mapping) -> bool {
        let pages = range.start >> PAGE_BITS..=(range.end - 1) >> PAGE_BITS;
        !self.mappings.is_empty()
            && !self.layout_is_shared
            && self.missed_pages.len() < MAX_MISSED_PAGES
            && self.missed_pages.range(pages).next().is_none()
            && self.mappings.overlapping(range.clone()).all(|(_, old)| old == mapping)
    }
}
