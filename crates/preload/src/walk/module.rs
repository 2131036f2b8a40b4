//! A loaded ELF file, and checked access to its memory.

use core::ffi::CStr;
use core::ops::Range;
use core::slice;

use crate::layout::Segment;

/// A loaded ELF file. Its memory is borrowed from the dynamic linker.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Module {
    /// What is added to the file's addresses.
    pub bias: u64,
    /// The name that it was loaded by; empty for the executable.
    pub name: &'static CStr,
    /// Its program headers.
    pub segments: &'static [Segment],
}

impl Module {
    /// # Safety
    /// Its readable `PT_LOAD` segments must be mapped at `bias` while the result is in use.
    pub unsafe fn new(bias: u64, name: &'static CStr, segments: &'static [Segment]) -> Self {
        Self { bias, name, segments }
    }

    /// From its first mapped address to its last.
    pub fn range(&self) -> Range<u64> {
        let loaded = self.segments.iter().filter(|segment| segment.is_loaded());
        let ranges = loaded.map(|segment| segment.range(self.bias));
        ranges.reduce(|first, last| first.start..last.end).unwrap_or(0..0)
    }

    /// The loaded segment that holds `address`. The kernel leaves the gaps between the segments of
    /// the program and of the dynamic linker unmapped, so other modules can lie in those.
    pub fn segment_around(&self, address: u64) -> Option<Range<u64>> {
        let loaded = self.segments.iter().filter(|segment| segment.is_loaded());
        loaded.map(|segment| segment.range(self.bias)).find(|range| range.contains(&address))
    }

    /// The GNU build id; empty if there is none.
    pub fn build_id(&self) -> &'static [u8] {
        const NT_GNU_BUILD_ID: usize = 3;
        self.note(c"GNU", NT_GNU_BUILD_ID).unwrap_or_default()
    }

    /// The content of the first note with this owner and type.
    pub(crate) fn note(&self, owner: &CStr, kind: usize) -> Option<&'static [u8]> {
        let mut notes = self.segments.iter().filter(|segment| segment.p_type == Segment::PT_NOTE);
        notes.find_map(|notes| {
            find_note(self.content(notes)?, if notes.p_align == 8 { 8 } else { 4 }, owner, kind)
        })
    }

    /// The first program header of a type.
    pub(crate) fn segment(&self, p_type: u32) -> Option<&'static Segment> {
        self.segments.iter().find(|segment| segment.p_type == p_type)
    }

    /// The `PT_LOAD` segment that holds `address`.
    pub(crate) fn segment_at(&self, address: u64) -> Option<&'static Segment> {
        let mut loaded = self.segments.iter().filter(|segment| segment.is_loaded());
        loaded.find(|segment| segment.range(self.bias).contains(&address))
    }

    /// The bytes from `address` to the end of its segment, if that is readable.
    pub(crate) fn bytes_from(&self, address: u64) -> Option<&'static [u8]> {
        let segment = self.segment_at(address).filter(|segment| segment.is_readable())?;
        let length = segment.range(self.bias).end - address;
        // SAFETY: the segment is mapped while the module is loaded.
        Some(unsafe { slice::from_raw_parts(address as *const u8, length as usize) })
    }

    /// The bytes of a segment that lies within a mapped one.
    pub(crate) fn content(&self, segment: &Segment) -> Option<&'static [u8]> {
        self.bytes_from(segment.range(self.bias).start)?.get(..segment.p_memsz as usize)
    }

    pub(super) fn eh_frame_hdr(&self) -> Option<&'static [u8]> {
        self.content(self.segment(Segment::PT_GNU_EH_FRAME)?)
    }
}

fn find_note<'a>(mut notes: &'a [u8], align: usize, owner: &CStr, kind: usize) -> Option<&'a [u8]> {
    loop {
        let word = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let name_end = 12 + word(0)?;
        let start = name_end.next_multiple_of(align);
        let end = start + word(4)?;
        if word(8)? == kind && notes.get(12..name_end)? == owner.to_bytes_with_nul() {
            return notes.get(start..end);
        }
        notes = notes.get(end.next_multiple_of(align)..)?;
    }
}
