//! The stubs through which a file calls other files' functions.
//!
//! Linkers order and size them differently, so each is named by the slot that it jumps through.

use std::borrow::Cow;

use object::read::elf::{ElfFile, FileHeader, Rel, Rela, SectionHeader};
use object::{Architecture, Object, ObjectSection, ObjectSymbolTable, SymbolIndex};

use super::symbols::{Functions, name_of};
use crate::demangle::unversioned;
use crate::{Named, SourceFrame, demangle};

pub(crate) const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

pub(crate) struct Plt<'file> {
    file: &'file object::File<'file>,
    /// Each section's address and code.
    sections: Vec<(u64, &'file [u8])>,
}

/// What the dynamic linker puts in a slot.
enum Target {
    Symbol(u32),
    /// What the function at this address returns.
    Resolver(u64),
}

impl<'file> Plt<'file> {
    pub(crate) fn new(file: &'file object::File<'file>) -> Self {
        let sections = SECTIONS.iter().filter_map(|name| file.section_by_name(name));
        let sections =
            sections.filter_map(|section| Some((section.address(), section.data().ok()?)));
        Self { file, sections: sections.collect() }
    }

    /// `None` outside the stubs.
    pub(crate) fn name(&self, address: u64, functions: &Functions<'file>) -> Option<Named> {
        let holds =
            |(start, code): &&(u64, &[u8])| address.wrapping_sub(*start) < code.len() as u64;
        let &(start, code) = self.sections.iter().find(holds)?;
        let position = (address - start) as usize;
        let slot = match self.file.architecture() {
            Architecture::X86_64 | Architecture::I386 => self.x86_slot(start, code, position),
            Architecture::Aarch64 => aarch64_slot(start, code, position),
            _ => None,
        };
        let named = slot.and_then(|slot| self.callee(slot, functions)).map(|callee| {
            let name = format!("{}@plt", unversioned(&callee));
            Named::function(SourceFrame::new(&demangle(&name), &name), false)
        });
        Some(named.unwrap_or_default())
    }

    /// A stub has 16 bytes, or 8 if it is only a jump and its padding.
    fn x86_slot(&self, start: u64, code: &[u8], position: usize) -> Option<u64> {
        let is_short = matches!(
            code,
            [0xff, _, _, _, _, _, 0x66, 0x90, ..] | [0xf2, 0xff, _, _, _, _, _, 0x90, ..]
        );
        let size = if is_short { 8 } else { 16 };
        let stub_start = position - position % size;
        let stub = &code[stub_start..code.len().min(stub_start + size)];
        let mut rest = stub;
        loop {
            rest = match *rest {
                // endbr, the bnd prefix, and mold's move of the stub's number to a register.
                [0xf3, 0x0f, 0x1e, _, ..] => &rest[4..],
                [0xf2, ..] => &rest[1..],
                [0x41, 0xbb, _, _, _, _, ..] => &rest[6..],
                [0xb9, _, _, _, _, ..] => &rest[5..],
                [0xff, form @ (0x25 | 0xa3), a, b, c, d, ..] => {
                    let operand = i32::from_le_bytes([a, b, c, d]);
                    let next = stub_start + stub.len() - rest.len() + 6;
                    return self.x86_operand(form, operand, start.wrapping_add(next as u64));
                }
                _ => return None,
            };
        }
    }

    fn x86_operand(&self, form: u8, operand: i32, next_instruction: u64) -> Option<u64> {
        let base = match (self.file.is_64(), form) {
            (true, _) => next_instruction,
            (false, 0x25) => return Some(u64::from(operand as u32)),
            // Relative to ebx, which holds the global offset table's address.
            _ => [".got.plt", ".got"].iter().find_map(|n| self.file.section_by_name(n))?.address(),
        };
        base.checked_add_signed(operand.into())
    }

    fn callee(&self, slot: u64, functions: &Functions<'file>) -> Option<Cow<'file, str>> {
        let target = match self.file {
            object::File::Elf32(file) => target(file, slot),
            object::File::Elf64(file) => target(file, slot),
            _ => None,
        };
        match target? {
            Target::Symbol(index) => {
                let table = self.file.dynamic_symbol_table()?;
                Some(name_of(&table.symbol_by_index(SymbolIndex(index as usize)).ok()?))
            }
            Target::Resolver(address) => functions.indirect_function_at(address),
        }
    }
}

/// A stub is `adrp x16, page; ldr x17, [x16, offset]; ...; br x17`, with `nop`s for padding.
fn aarch64_slot(start: u64, code: &[u8], position: usize) -> Option<u64> {
    const BR_X17: u32 = 0xd61f_0220;
    const LONGEST_STUB: usize = 6;
    let word = |index: usize| Some(u32::from_le_bytes(*code.get(index * 4..)?.first_chunk()?));
    let here = position / 4;
    let branch = (here..here + LONGEST_STUB).find(|&index| word(index) == Some(BR_X17))?;
    let is_adrp_x16 = |&index: &usize| word(index).is_some_and(|w| w & 0x9f00_001f == 0x9000_0010);
    let at = (branch.saturating_sub(LONGEST_STUB)..branch).rev().find(is_adrp_x16)?;
    let (adrp, ldr) = (word(at)?, word(at + 1)?);
    let pages = (adrp >> 5 & 0x7ffff) << 2 | adrp >> 29 & 3;
    let distance = i64::from((pages << 11) as i32 >> 11) << 12;
    let page = (start.wrapping_add(at as u64 * 4) & !0xfff).checked_add_signed(distance)?;
    page.checked_add(u64::from(ldr >> 10 & 0xfff) * 8)
}

/// `Object::dynamic_relocations` leaves out those of a static program.
fn target<Elf: FileHeader>(file: &ElfFile<'_, Elf>, slot: u64) -> Option<Target> {
    let (endian, data) = (file.endian(), file.data());
    // Those for stubs come last, and are few.
    file.elf_section_table().iter().rev().find_map(|section| {
        if let Ok(Some((entries, _))) = section.rela(endian, data) {
            let entry = entries.iter().rfind(|entry| entry.r_offset(endian).into() == slot)?;
            return Some(match entry.r_sym(endian, false) {
                0 => Target::Resolver(entry.r_addend(endian).into() as u64),
                symbol => Target::Symbol(symbol),
            });
        }
        let (entries, _) = section.rel(endian, data).ok()??;
        let entry = entries.iter().rfind(|entry| entry.r_offset(endian).into() == slot)?;
        Some(match entry.r_sym(endian) {
            0 => {
                let word =
                    file.sections().find_map(|section| section.data_range(slot, 4).ok()?)?;
                Target::Resolver(u32::from_le_bytes(*word.first_chunk()?).into())
            }
            symbol => Target::Symbol(symbol),
        })
    })
}
