//! Names for static data, such as a global lock.

use object::{ObjectSymbol, ObjectSymbolTable, SymbolKind};

use super::Binary;
use super::symbols::{name_of, tables};
use crate::demangle::function_of;
use crate::range_map::RangeMap;

/// One image's variables.
pub(crate) struct Variables {
    /// Each variable's address and the index of its name.
    by_address: RangeMap<(u64, usize)>,
    names: Vec<Box<str>>,
    segment_shifts: Vec<u64>,
}

impl Variables {
    pub(crate) fn of(binary: &Binary) -> Self {
        let mini = binary.mini_debug_info().ok().flatten();
        let files: Vec<_> = binary.files().chain(&mini).filter_map(|file| file.parse()).collect();
        let mut symbols: Vec<_> = tables(&files)
            .iter()
            .flat_map(|table| table.symbols.symbols())
            .filter(|symbol| symbol.kind() == SymbolKind::Data && symbol.section_index().is_some())
            .collect();
        // Later ones cover earlier ones: a part covers the whole, a public name an internal one.
        symbols.sort_by_key(|symbol| (!symbol.size(), symbol.is_global()));
        let mut by_address = RangeMap::default();
        for (index, symbol) in symbols.iter().enumerate() {
            let start = symbol.address();
            by_address.insert(start..start.saturating_add(symbol.size()), (start, index));
        }
        let names = symbols.iter().map(|symbol| name_of(symbol).into()).collect();
        Self { by_address, names, segment_shifts: binary.segments.shifts() }
    }

    /// The variable at a run-time address, and the offset in it. `to_offsets` has, for each map
    /// of the image, what turns its addresses into file offsets; the nearest map comes first.
    pub(crate) fn find(&self, address: u64, to_offsets: &[u64]) -> Option<(String, u64)> {
        // Segments may share a page of the file, so a map's offset does not tell its segment.
        // The right guess explains the other maps too. A lone map is the code's.
        let guesses = |to_offset: u64| {
            self.segment_shifts.iter().map(move |shift| to_offset.wrapping_add(*shift))
        };
        let explained = |guess: &u64| {
            to_offsets.iter().filter(|&&map| guesses(map).any(|other| other == *guess)).count()
        };
        let address = address.wrapping_add(guesses(*to_offsets.first()?).max_by_key(explained)?);
        let (start, index) = self.by_address.get(address)?;
        Some((function_of(&self.names[index]).into_owned(), address - start))
    }
}
