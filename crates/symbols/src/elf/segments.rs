//! From file offsets to the addresses that symbols and DWARF use.

use std::ops::Range;

use object::{Object, ObjectSegment};

/// A file's loadable segments.
#[derive(Clone, Debug, Default)]
pub(crate) struct Segments(Vec<Segment>);

#[derive(Clone, Copy, Debug)]
struct Segment {
    offset: u64,
    file_size: u64,
    address: u64,
    memory_size: u64,
    alignment: u64,
    is_code: bool,
}

impl Segments {
    pub(crate) fn of(file: &object::File<'_>) -> Self {
        let segments = file.segments().map(|segment| Segment {
            offset: segment.file_range().0,
            file_size: segment.file_range().1,
            address: segment.address(),
            memory_size: segment.size(),
            alignment: segment.align().max(1),
            is_code: segment.permissions().executable(),
        });
        let mut segments = Self(segments.collect());
        let has_code = file
            .section_by_name(".text")
            .is_none_or(|text| object::ObjectSection::file_range(&text).is_some());
        let is_emptied = |s: &Segment| s.is_code && s.file_size < s.memory_size;
        if !has_code && segments.0.iter().any(is_emptied) {
            segments.restore_offsets();
        }
        segments
    }

    /// `objcopy --only-keep-debug` keeps the addresses but not the offsets. Linkers put each
    /// segment at the first free offset that equals its address modulo its alignment.
    fn restore_offsets(&mut self) {
        let mut free = 0u64;
        for segment in &mut self.0 {
            let padding = segment.address.wrapping_sub(free) % segment.alignment;
            segment.offset = free.saturating_add(padding);
            segment.file_size = segment.memory_size;
            free = segment.offset.saturating_add(segment.file_size);
        }
    }

    /// The address of the first segment.
    pub(crate) fn start(&self) -> u64 {
        self.0.first().map_or(0, |segment| segment.address)
    }

    pub(crate) fn address_of(&self, offset: u64) -> Option<u64> {
        self.0.iter().find_map(|segment| {
            let within = offset.checked_sub(segment.offset).filter(|&at| at < segment.file_size)?;
            segment.address.checked_add(within)
        })
    }

    pub(crate) fn offset_of(&self, address: u64) -> Option<u64> {
        self.0.iter().find_map(|segment| {
            let within =
                address.checked_sub(segment.address).filter(|&at| at < segment.file_size)?;
            segment.offset.checked_add(within)
        })
    }

    /// The addresses of the executable segment that holds `address`.
    pub(crate) fn code_around(&self, address: u64) -> Option<Range<u64>> {
        let code = self.0.iter().filter(|segment| segment.is_code);
        code.map(|segment| segment.address..segment.address.saturating_add(segment.file_size))
            .find(|addresses| addresses.contains(&address))
    }

    /// The file offsets of each executable segment.
    pub(crate) fn code_offsets(&self) -> Vec<Range<u64>> {
        let code = self.0.iter().filter(|segment| segment.is_code);
        code.map(|segment| segment.offset..segment.offset.saturating_add(segment.file_size))
            .collect()
    }

    /// For each segment, what turns its offsets into addresses when added. Code comes last.
    pub(crate) fn shifts(&self) -> Vec<u64> {
        let mut segments = self.0.clone();
        segments.sort_by_key(|segment| segment.is_code);
        segments.iter().map(|segment| segment.address.wrapping_sub(segment.offset)).collect()
    }
}
