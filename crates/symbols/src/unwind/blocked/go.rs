//! The table of functions that Go's runtime unwinds by. Stripping leaves it in the program.
//!
//! The names are those of `pcHeader` and `_func` in the runtime, since Go 1.18.

use std::ops::Range;

use gimli::{EndianSlice, LittleEndian, Reader};

use crate::elf::{ElfFile, Section};
use crate::unwind::registers::Arch;
use crate::unwind::rule::{Formula, Frame, Rule};

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;
/// The function is the first of a goroutine or a thread.
const FLAG_TOP_FRAME: u8 = 1;
/// It switches to another stack.
const FLAG_SP_WRITE: u8 = 2;

pub(super) struct GoTable {
    section: Section,
    min_lc: u64,
    nfunc: usize,
    text_start: u64,
    funcname_offset: usize,
    pctab_offset: usize,
    pcln_offset: usize,
    flag_offset: usize,
}

impl GoTable {
    pub(super) fn of(file: &ElfFile) -> Option<Self> {
        let names = [".gopclntab", ".data.rel.ro.gopclntab"];
        let section = names.iter().find_map(|name| file.section(name))?.copied();
        let mut header = EndianSlice::new(section.bytes(), LittleEndian);
        let flag_offset = match header.read_u32().ok()? {
            MAGIC_1_18 => 37,
            MAGIC_1_20 => 41,
            _ => return None,
        };
        let [_, _, min_lc, _] = header.read_u32().ok()?.to_le_bytes();
        let mut words = [0; 8];
        for word in &mut words {
            *word = header.read_u64().ok()?;
        }
        let [nfunc, _, text_start, funcname_offset, _, _, pctab_offset, pcln_offset] = words;
        let index = |word| u32::try_from(word).ok().map(|word| word as usize);
        let mut table = Self {
            min_lc: min_lc.into(),
            nfunc: index(nfunc)?,
            text_start,
            funcname_offset: index(funcname_offset)?,
            pctab_offset: index(pctab_offset)?,
            pcln_offset: index(pcln_offset)?,
            flag_offset,
            section,
        };
        if text_start == 0 {
            // The start is left to the loader. It is the section's, if Go's code fills that.
            let text = file.section(".text")?;
            let rest = (text.bytes().len() as u64).checked_sub(table.entry(table.nfunc)?)?;
            table.text_start = (rest < 64).then_some(text.address)?;
        }
        Some(table)
    }

    pub(super) fn function(&self, address: u64) -> Option<Range<u64>> {
        let index = self.index_of(address)?;
        Some(self.entry(index)?..self.entry(index + 1)?)
    }

    /// `None` for code that is not Go's.
    pub(super) fn rule(&self, arch: Arch, address: u64) -> Option<Rule> {
        let index = self.index_of(address)?;
        let func = self.pcln_offset + self.word(self.pcln_offset + index * 8 + 4)?;
        let flag = *self.section.bytes().get(func + self.flag_offset)?;
        let name = self.section.bytes().get(self.funcname_offset + self.word(func + 4)?..)?;
        // `mcall` has parked its goroutine, so nothing of that is on the thread any more.
        if flag & FLAG_TOP_FRAME != 0 || name.starts_with(b"runtime.mcall\0") {
            return Some(Rule::Outermost);
        }
        if flag & FLAG_SP_WRITE != 0 {
            return Some(Rule::Missing);
        }
        let size = self.frame_size(self.word(func + 16)?, address - self.entry(index)?)?;
        let mut frame = Frame::at_entry(arch);
        frame.computed.push((arch.frame_pointer(), Formula::Unknown));
        let pushed_by_call = if arch == Arch::X86_64 { 8 } else { 0 };
        frame.cfa = Formula::Register(arch.stack_pointer(), size + pushed_by_call);
        if arch == Arch::Aarch64 && size > 0 {
            frame.saved.push((arch.return_address(), -size));
        }
        Some(Rule::Frame(frame))
    }

    /// The `pcsp` table is a series of changes to the size, each with the length that it holds for.
    fn frame_size(&self, pcsp: usize, offset: u64) -> Option<i64> {
        let bytes = self.section.bytes().get(self.pctab_offset + pcsp..).filter(|_| pcsp != 0)?;
        let mut table = EndianSlice::new(bytes, LittleEndian);
        let (mut size, mut end) = (-1i32, 0u64);
        while end <= offset {
            let zigzag = table.read_uleb128_u32().ok().filter(|&change| change != 0 || end == 0)?;
            size = size.checked_add((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))?;
            end = end.checked_add(u64::from(table.read_uleb128_u32().ok()?) * self.min_lc)?;
        }
        Some(size.into())
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let (mut low, mut high) = (0, self.nfunc);
        if !(self.entry(low)?..self.entry(high)?).contains(&address) {
            return None;
        }
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.entry(middle)? <= address { low = middle } else { high = middle }
        }
        Some(low)
    }

    fn entry(&self, index: usize) -> Option<u64> {
        self.text_start.checked_add(self.word(self.pcln_offset + index * 8)? as u64)
    }

    fn word(&self, offset: usize) -> Option<usize> {
        Some(u32::from_le_bytes(*self.section.bytes().get(offset..)?.first_chunk()?) as usize)
    }
}
