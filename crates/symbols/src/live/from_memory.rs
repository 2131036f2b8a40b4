//! Makes an ELF file of what a process has loaded of one.
//!
//! That is the build id, the code, the unwind tables and the exported symbols. The section headers
//! are not loaded, so new ones are made from the program headers and the dynamic table.

use std::fs::File;
use std::os::unix::fs::FileExt;

use object::elf::{self, SectionFlags, SectionType, SymbolSection};
use object::read::elf::{FileHeader, GnuHashTable, HashTable, ProgramHeader};
use object::{NativeEndian, U16, U32, U64, pod};

type Header = elf::FileHeader64<NativeEndian>;
type Segment = elf::ProgramHeader64<NativeEndian>;
type Section = elf::SectionHeader64<NativeEndian>;
type Symbol = elf::Sym64<NativeEndian>;

const ENDIAN: NativeEndian = NativeEndian {};
const MAX_SIZE: u64 = 512 << 20;

struct Rebuilt {
    bytes: Vec<u8>,
    /// The loadable segments. The section of each has its position here, plus 1.
    loads: Vec<Segment>,
    sections: Vec<Section>,
    section_names: Vec<u8>,
}

/// `start` is the address of the file's first byte in `memory`.
pub(super) fn rebuild(memory: &File, start: u64) -> Option<Vec<u8>> {
    let mut first_page = [0; 4096];
    memory.read_exact_at(&mut first_page, start).ok()?;
    let header = Header::parse(&first_page[..]).ok().filter(|header| header.endian().is_ok())?;
    let segments = header.program_headers(ENDIAN, &first_page[..]).ok()?;
    let of_type = |kind| segments.iter().filter(move |segment| segment.p_type(ENDIAN) == kind);
    let loads: Vec<Segment> = of_type(elf::PT_LOAD).copied().collect();
    let first = loads.first()?;
    let bias = start.wrapping_sub(first.p_vaddr(ENDIAN).wrapping_sub(first.p_offset(ENDIAN)));

    let ends = loads.iter().map(|it| it.p_offset(ENDIAN).saturating_add(it.p_filesz(ENDIAN)));
    let mut bytes = vec![0; ends.max().filter(|&size| size <= MAX_SIZE)? as usize];
    // The program's data is none of our business.
    let constant =
        of_type(elf::PT_LOAD).filter(|segment| !segment.p_flags(ENDIAN).contains(elf::PF_W));
    for segment in constant.chain(of_type(elf::PT_DYNAMIC)) {
        let (offset, size) = segment.file_range(ENDIAN);
        let part = bytes.get_mut(offset as usize..)?.get_mut(..size as usize)?;
        memory.read_exact_at(part, bias.wrapping_add(segment.p_vaddr(ENDIAN))).ok()?;
    }

    let mut copy = Rebuilt { bytes, loads, sections: Vec::new(), section_names: Vec::new() };
    copy.add("", elf::SHT_NULL, 0, 0, 0);
    for segment in of_type(elf::PT_LOAD) {
        let address = segment.p_vaddr(ENDIAN);
        let (offset, size) = segment.file_range(ENDIAN);
        if segment.p_flags(ENDIAN).contains(elf::PF_X) {
            let section = copy.add(".text", elf::SHT_PROGBITS, address, offset, size);
            section.sh_flags.set(ENDIAN, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
        } else {
            copy.add(".bss", elf::SHT_NOBITS, address, offset, segment.p_memsz(ENDIAN));
        }
    }
    for notes in of_type(elf::PT_NOTE) {
        let (address, size) = (notes.p_vaddr(ENDIAN), notes.p_filesz(ENDIAN));
        if let Some(section) = copy.add_loaded(".note", elf::SHT_NOTE, address, size) {
            section.sh_addralign = notes.p_align;
        }
    }
    if let Some(index) = of_type(elf::PT_GNU_EH_FRAME).next() {
        copy.add_unwind_tables(index);
    }
    if let Some(dynamic) = of_type(elf::PT_DYNAMIC).next() {
        copy.add_symbols(dynamic, bias);
    }
    copy.finish()
}

impl Rebuilt {
    fn add_unwind_tables(&mut self, index: &Segment) -> Option<()> {
        let (address, size) = (index.p_vaddr(ENDIAN), index.p_filesz(ENDIAN));
        let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(address);
        let header =
            gimli::EhFrameHdr::new(self.bytes_from(address)?, gimli::NativeEndian::default());
        let tables = header.parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()?;
        // Nothing tells their size, but they have an end mark and an index.
        let rest = self.bytes_from(tables)?.len() as u64;
        self.add_loaded(".eh_frame_hdr", elf::SHT_PROGBITS, address, size)?;
        self.add_loaded(".eh_frame", elf::SHT_PROGBITS, tables, rest).map(drop)
    }

    fn add_symbols(&mut self, dynamic: &Segment, bias: u64) -> Option<()> {
        let entries = dynamic.dynamic(ENDIAN, &self.bytes[..]).ok()??;
        let value = |tag| {
            let entry = entries.iter().find(|entry| entry.d_tag.get(ENDIAN) == tag)?;
            Some(entry.d_val.get(ENDIAN))
        };
        // glibc adds the bias to these entries, and musl does not.
        let address = |tag| value(tag).map(|value| value.checked_sub(bias).unwrap_or(value));
        let count = match address(elf::DT_GNU_HASH) {
            Some(table) => GnuHashTable::<Header>::parse(ENDIAN, self.bytes_from(table)?)
                .ok()?
                .symbol_table_length(ENDIAN)?,
            None => HashTable::<Header>::parse(ENDIAN, self.bytes_from(address(elf::DT_HASH)?)?)
                .ok()?
                .symbol_table_length(),
        };
        let (symbols, names) = (address(elf::DT_SYMTAB)?, address(elf::DT_STRTAB)?);
        let names_size = value(elf::DT_STRSZ)?;

        let offset = self.offset_of(symbols)? as usize;
        let table =
            pod::slice_from_bytes_mut::<Symbol>(self.bytes.get_mut(offset..)?, count as usize);
        for symbol in table.ok()?.0 {
            let address = symbol.st_value.get(ENDIAN);
            let holds =
                |it: &Segment| address.wrapping_sub(it.p_vaddr(ENDIAN)) < it.p_memsz(ENDIAN);
            let section = match self.loads.iter().position(holds) {
                Some(load) if symbol.st_shndx.get(ENDIAN).index().is_some() => load as u16 + 1,
                _ => 0,
            };
            symbol.st_shndx.set(ENDIAN, SymbolSection(section));
        }
        let names_section = self.sections.len() as u32;
        self.add_loaded(".dynstr", elf::SHT_STRTAB, names, names_size)?;
        let size = u64::from(count) * size_of::<Symbol>() as u64;
        let section = self.add_loaded(".dynsym", elf::SHT_DYNSYM, symbols, size)?;
        section.sh_link.set(ENDIAN, names_section);
        Some(())
    }

    fn finish(mut self) -> Option<Vec<u8>> {
        let (index, offset) = (self.sections.len() as u16, self.bytes.len() as u64);
        let size = (self.section_names.len() + ".shstrtab\0".len()) as u64;
        self.add(".shstrtab", elf::SHT_STRTAB, 0, offset, size);
        self.bytes.extend(&self.section_names);
        let table_offset = self.bytes.len().next_multiple_of(8);
        self.bytes.resize(table_offset, 0);
        self.bytes.extend(pod::bytes_of_slice(&self.sections));

        let (header, _) = pod::from_bytes_mut::<Header>(&mut self.bytes).ok()?;
        header.e_shoff.set(ENDIAN, table_offset as u64);
        header.e_shentsize.set(ENDIAN, size_of::<Section>() as u16);
        header.e_shnum.set(ENDIAN, index + 1);
        header.e_shstrndx = U16::new(ENDIAN, SymbolSection(index));
        Some(self.bytes)
    }

    fn add_loaded(
        &mut self,
        name: &str,
        kind: SectionType,
        address: u64,
        size: u64,
    ) -> Option<&mut Section> {
        let offset = self.offset_of(address)?;
        Some(self.add(name, kind, address, offset, size))
    }

    fn add(
        &mut self,
        name: &str,
        kind: SectionType,
        address: u64,
        offset: u64,
        size: u64,
    ) -> &mut Section {
        let index = self.sections.len();
        self.sections.push(Section {
            sh_name: U32::new(ENDIAN, self.section_names.len() as u32),
            sh_type: U32::new(ENDIAN, kind),
            sh_flags: U64::new(ENDIAN, SectionFlags(0)),
            sh_addr: U64::new(ENDIAN, address),
            sh_offset: U64::new(ENDIAN, offset),
            sh_size: U64::new(ENDIAN, size),
            sh_link: U32::new(ENDIAN, 0),
            sh_info: U32::new(ENDIAN, 0),
            sh_addralign: U64::new(ENDIAN, 1),
            sh_entsize: U64::new(ENDIAN, 0),
        });
        self.section_names.extend(name.bytes().chain([0]));
        &mut self.sections[index]
    }

    /// The bytes from `address` to the end of its segment.
    fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let (offset, size) = self.segment_of(address)?.file_range(ENDIAN);
        self.bytes.get(self.offset_of(address)? as usize..(offset + size) as usize)
    }

    fn offset_of(&self, address: u64) -> Option<u64> {
        let segment = self.segment_of(address)?;
        Some(segment.p_offset(ENDIAN) + address.wrapping_sub(segment.p_vaddr(ENDIAN)))
    }

    fn segment_of(&self, address: u64) -> Option<&Segment> {
        self.loads.iter().find(|it| address.wrapping_sub(it.p_vaddr(ENDIAN)) < it.p_filesz(ENDIAN))
    }
}
