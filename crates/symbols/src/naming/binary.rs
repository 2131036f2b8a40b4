//! Names from an ELF file: functions from its symbols, lines from its DWARF.

use std::cell::LazyCell;
use std::path::PathBuf;

use super::memo::{Memo, SymbolsMemo};
use crate::build_id::hex;
use crate::elf::{Binary, ElfFile, FrameTables, Functions, Plt};
use crate::named::Naming;
use crate::search::Finder;
use crate::threads::Threads;
use crate::{Detail, Named, Unnamed, Warning, dwarf};

/// What is kept of a binary once its files are closed.
pub(super) struct BinaryFacts {
    pub(super) build_id: Vec<u8>,
    recorded_path: PathBuf,
    is_rust: bool,
}

/// Names the ascending file `offsets` of a binary.
pub(super) fn name(
    finder: &Finder,
    binary: &Binary,
    offsets: &[u64],
    detail: Detail,
    memo: &mut Memo,
    threads: Threads,
) -> Naming {
    memo.use_for(binary);
    let addresses: Vec<_> = offsets.iter().map(|&at| binary.segments.address_of(at)).collect();
    let mut by_symbols = || name_by_symbols(binary, &addresses, &mut memo.symbols);
    if detail == Detail::Functions {
        return by_symbols();
    }
    let in_segments = addresses.iter().flatten().copied().collect();
    let by_dwarf = || dwarf::read(finder, binary, in_segments, &mut memo.dwarf, threads);
    let (mut naming, mut lines) = threads.join(by_symbols, by_dwarf);
    for (named, address) in naming.names.iter_mut().zip(addresses) {
        if let Some(source) = address.and_then(|address| lines.sources.remove(&address)) {
            source.add_to(named);
        }
    }
    naming.warnings.extend(lines.warnings);
    naming
}

/// Does the part of the work on symbols that is the same for all offsets.
pub(super) fn prepare(binary: &Binary) -> Memo {
    let mut memo = Memo::default();
    memo.use_for(binary);
    let mini = memo.symbols.mini_debug_info.insert(binary.mini_debug_info());
    let files = files_with_symbols(binary, mini);
    Functions::reusing(&files, &mut memo.symbols.sorted).cold_owners();
    drop(files);
    memo
}

fn files_with_symbols<'a>(
    binary: &'a Binary,
    mini_debug_info: &'a Result<Option<ElfFile>, Warning>,
) -> Vec<object::File<'a>> {
    binary.files().chain(mini_debug_info.iter().flatten()).filter_map(ElfFile::parse).collect()
}

fn name_by_symbols(binary: &Binary, addresses: &[Option<u64>], memo: &mut SymbolsMemo) -> Naming {
    let mut warnings = binary.warnings.clone();
    let mini = memo.mini_debug_info.get_or_insert_with(|| binary.mini_debug_info());
    warnings.extend(mini.as_ref().err().cloned());
    let files = files_with_symbols(binary, mini);
    let main = binary.main.parse();
    let plt = main.as_ref().map(Plt::new);
    let functions = Functions::reusing(&files, &mut memo.sorted);
    let frame_tables = LazyCell::new(|| FrameTables::of(binary));
    // Neighbouring addresses are mostly in one function, which is then demangled once.
    let mut last = None;
    let mut name = |address: u64| {
        if let Some(stub) = plt.as_ref().and_then(|plt| plt.name(address, &functions)) {
            return Some(stub);
        }
        let Some(found) = functions.find(address, |address| frame_tables.function_start(address))
        else {
            let function_start = binary.segments.offset_of(frame_tables.function_start(address)?);
            return Some(Named { function_start, ..Named::default() });
        };
        match &last {
            Some((previous, named)) if *previous == found => Some(Named::clone(named)),
            _ => {
                let function_start = binary.segments.offset_of(functions.start(found));
                let named = Named { function_start, ..functions.name(found) };
                last = Some((found, named.clone()));
                Some(named)
            }
        }
    };
    let names = addresses.iter().map(|at| at.and_then(&mut name).unwrap_or_default()).collect();
    Naming { names, why_unnamed: why_unnamed(binary, functions.is_stripped()), warnings }
}

fn why_unnamed(binary: &Binary, is_stripped: bool) -> Unnamed {
    if !is_stripped {
        Unnamed::NoSymbol
    } else if let Some(fault) = &binary.debug_file_fault {
        fault.clone()
    } else {
        Unnamed::Stripped { build_id: hex(&binary.main.build_id), is_rust: binary.is_rust() }
    }
}

impl BinaryFacts {
    pub(super) fn of(binary: &Binary) -> Self {
        Self {
            build_id: binary.main.build_id.clone(),
            recorded_path: binary.recorded_path.clone(),
            is_rust: binary.is_rust(),
        }
    }

    /// Rust's standard library comes with its lines even where the program was built without.
    pub(super) fn warning_about_lines<'a>(
        &self,
        names: impl Iterator<Item = &'a Named>,
    ) -> Option<Warning> {
        if !self.is_rust {
            return None;
        }
        let mut lacks_lines = false;
        for frame in names.flat_map(|named| named.frames.iter()) {
            match frame.file.as_deref() {
                Some(file) if file.starts_with("/rustc/") || file.starts_with("/rust/deps/") => {}
                Some(_) => return None,
                None => lacks_lines |= frame.function.contains("::"),
            }
        }
        lacks_lines.then(|| Warning::RustWithoutLines { path: self.recorded_path.clone() })
    }
}
