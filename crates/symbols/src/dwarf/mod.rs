//! Source lines and inlined functions.

mod files;
mod lookup;
mod scopes;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use gimli::{AbbreviationsCacheStrategy, Dwarf};
use rayon::prelude::*;

use self::files::{Reader, Sections};
use self::lookup::{Inputs, look_up};
use crate::elf::{Binary, ElfFile, has_dwarf};
use crate::search::Finder;
use crate::{Named, SourceFrame};

/// Each thread indexes the units anew, which pays only if it then has this many addresses.
const MIN_ADDRESSES_PER_THREAD: usize = 1000;
const MAX_THREADS: usize = 4;

/// What DWARF says about some addresses.
#[derive(Default)]
pub(crate) struct Lines {
    /// One for each address, or none at all.
    pub(crate) sources: Vec<Source>,
    pub(crate) warnings: Vec<String>,
}

/// What DWARF says about one address.
#[derive(Default)]
pub(crate) struct Source {
    /// The innermost first.
    inlined: Vec<SourceFrame>,
    /// The place in the function that holds the code.
    file: Option<Arc<str>>,
    line: Option<u32>,
}

impl Source {
    /// Leaves an unknown place unknown, so that asking for lines changes no function's total.
    pub(crate) fn add_to(mut self, named: &mut Named) {
        if let Some(holder) = named.frames.pop() {
            self.inlined.push(SourceFrame { file: self.file, line: self.line, ..holder });
            named.frames = self.inlined;
        }
    }
}

pub(crate) fn read(finder: &Finder, binary: &Binary, addresses: &[Option<u64>]) -> Lines {
    let Some(file) = binary.files().find(|file| file.parse().is_some_and(|f| has_dwarf(&f))) else {
        return Lines::default();
    };
    read_file(finder, binary, file, addresses)
        .unwrap_or_else(|cause| Lines { sources: Vec::new(), warnings: vec![damaged(file, cause)] })
}

fn read_file(
    finder: &Finder,
    binary: &Binary,
    file: &ElfFile,
    addresses: &[Option<u64>],
) -> Result<Lines, String> {
    let mut missing = Vec::new();
    let supplement = files::supplement(finder, file).map_err(|path| missing.push(path));
    let (supplement, package) = (supplement.ok().flatten(), files::package(finder, binary));
    let sections = Sections::load(file)?;
    let supplement = supplement.as_ref().map(Sections::load).transpose()?;
    let inputs = Inputs {
        finder,
        binary,
        dwarf: Arc::new(
            combine(&sections, supplement.as_ref()).map_err(|error| error.to_string())?,
        ),
        package: package.as_ref().map(Sections::load).transpose()?,
    };
    let threads = rayon::current_num_threads().min(MAX_THREADS);
    let share = addresses.len().div_ceil(threads).max(MIN_ADDRESSES_PER_THREAD);
    let parts: Vec<_> = addresses.par_chunks(share).map(|part| look_up(&inputs, part)).collect();
    let mut sources = Vec::new();
    let mut damage = None;
    for part in parts {
        let part = part.map_err(|error| error.to_string())?;
        sources.extend(part.sources);
        missing.extend(part.missing_files);
        damage = damage.or(part.damage);
    }
    if damage.is_none() && sources.iter().any(|source| source.file.is_none()) {
        damage = check_units(&inputs.dwarf).err();
    }
    // Sound DWARF looks damaged without its other parts.
    let warning = missing.first().map(|part| incomplete(binary, part));
    let warning = warning.or_else(|| Some(damaged(file, damage?)));
    Ok(Lines { sources, warnings: warning.into_iter().collect() })
}

fn combine<'a>(
    main: &'a Sections,
    supplement: Option<&'a Sections>,
) -> gimli::Result<Dwarf<Reader<'a>>> {
    let mut dwarf = main.dwarf()?;
    if let Some(supplement) = supplement {
        dwarf.set_sup(supplement.dwarf()?);
    }
    // Every thread reads every unit's header, and would parse its abbreviations again.
    dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::All);
    Ok(dwarf)
}

/// addr2line passes in silence over a unit that it cannot read.
fn check_units(dwarf: &Dwarf<Reader<'_>>) -> gimli::Result<()> {
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        dwarf.unit(header)?;
    }
    Ok(())
}

fn damaged(file: &ElfFile, cause: impl Display) -> String {
    let path = file.path.display();
    format!("{path}: its debug information is damaged, so source lines are lacking: {cause}")
}

fn incomplete(binary: &Binary, part: &Path) -> String {
    format!(
        "{}: a part of its debug information, {}, is missing or from another build, so lines or \
         inlined functions are lacking; pass --debug-dir with that file in it",
        binary.recorded_path.display(),
        part.display()
    )
}
