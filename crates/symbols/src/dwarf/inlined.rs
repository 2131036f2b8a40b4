//! The inlined calls around each address, from one pass over a unit's entries.
//!
//! The entries nest as deeply as the program's templates do, so nothing here is recursive. That
//! rules out the addr2line crate, which recurses once for each level of inlining.

use gimli::{Abbreviation, AttributeValue, DebuggingInformationEntry, UnitOffset, UnitRef};

use super::addresses::{next_range, positions_in};
use super::files::Reader;
use super::lines::Position;

/// The functions and inlined calls of one unit that hold wanted addresses.
pub(super) struct Calls {
    pub(super) all: Vec<Call>,
    /// For each address, the index of the innermost.
    pub(super) innermost: Vec<Option<usize>>,
}

/// An inlined call, or the function that holds it.
pub(super) struct Call {
    pub(super) entry: UnitOffset,
    /// The index of what it was inlined into; `None` for a function that was not inlined.
    pub(super) caller: Option<usize>,
    /// Where the caller makes the call.
    pub(super) site: Position,
}

/// A function or inlined call whose children are being read.
struct Open {
    depth: isize,
    /// `None` if it holds no wanted address, and so neither do the calls in it.
    call: Option<usize>,
}

impl Calls {
    /// `addresses` are ascending.
    pub(super) fn find(unit: UnitRef<'_, Reader<'_>>, addresses: &[u64]) -> gimli::Result<Self> {
        let mut calls = Self { all: Vec::new(), innermost: vec![None; addresses.len()] };
        let mut open: Vec<Open> = Vec::new();
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let (depth, offset) = (entries.next_depth(), entries.next_offset());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            while open.last().is_some_and(|outer| outer.depth >= depth) {
                open.pop();
            }
            let is_function = abbreviation.tag() == gimli::DW_TAG_subprogram;
            if !is_function && abbreviation.tag() != gimli::DW_TAG_inlined_subroutine {
                entries.skip_attributes(abbreviation.attributes())?;
                continue;
            }
            let caller = if is_function { None } else { open.last().and_then(|outer| outer.call) };
            let mut call = None;
            if (is_function || caller.is_some()) && has_code(abbreviation) {
                let mut attributes = Vec::new();
                entries.read_attributes(abbreviation.attributes(), &mut attributes)?;
                let (tag, has_children) = (abbreviation.tag(), abbreviation.has_children());
                let entry = DebuggingInformationEntry::new(tag, has_children, attributes, offset);
                call = calls.add(unit, &entry, caller, addresses)?;
            } else {
                entries.skip_attributes(abbreviation.attributes())?;
            }
            open.push(Open { depth, call });
        }
        Ok(calls)
    }

    /// Gives the entry those addresses of its `caller` that it covers, and an index if there are any.
    fn add<'data>(
        &mut self,
        unit: UnitRef<'_, Reader<'data>>,
        entry: &DebuggingInformationEntry<Reader<'data>>,
        caller: Option<usize>,
        addresses: &[u64],
    ) -> gimli::Result<Option<usize>> {
        let index = self.all.len();
        let mut holds_any = false;
        let mut ranges = unit.die_ranges(entry)?;
        while let Some(range) = next_range(&mut ranges)? {
            for innermost in &mut self.innermost[positions_in(addresses, &range)] {
                if *innermost == caller {
                    *innermost = Some(index);
                    holds_any = true;
                }
            }
        }
        if holds_any {
            self.all.push(Call { entry: entry.offset(), caller, site: call_site(unit, entry) });
        }
        Ok(holds_any.then_some(index))
    }
}

/// Most entries of functions are declarations.
fn has_code(abbreviation: &Abbreviation) -> bool {
    let mut names = abbreviation.attributes().iter().map(|attribute| attribute.name());
    names.any(|name| name == gimli::DW_AT_low_pc || name == gimli::DW_AT_ranges)
}

fn call_site(
    unit: UnitRef<'_, Reader<'_>>,
    entry: &DebuggingInformationEntry<Reader<'_>>,
) -> Position {
    let file = match entry.attr_value(gimli::DW_AT_call_file) {
        // Before DWARF 5, file 0 means that there is none.
        Some(AttributeValue::FileIndex(index)) if index > 0 || unit.header.version() >= 5 => {
            Some(index)
        }
        _ => None,
    };
    let line = entry.attr_value(gimli::DW_AT_call_line).and_then(|line| line.udata_value());
    Position { file, line: line.and_then(|line| line.try_into().ok()).filter(|&line| line != 0) }
}
