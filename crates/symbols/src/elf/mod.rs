//! ELF files: finding them, and their segments, symbols and frame tables.

mod aliases;
mod binary;
mod cold;
mod contents;
mod file;
mod frames;
pub(crate) mod plt;
mod segments;
mod symbols;
mod variables;
mod vdso;

pub(crate) use self::binary::{Binary, has_dwarf};
pub(crate) use self::contents::Contents;
pub(crate) use self::file::{ElfFile, Section, open_regular};
pub(crate) use self::frames::{Fde, FrameEntry, FrameTables, Reader};
pub(crate) use self::plt::Plt;
pub(crate) use self::segments::Segments;
pub(crate) use self::symbols::{Functions, SortedSymbols};
pub(crate) use self::variables::Variables;
