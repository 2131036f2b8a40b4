//! Finds the runtime's `moduledata`, which has the addresses that the table's offsets count from.

use std::ops::Range;

use object::{Object, RelocationTarget};

use super::Header;
use crate::elf::ElfFile;

/// It has a section of its own since Go 1.26.
const SECTIONS: [&str; 3] = [".go.module", ".noptrdata", ".data"];

// Its fields, in words. It starts with the address of the table's header.
const FUNCNAMETAB: usize = 1;
const MAXPC: usize = 21;
const TEXT: usize = 22;
/// `gofunc` is word 38 in Go 1.18 and word 40 since 1.20. Fields come and go before it with no
/// change to the table's magic number.
const AROUND_GOFUNC: Range<usize> = 38..WORDS;
const WORDS: usize = 48;

pub(super) struct Module([u64; WORDS]);

impl Module {
    /// The module whose table is at this address.
    pub(super) fn find(file: &ElfFile, table: u64, header: &Header) -> Option<Self> {
        let names = table.checked_add(header.funcname_offset as u64)?;
        SECTIONS.iter().find_map(|name| {
            let words = relocated_words(file, name)?;
            let start =
                words.windows(2).position(|it| it[0] == table && it[FUNCNAMETAB] == names)?;
            Some(Self(*words[start..].first_chunk()?))
        })
    }

    pub(super) fn text(&self) -> u64 {
        self.0[TEXT]
    }

    pub(super) fn maxpc(&self) -> u64 {
        self.0[MAXPC]
    }

    /// One of these is the address that functions' data count from.
    pub(super) fn gofunc_candidates(&self) -> &[u64] {
        &self.0[AROUND_GOFUNC]
    }
}

/// A section as the loader would leave it at its ELF address. Some linkers write a pointer of a
/// position-independent program only into its relocation.
fn relocated_words(file: &ElfFile, name: &str) -> Option<Vec<u64>> {
    let section = file.section(name)?;
    let (words, _) = section.bytes().as_chunks();
    let mut words: Vec<u64> = words.iter().map(|&word| u64::from_le_bytes(word)).collect();
    let file = file.parse()?;
    for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let index = usize::try_from(address.wrapping_sub(section.address) / 8).ok();
        if let Some(word) = index.and_then(|index| words.get_mut(index))
            && relocation.target() == RelocationTarget::Absolute
            && !relocation.has_implicit_addend()
        {
            *word = relocation.addend() as u64;
        }
    }
    Some(words)
}
