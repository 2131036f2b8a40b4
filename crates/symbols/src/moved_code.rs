//! Recognises a file's code after a loader of huge pages has moved it onto anonymous memory.
//!
//! Recorders see no `munmap`, so anonymous memory at a library's addresses may as well be a JIT's,
//! after the library was unloaded. Only maps that a JIT would not make count as moved code.

use std::ops::Range;

use foldhash::HashMap;

use crate::sources::Sources;
use crate::space::{FileMapping, Mapping};
use crate::{AddressSpace, ImageId, Map};

const HUGE_PAGE: u64 = 2 << 20;
const LARGEST_BASE_PAGE: u64 = 64 << 10;

#[derive(Default)]
pub(crate) struct MovedCode {
    /// The file offsets of each executable segment, for the few images that were asked about.
    code_offsets: HashMap<ImageId, Vec<Range<u64>>>,
}

impl MovedCode {
    /// The file whose code the anonymous `map` holds, if any.
    pub(crate) fn in_anonymous_map(
        &mut self,
        sources: &Sources,
        space: &AddressSpace,
        map: &Map<'_>,
    ) -> Option<FileMapping> {
        let range = &map.range;
        let mut is_hole = true;
        for (_, covered) in space.mappings().overlapping(range.clone()) {
            is_hole = false;
            let Mapping::File(file) = covered else { continue };
            let is_loaded = space.program == Some(file.image) || is_like_moved_code(map);
            if is_loaded && self.is_code(sources, space, file, range) {
                return Some(file);
            }
        }
        // In /proc/PID/maps the move is over, and what is left of the file's map ends here.
        match space.mappings().get(range.start.checked_sub(1)?)? {
            Mapping::File(file) if is_hole && self.is_code(sources, space, file, range) => {
                Some(file)
            }
            _ => None,
        }
    }

    /// The anonymous memory just below the new map of a file, if it holds that file's code.
    pub(crate) fn below_file_map(
        &mut self,
        sources: &Sources,
        space: &AddressSpace,
        map: &Map<'_>,
        file: FileMapping,
    ) -> Option<Range<u64>> {
        let (below, Mapping::Generated(_)) =
            space.mappings().entry(map.range.start.checked_sub(1)?)?
        else {
            return None;
        };
        let could_be_in_file =
            below.end == map.range.start && below.end - below.start <= map.offset;
        (could_be_in_file && self.is_code(sources, space, file, &below)).then_some(below)
    }

    /// Whether the addresses are those of an executable segment, rounded to whole pages.
    fn is_code(
        &mut self,
        sources: &Sources,
        space: &AddressSpace,
        file: FileMapping,
        addresses: &Range<u64>,
    ) -> bool {
        let page = if space.program == Some(file.image) { HUGE_PAGE } else { LARGEST_BASE_PAGE };
        let segments = self.code_offsets.entry(file.image).or_insert_with(|| {
            sources
                .open(file.image)
                .map(|binary| binary.segments.code_offsets())
                .unwrap_or_default()
        });
        segments.iter().any(|offsets| {
            let start = offsets.start.wrapping_sub(file.to_offset);
            let end = offsets.end.wrapping_sub(file.to_offset);
            let overlaps = addresses.start < end && start < addresses.end;
            overlaps
                && start.saturating_sub(addresses.start) < page
                && addresses.end.saturating_sub(end) < page
        })
    }
}

fn is_like_moved_code(map: &Map<'_>) -> bool {
    // perf gives anonymous memory its first address for an offset, and `mremap` keeps that.
    let was_remapped = map.path == b"//anon" && map.offset != 0 && map.offset != map.range.start;
    was_remapped || (map.range.start | map.range.end).is_multiple_of(HUGE_PAGE)
}
