//! `.gopclntab`, the table that Go's runtime names and unwinds by. Stripping leaves it in.
//!
//! The names are those of `pcHeader` and `_func` in the runtime, since Go 1.18. Addresses are ELF
//! addresses, and the other positions count from the header.

mod module;
mod names;
mod source;

use std::ops::Range;

use gimli::{EndianSlice, LittleEndian, Reader};
use object::Object;

use self::module::Module;
pub(crate) use self::names::complete_names;
use crate::elf::{ElfFile, Section};

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;
/// An external linker merges the table of a position-independent program into the last of these.
const SECTIONS: [&str; 3] = [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"];

/// Where `_func` has its fields.
mod field {
    pub(super) const NAME_OFF: usize = 4;
    pub(super) const PCSP: usize = 16;
    pub(super) const PCFILE: usize = 20;
    pub(super) const PCLN: usize = 24;
    pub(super) const NPCDATA: usize = 28;
    pub(super) const CU_OFFSET: usize = 32;
    /// These two count back from its end.
    pub(super) const FLAG_FROM_END: usize = 3;
    pub(super) const NFUNCDATA_FROM_END: usize = 1;
}

pub(crate) struct GoTable {
    section: Section,
    /// Where the header is in the section.
    start: usize,
    header: Header,
    text_start: u64,
    module: Option<Module>,
}

#[derive(Clone, Copy)]
struct Header {
    is_before_1_20: bool,
    min_lc: u64,
    nfunc: usize,
    /// It is 0 since Go 1.26, and where it is left to the loader.
    text_start: u64,
    funcname_offset: usize,
    cu_offset: usize,
    filetab_offset: usize,
    pctab_offset: usize,
    pcln_offset: usize,
}

/// One function's entry.
pub(crate) struct Func<'a> {
    table: &'a GoTable,
    position: usize,
    /// With the padding after it.
    pub(crate) addresses: Range<u64>,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = EndianSlice::new(bytes, LittleEndian);
        let magic = fields.read_u32().ok().filter(|it| [MAGIC_1_18, MAGIC_1_20].contains(it))?;
        let [0, 0, min_lc @ (1 | 2 | 4), 8] = fields.read_u32().ok()?.to_le_bytes() else {
            return None;
        };
        let mut words = [0; 8];
        for word in &mut words {
            *word = fields.read_u64().ok()?;
        }
        let [nfunc, _, text_start, funcname, cu, filetab, pctab, pcln] = words;
        let within = |word| usize::try_from(word).ok().filter(|it| (1..bytes.len()).contains(it));
        Some(Self {
            is_before_1_20: magic == MAGIC_1_18,
            min_lc: min_lc.into(),
            nfunc: within(nfunc)?,
            text_start,
            funcname_offset: within(funcname)?,
            cu_offset: within(cu)?,
            filetab_offset: within(filetab)?,
            pctab_offset: within(pctab)?,
            pcln_offset: within(pcln)?,
        })
    }

    fn func_size(&self) -> usize {
        if self.is_before_1_20 { 40 } else { 44 }
    }
}

impl GoTable {
    /// `None` unless it is a 64-bit, little-endian file from Go 1.18 or later.
    pub(crate) fn of(file: &ElfFile) -> Option<Self> {
        file.parse()?.section_by_name(".go.buildinfo")?;
        let section = SECTIONS.iter().find_map(|name| file.section(name))?;
        let bytes = section.bytes();
        let mut starts = (0..bytes.len()).step_by(8);
        let (start, header) = starts.find_map(|at| Some((at, Header::parse(&bytes[at..])?)))?;
        let module = Module::find(file, section.address.checked_add(start as u64)?, &header);
        let text_start = module.as_ref().map_or(header.text_start, Module::text);
        let table = Self { section, start, header, text_start, module };
        // A linker that splits a huge text section moves its parts apart, and the offsets are off.
        let end = table.entry(header.nfunc)?;
        let is_whole = table.module.as_ref().is_none_or(|module| module.maxpc() == end);
        (text_start != 0 && is_whole).then_some(table)
    }

    /// A table that stays as it is if the file changes.
    pub(crate) fn copied(self) -> Self {
        Self { section: self.section.copied(), ..self }
    }

    /// `None` for code that is not Go's.
    pub(crate) fn function(&self, address: u64) -> Option<Func<'_>> {
        let (mut low, mut high) = (0, self.header.nfunc);
        if !(self.entry(low)?..self.entry(high)?).contains(&address) {
            return None;
        }
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.entry(middle)? <= address { low = middle } else { high = middle }
        }
        self.nth_function(low)
    }

    fn nth_function(&self, index: usize) -> Option<Func<'_>> {
        let functab = self.header.pcln_offset;
        let position = functab.checked_add(self.word(functab + index * 8 + 4)?)?;
        self.bytes_from(position)?.get(..self.header.func_size())?;
        Some(Func { table: self, position, addresses: self.entry(index)?..self.entry(index + 1)? })
    }

    fn entry(&self, index: usize) -> Option<u64> {
        self.text_start.checked_add(self.word(self.header.pcln_offset + index * 8)? as u64)
    }

    fn function_name(&self, name_off: usize) -> Option<&[u8]> {
        self.string(self.header.funcname_offset.checked_add(name_off)?)
    }

    fn string(&self, position: usize) -> Option<&[u8]> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.bytes_from(position)?).ok()?;
        Some(text.to_bytes()).filter(|text| !text.is_empty())
    }

    fn word(&self, position: usize) -> Option<usize> {
        word_at(self.bytes_from(position)?, 0)
    }

    fn bytes_from(&self, position: usize) -> Option<&[u8]> {
        self.section.bytes()[self.start..].get(position..)
    }
}

impl Func<'_> {
    pub(crate) fn name(&self) -> Option<&[u8]> {
        self.table.function_name(self.field(field::NAME_OFF)?)
    }

    pub(crate) fn flag(&self) -> Option<u8> {
        self.byte_from_end(field::FLAG_FROM_END)
    }

    /// How far the stack pointer is below its value at the entry. `None` in padding.
    pub(crate) fn frame_size(&self, address: u64) -> Option<i64> {
        self.value(self.field(field::PCSP)?, address).map(i64::from)
    }

    /// A `pcvalue` table is a series of changes to a value, each with the length that it holds for.
    fn value(&self, table: usize, address: u64) -> Option<i32> {
        let Header { pctab_offset, min_lc, .. } = self.table.header;
        let bytes = self.table.bytes_from(pctab_offset.checked_add(table)?);
        let mut changes = EndianSlice::new(bytes.filter(|_| table != 0)?, LittleEndian);
        let offset = address.checked_sub(self.addresses.start)?;
        let (mut value, mut end) = (-1i32, 0u64);
        while end <= offset {
            let zigzag = changes.read_uleb128_u32().ok().filter(|&it| it != 0 || end == 0)?;
            value = value.checked_add((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))?;
            end = end.checked_add(u64::from(changes.read_uleb128_u32().ok()?) * min_lc)?;
        }
        Some(value)
    }

    fn field(&self, offset: usize) -> Option<usize> {
        self.table.word(self.position.checked_add(offset)?)
    }

    fn byte_from_end(&self, distance: usize) -> Option<u8> {
        self.table.bytes_from(self.position)?.get(self.table.header.func_size() - distance).copied()
    }
}

fn word_at(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}
