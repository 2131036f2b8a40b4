//! An image's call frame information: `.eh_frame` and `.debug_frame`.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry,
    RunTimeEndian, UnwindSection, Vendor,
};
use object::{Architecture, Object};

use super::binary::Binary;
use super::file::Section;

pub(crate) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
pub(crate) type Fde<'a> = FrameDescriptionEntry<Reader<'a>>;

/// The entry that describes a function's frame, and the section that holds it.
pub(crate) enum FrameEntry<'a> {
    EhFrame(EhFrame<Reader<'a>>, Fde<'a>),
    DebugFrame(DebugFrame<Reader<'a>>, Fde<'a>),
}

pub(crate) struct FrameTables {
    eh_frame_hdr: Option<Section>,
    eh_frame: Option<Table>,
    debug_frame: Option<Table>,
    pub(crate) bases: BaseAddresses,
    endian: RunTimeEndian,
    address_size: u8,
    vendor: Vendor,
}

struct Table {
    section: Section,
    /// Each function's address and the offset of its entry, where the linker made no such index.
    index: OnceLock<Vec<(u64, usize)>>,
}

impl FrameTables {
    pub(crate) fn of(binary: &Binary) -> Self {
        Self::new(binary, |section| section)
    }

    /// Tables that stay as they are if the files change.
    pub(crate) fn copied_from(binary: &Binary) -> Self {
        Self::new(binary, Section::copied)
    }

    fn new(binary: &Binary, keep: fn(Section) -> Section) -> Self {
        let section = |name| binary.files().find_map(|file| file.section(name)).map(keep);
        let table = |name| section(name).map(|section| Table { section, index: OnceLock::new() });
        let (eh_frame_hdr, eh_frame) = (section(".eh_frame_hdr"), table(".eh_frame"));
        let bases = BaseAddresses::default()
            .set_eh_frame_hdr(eh_frame_hdr.as_ref().map_or(0, |section| section.address))
            .set_eh_frame(eh_frame.as_ref().map_or(0, |table| table.section.address));
        let file = binary.main.parse();
        let is = |test: fn(&object::File<'_>) -> bool| file.as_ref().is_some_and(test);
        let is_aarch64 = is(|file| file.architecture() == Architecture::Aarch64);
        Self {
            eh_frame_hdr,
            eh_frame,
            debug_frame: table(".debug_frame"),
            bases,
            endian: if is(|file| file.is_little_endian()) {
                RunTimeEndian::Little
            } else {
                RunTimeEndian::Big
            },
            address_size: if is(|file| file.is_64()) { 8 } else { 4 },
            vendor: if is_aarch64 { Vendor::AArch64 } else { Vendor::Default },
        }
    }

    pub(crate) fn function_start(&self, address: u64) -> Option<u64> {
        Some(self.function(address)?.start)
    }

    /// The addresses of the entry that describes `address`.
    pub(crate) fn function(&self, address: u64) -> Option<Range<u64>> {
        let (FrameEntry::EhFrame(_, fde) | FrameEntry::DebugFrame(_, fde)) = self.entry(address)?;
        Some(fde.initial_address()..fde.end_address())
    }

    /// The addresses of the entry that precedes, in its section, the one for `address`.
    pub(crate) fn function_described_before(&self, address: u64) -> Option<Range<u64>> {
        let fde = match self.entry(address)? {
            FrameEntry::EhFrame(section, fde) => entry_before(&section, &self.bases, fde.offset()),
            FrameEntry::DebugFrame(section, fde) => {
                entry_before(&section, &self.bases, fde.offset())
            }
        }?;
        Some(fde.initial_address()..fde.end_address())
    }

    pub(crate) fn entry(&self, address: u64) -> Option<FrameEntry<'_>> {
        self.in_eh_frame(address).or_else(|| self.in_debug_frame(address))
    }

    fn in_eh_frame(&self, address: u64) -> Option<FrameEntry<'_>> {
        let table = self.eh_frame.as_ref()?;
        let mut section = EhFrame::new(table.section.bytes(), self.endian);
        section.set_address_size(self.address_size);
        section.set_vendor(self.vendor);
        let header = self.eh_frame_hdr.as_ref().and_then(|header| {
            EhFrameHdr::new(header.bytes(), self.endian).parse(&self.bases, self.address_size).ok()
        });
        let fde = match header.as_ref().and_then(|header| header.table()) {
            Some(index) => {
                index.fde_for_address(&section, &self.bases, address, EhFrame::cie_from_offset).ok()
            }
            None => table.find(&section, &self.bases, address),
        };
        Some(FrameEntry::EhFrame(section, fde?))
    }

    fn in_debug_frame(&self, address: u64) -> Option<FrameEntry<'_>> {
        let table = self.debug_frame.as_ref()?;
        let mut section = DebugFrame::new(table.section.bytes(), self.endian);
        section.set_address_size(self.address_size);
        section.set_vendor(self.vendor);
        Some(FrameEntry::DebugFrame(section, table.find(&section, &self.bases, address)?))
    }
}

fn entry_before<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
) -> Option<Fde<'a>> {
    let mut entries = section.entries(bases);
    let mut previous = None;
    while let Ok(Some(entry)) = entries.next() {
        match entry {
            CieOrFde::Fde(partial) if partial.offset() < offset => previous = Some(partial),
            CieOrFde::Fde(_) => break,
            CieOrFde::Cie(_) => {}
        }
    }
    previous?.parse(S::cie_from_offset).ok()
}

impl Table {
    fn find<'a, S: UnwindSection<Reader<'a>>>(
        &self,
        section: &S,
        bases: &BaseAddresses,
        address: u64,
    ) -> Option<Fde<'a>> {
        let index = self.index.get_or_init(|| {
            let mut index = Vec::new();
            let mut entries = section.entries(bases);
            while let Ok(Some(entry)) = entries.next() {
                // The entries of functions that the linker dropped stay, at address 0.
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(fde) = partial.parse(S::cie_from_offset)
                    && fde.initial_address() != 0
                {
                    index.push((fde.initial_address(), fde.offset()));
                }
            }
            index.sort_unstable();
            index
        });
        let &(_, offset) = index[..index.partition_point(|&(start, _)| start <= address)].last()?;
        let fde = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
        fde.contains(address).then_some(fde)
    }
}
