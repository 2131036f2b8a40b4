//! The files, lines and inlined calls in Go's table.

use super::{Func, GoTable, field, word_at};
use crate::elf::Binary;

const PCDATA_INL_TREE_INDEX: usize = 2;
const FUNCDATA_INL_TREE: usize = 3;
const NO_FUNCDATA: usize = u32::MAX as usize;
/// An address is taken for `gofunc` if it leads to sound inlined calls in so many functions.
const FUNCTIONS_TO_CHECK: usize = 32;
/// The compiler's budget keeps real chains far shorter.
const MAX_INLINED: usize = 1000;

/// A function at an address, and the place in it.
pub(super) struct Source<'a> {
    pub(super) function: &'a [u8],
    pub(super) file: Option<&'a [u8]>,
    pub(super) line: Option<u32>,
}

/// The runtime's `inlinedCall`.
struct InlinedCall {
    name_off: usize,
    /// An instruction whose source position is the call's.
    parent_pc: u64,
}

impl GoTable {
    /// The file's bytes from `gofunc` on, which hold the trees of inlined calls.
    pub(super) fn funcdata<'a>(&self, binary: &'a Binary) -> Option<&'a [u8]> {
        let functions = (0..self.header.nfunc).map_while(|index| self.nth_function(index));
        let with_calls: Vec<_> =
            functions.filter(|it| it.inline_tree().is_some()).take(FUNCTIONS_TO_CHECK).collect();
        let follows_name = |name_off: usize| {
            let before = self.header.funcname_offset.saturating_add(name_off) - 1;
            matches!(self.bytes_from(before), Some([0, 1..=u8::MAX, ..]))
        };
        self.module.as_ref()?.gofunc_candidates().iter().find_map(|&address| {
            let offset = usize::try_from(binary.segments.offset_of(address)?).ok()?;
            let funcdata = binary.main.bytes().get(offset..)?;
            let name_of_first = |it: &Func<'_>| Some(it.inlined_call(funcdata, 0)?.name_off);
            let mut names = with_calls.iter().map(name_of_first).collect::<Option<Vec<_>>>()?;
            // The first name is as good as any, but zeros would lead to it too.
            names.retain(|&name_off| name_off > 0);
            (!names.is_empty() && names.into_iter().all(follows_name)).then_some(funcdata)
        })
    }
}

impl Func<'_> {
    /// The innermost inlined function first, and this one last.
    pub(super) fn sources(&self, funcdata: &[u8], mut address: u64) -> Option<Vec<Source<'_>>> {
        let mut sources = Vec::new();
        let indices = self.pcdata(PCDATA_INL_TREE_INDEX).unwrap_or(0);
        while let Some(index @ 0..) = self.value(indices, address) {
            if sources.len() == MAX_INLINED {
                return None;
            }
            let call = self.inlined_call(funcdata, index as usize)?;
            sources.push(self.source(self.table.function_name(call.name_off)?, address));
            address = call.parent_pc;
        }
        sources.push(self.source(self.name()?, address));
        Some(sources)
    }

    /// C that Go's own linker has taken in has no sizes, so nothing in it counts as padding.
    pub(super) fn is_padding(&self, address: u64) -> bool {
        self.field(field::PCSP) != Some(0) && self.frame_size(address).is_none()
    }

    fn source<'a>(&'a self, function: &'a [u8], address: u64) -> Source<'a> {
        let line = self.field(field::PCLN).and_then(|table| self.value(table, address));
        let line = line.and_then(|line| u32::try_from(line).ok()).filter(|&line| line > 0);
        Source { function, file: self.file(address), line }
    }

    /// A function numbers files within its compilation unit.
    fn file(&self, address: u64) -> Option<&[u8]> {
        let Self { table, .. } = self;
        let in_unit = usize::try_from(self.value(self.field(field::PCFILE)?, address)?).ok()?;
        let index = self.field(field::CU_OFFSET)?.checked_add(in_unit)?;
        let name = table.word(table.header.cu_offset.checked_add(index.checked_mul(4)?)?)?;
        table.string(table.header.filetab_offset.checked_add(name)?)
    }

    fn inlined_call(&self, funcdata: &[u8], index: usize) -> Option<InlinedCall> {
        let (size, name_off) = if self.table.header.is_before_1_20 { (20, 12) } else { (16, 4) };
        let call = funcdata.get(self.inline_tree()?..)?.get(index.checked_mul(size)?..)?;
        let parent_pc = self.addresses.start.checked_add(word_at(call, name_off + 4)? as u64)?;
        let name_off = word_at(call, name_off)?;
        self.addresses.contains(&parent_pc).then_some(InlinedCall { name_off, parent_pc })
    }

    /// The offsets of the `pcdata` tables follow the fixed fields.
    fn pcdata(&self, index: usize) -> Option<usize> {
        let exists = index < self.field(field::NPCDATA)?;
        self.field(self.table.header.func_size() + index * 4).filter(|_| exists)
    }

    /// Its offset from `gofunc`. Those of all `funcdata` follow the `pcdata`.
    fn inline_tree(&self) -> Option<usize> {
        if usize::from(self.byte_from_end(field::NFUNCDATA_FROM_END)?) <= FUNCDATA_INL_TREE {
            return None;
        }
        let index = self.field(field::NPCDATA)?.checked_add(FUNCDATA_INL_TREE)?;
        let offset = self.field(index.checked_mul(4)?.checked_add(self.table.header.func_size())?);
        offset.filter(|&offset| offset != NO_FUNCDATA)
    }
}
