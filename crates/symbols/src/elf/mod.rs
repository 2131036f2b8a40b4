//! Names from ELF files.

mod aliases;
mod binary;
mod file;
pub(crate) mod plt;
mod segments;
mod symbols;
mod variables;

use std::cell::LazyCell;

use object::{Object, ObjectSection};

pub(crate) use self::binary::{Binary, has_dwarf};
pub(crate) use self::file::{ElfFile, Section, same_build};
use self::plt::Plt;
pub(crate) use self::segments::Segments;
use self::symbols::Functions;
pub(crate) use self::variables::Variables;
use crate::named::Naming;
use crate::search::{Finder, hex};
use crate::unwind::FrameTables;
use crate::{Detail, Named, dwarf};

/// Names the ascending file `offsets` of a binary.
pub(crate) fn name(finder: &Finder, binary: &Binary, offsets: &[u64], detail: Detail) -> Naming {
    let addresses: Vec<_> = offsets.iter().map(|&at| binary.segments.address_of(at)).collect();
    let by_symbols = || name_by_symbols(binary, &addresses);
    if detail == Detail::Functions {
        return by_symbols();
    }
    let (mut naming, lines) = rayon::join(by_symbols, || dwarf::read(finder, binary, &addresses));
    for (named, source) in naming.names.iter_mut().zip(lines.sources) {
        source.add_to(named);
    }
    naming.warnings.extend(lines.warnings);
    if is_rust(binary) && lacks_own_lines(&naming.names) {
        naming.warnings.push(format!(
            "{} has no source lines; build it with CARGO_PROFILE_RELEASE_DEBUG=line-tables-only",
            binary.recorded_path.display()
        ));
    }
    naming
}

fn name_by_symbols(binary: &Binary, addresses: &[Option<u64>]) -> Naming {
    let mut warnings = binary.warnings.clone();
    let mini = binary.mini_debug_info().map_err(|damage| warnings.push(damage)).ok().flatten();
    let files: Vec<_> = binary.files().chain(&mini).filter_map(ElfFile::parse).collect();
    let main = binary.main.parse();
    let plt = main.as_ref().map(Plt::new);
    let functions = Functions::new(&files);
    let frame_tables = LazyCell::new(|| FrameTables::of(binary));
    // Neighbouring addresses are mostly in one function, which is then demangled once.
    let mut last = None;
    let mut name = |address: u64| {
        if let Some(stub) = plt.as_ref().and_then(|plt| plt.name(address, &functions)) {
            return Some(stub);
        }
        let found = functions.find(address, |address| frame_tables.function_start(address))?;
        last.take_if(|(previous, _)| *previous != found);
        Some(last.get_or_insert_with(|| (found, functions.name(found))).1.clone())
    };
    let names = addresses.iter().map(|at| at.and_then(&mut name).unwrap_or_default()).collect();
    Naming { names, why_unknown: why_unknown(binary, functions.is_stripped()), warnings }
}

fn why_unknown(binary: &Binary, is_stripped: bool) -> String {
    if !is_stripped {
        return "no symbol in the file covers these addresses".to_owned();
    }
    if let Some(path) = &binary.wrong_debug_file {
        return format!(
            "the file is stripped and {} is from another build; pass --debug-dir with this \
             build's debug file in it",
            path.display()
        );
    }
    if is_rust(binary) {
        return "the file is stripped; build it with CARGO_PROFILE_RELEASE_STRIP=none".to_owned();
    }
    let build = match &binary.main.build_id[..] {
        [] => String::new(),
        id => format!(" (build id {})", hex(id)),
    };
    format!(
        "the file is stripped; install its debug package (-dbgsym, -dbg or -debuginfo), \
         or pass --debug-dir with its debug file{build} in it"
    )
}

fn is_rust(binary: &Binary) -> bool {
    let Some(file) = binary.main.parse() else { return false };
    let comment = file.section_by_name(".comment").and_then(|section| section.data().ok());
    comment.unwrap_or_default().split(|&byte| byte == 0).any(|tool| tool.starts_with(b"rustc "))
}

/// The standard library comes with its lines even where the program was built without.
fn lacks_own_lines(names: &[Named]) -> bool {
    let frames = || names.iter().flat_map(|named| &named.frames);
    let is_own = |file: &str| !file.starts_with("/rustc/") && !file.starts_with("/rust/deps/");
    frames().any(|frame| frame.file.is_none() && frame.function.contains("::"))
        && !frames().any(|frame| frame.file.as_deref().is_some_and(is_own))
}
