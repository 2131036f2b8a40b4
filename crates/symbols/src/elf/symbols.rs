//! Which symbol holds an address, across an image's symbol tables.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use object::elf::{SHF_EXECINSTR, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE};
use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, SectionFlags,
    SymbolFlags, SymbolIndex,
};

use super::aliases::{Alias, are_merged, underscores};
use super::cold;
use crate::demangle::function_of;
use crate::{Named, SourceFrame};

/// How many symbols may lie between the start of a function and an address in it.
const MAX_NESTED: usize = 256;

/// The symbols of code. Their names stay in the file until they are wanted.
pub(crate) struct Functions<'file> {
    tables: Vec<Table<'file>>,
    /// By start.
    entries: Arc<Vec<Entry>>,
    cold_owners: ColdOwners,
    /// Go's `main.cold` is a function of its own.
    is_go: bool,
}

/// The order of some files' symbols, which outlasts their maps.
pub(crate) struct SortedSymbols {
    tables: usize,
    entries: Arc<Vec<Entry>>,
    cold_owners: ColdOwners,
}

/// [`cold::owners`], once an address has been in a `.cold` part.
type ColdOwners = Arc<OnceLock<HashMap<u64, u64>>>;

pub(super) struct Table<'file> {
    file: &'file object::File<'file>,
    pub(super) symbols: object::SymbolTable<'file, 'file>,
    /// It lists what is exported, so other functions lie between its symbols.
    only_exports: bool,
}

#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    size: u64,
    table: u32,
    index: u32,
}

/// The symbols that start at one address and hold another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Found {
    start: u64,
    /// The least size with which a symbol holds the address; 0 if none has a size.
    size: u64,
}

/// Every symbol table of these files.
pub(super) fn tables<'file>(files: &'file [object::File<'file>]) -> Vec<Table<'file>> {
    let of_file = |file: &'file object::File<'file>| {
        let both = [(file.symbol_table(), false), (file.dynamic_symbol_table(), true)];
        both.into_iter().filter_map(move |(symbols, only_exports)| {
            Some(Table { file, symbols: symbols?, only_exports })
        })
    };
    files.iter().flat_map(of_file).collect()
}

impl<'file> Functions<'file> {
    /// `sorted` is `None`, or what an earlier call left there for the same files.
    pub(crate) fn reusing(
        files: &'file [object::File<'file>],
        sorted: &mut Option<SortedSymbols>,
    ) -> Self {
        let tables = tables(files);
        // A file that is being overwritten may have failed to parse.
        sorted.take_if(|sorted| sorted.tables != tables.len());
        let sorted = sorted.get_or_insert_with(|| SortedSymbols::of(&tables));
        let (entries, cold_owners) = (Arc::clone(&sorted.entries), Arc::clone(&sorted.cold_owners));
        let is_go = files.iter().any(|file| file.section_by_name(".go.buildinfo").is_some());
        Self { tables, entries, cold_owners, is_go }
    }

    pub(crate) fn is_stripped(&self) -> bool {
        self.tables.iter().all(|table| table.only_exports)
    }

    /// Where functions start. The labels within assembly functions are left out.
    pub(crate) fn starts(&self) -> impl Iterator<Item = u64> {
        let is_label =
            |entry| self.symbol(entry).is_some_and(|it| elf_type(&it) == Some(STT_NOTYPE));
        self.entries.iter().filter(move |&entry| !is_label(entry)).map(|entry| entry.start)
    }

    /// `function_start` tells where the unwind tables say that an address's function starts.
    pub(crate) fn find(
        &self,
        address: u64,
        function_start: impl FnOnce(u64) -> Option<u64>,
    ) -> Option<Found> {
        if let Some(entry) = self.sized_holder(address) {
            let sizes = self.starting_at(entry.start).iter().map(|alias| alias.size);
            let size = sizes.filter(|&size| address - entry.start < size).min()?;
            return Some(Found { start: entry.start, size });
        }
        // Assembly often declares no size. Such a symbol reaches the next one, or the end of its
        // section, unless it is a label in a function or a stripped function may lie between.
        let start = self.up_to(address).last()?.start;
        let labels = self.starting_at(start);
        let in_section = labels.iter().any(|label| self.section_end(label) > Some(address));
        if !in_section || self.sized_holder(start).is_some() {
            return None;
        }
        let is_same_function = match function_start(address) {
            Some(function) => function <= start,
            None => labels.iter().any(|label| !self.tables[label.table as usize].only_exports),
        };
        is_same_function.then_some(Found { start, size: 0 })
    }

    /// The addresses of the symbol with a size that holds `address`.
    #[cfg(feature = "disassembly")]
    pub(crate) fn extent(&self, address: u64) -> Option<std::ops::Range<u64>> {
        self.sized_holder(address).map(|it| it.start..it.start.saturating_add(it.size))
    }

    /// The symbol that starts exactly there, as an indirect function's does.
    pub(super) fn indirect_function_at(&self, address: u64) -> Option<Cow<'file, str>> {
        let symbols = self.starting_at(address).iter().filter_map(|entry| self.symbol(entry));
        let indirect = symbols.filter(|symbol| elf_type(symbol) == Some(STT_GNU_IFUNC));
        indirect.map(|symbol| name_of(&symbol)).min_by_key(|name| (underscores(name), name.clone()))
    }

    pub(crate) fn name(&self, found: Found) -> Named {
        let holders = self.starting_at(found.start).iter().filter(|entry| entry.size >= found.size);
        let aliases: Vec<_> = holders.filter_map(|entry| self.alias(entry)).collect();
        let best = aliases.iter().min_by_key(|alias| alias.rank());
        best.map(|best| Named::function(best.frame.clone(), are_merged(&aliases)))
            .unwrap_or_default()
    }

    /// The address of the function. A `.cold` part has that of the function that it belongs to.
    pub(crate) fn start(&self, found: Found) -> u64 {
        let mut symbols = self.starting_at(found.start).iter().filter_map(|it| self.symbol(it));
        let is_cold = symbols.any(|it| it.name_bytes().ok().and_then(cold::hot_name).is_some());
        if !is_cold || self.is_go {
            return found.start;
        }
        self.cold_owners().get(&found.start).copied().unwrap_or(found.start)
    }

    /// The first call reads every name.
    pub(crate) fn cold_owners(&self) -> &HashMap<u64, u64> {
        self.cold_owners.get_or_init(|| cold::owners(&self.tables))
    }

    fn alias(&self, entry: &Entry) -> Option<Alias> {
        let symbol = self.symbol(entry)?;
        let name = Some(name_of(&symbol)).filter(|name| !name.is_empty())?;
        let is_verbatim = self.is_go && !name.starts_with('_');
        Some(Alias {
            frame: SourceFrame::new(
                &if is_verbatim { name.clone() } else { function_of(&name) },
                &name,
            ),
            is_weak: symbol.is_weak(),
            is_local: symbol.is_local(),
            is_versioned: name.contains('@') || self.tables[entry.table as usize].is_versioned(),
            index: entry.index,
        })
    }

    fn sized_holder(&self, address: u64) -> Option<&Entry> {
        let mut nearest = self.up_to(address).iter().rev().take(MAX_NESTED);
        nearest.find(|entry| address - entry.start < entry.size)
    }

    fn up_to(&self, address: u64) -> &[Entry] {
        &self.entries[..self.entries.partition_point(|entry| entry.start <= address)]
    }

    fn starting_at(&self, start: u64) -> &[Entry] {
        let entries = self.up_to(start);
        &entries[entries.partition_point(|entry| entry.start < start)..]
    }

    fn symbol(&self, entry: &Entry) -> Option<object::Symbol<'file, 'file>> {
        let table = &self.tables[entry.table as usize];
        table.symbols.symbol_by_index(SymbolIndex(entry.index as usize)).ok()
    }

    fn section_end(&self, entry: &Entry) -> Option<u64> {
        let file = self.tables[entry.table as usize].file;
        let section = file.section_by_index(self.symbol(entry)?.section_index()?).ok()?;
        section.address().checked_add(section.size())
    }
}

impl SortedSymbols {
    fn of(tables: &[Table<'_>]) -> Self {
        let mut entries = Vec::new();
        for (number, table) in tables.iter().enumerate() {
            // Bit 0 tells Thumb code from ARM code.
            let mask = if table.file.architecture() == Architecture::Arm { !1 } else { !0 };
            let code = table.symbols.symbols().filter(|symbol| table.is_code(symbol));
            entries.extend(code.map(|symbol| Entry {
                start: symbol.address() & mask,
                size: symbol.size(),
                table: number as u32,
                index: symbol.index().0 as u32,
            }));
        }
        entries.sort_unstable_by_key(|entry| entry.start);
        Self { tables: tables.len(), entries: Arc::new(entries), cold_owners: Arc::default() }
    }
}

impl Table<'_> {
    fn is_versioned(&self) -> bool {
        self.only_exports && self.file.section_by_name(".gnu.version_d").is_some()
    }

    fn is_code(&self, symbol: &object::Symbol<'_, '_>) -> bool {
        let Some(section) = symbol.section_index() else { return false };
        match elf_type(symbol) {
            Some(STT_FUNC | STT_GNU_IFUNC) => true,
            Some(STT_NOTYPE) => {
                let flags = self.file.section_by_index(section).map(|section| section.flags());
                matches!(flags, Ok(SectionFlags::Elf { sh_flags, .. }) if sh_flags.contains(SHF_EXECINSTR))
                    // Not `$x`, `.L1` or `.annobin_f`, which are marks for tools.
                    && !matches!(symbol.name_bytes(), Ok([] | [b'$' | b'.', ..]) | Err(_))
            }
            _ => false,
        }
    }
}

fn elf_type(symbol: &object::Symbol<'_, '_>) -> Option<object::elf::SymbolType> {
    let SymbolFlags::Elf { st_info, .. } = symbol.flags() else { return None };
    Some(st_info.st_type())
}

pub(super) fn name_of<'file>(symbol: &object::Symbol<'file, '_>) -> Cow<'file, str> {
    String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default())
}
