//! Source lines and inlined functions.

mod files;
mod lookup;
mod scopes;

use std::fmt::Display;
use std::sync::Arc;

use gimli::{AbbreviationsCacheStrategy, Dwarf};

use self::files::{Reader, Sections};
use self::lookup::{Inputs, look_up};
use crate::elf::{Binary, ElfFile, has_dwarf};
use crate::search::Finder;
use crate::threads::Threads;
use crate::{Named, SourceFrame, Warning};

/// Each thread indexes the units anew, which pays only if it then has this many addresses.
const MIN_ADDRESSES_PER_THREAD: usize = 1000;
const MAX_THREADS: usize = 4;

/// What DWARF says about some addresses.
#[derive(Default)]
pub(crate) struct Lines {
    /// One for each address, or none at all.
    pub(crate) sources: Vec<Source>,
    pub(crate) warning: Option<Warning>,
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
        if let Some(holder) = named.frames.last() {
            self.inlined.push(SourceFrame { file: self.file, line: self.line, ..holder.clone() });
            named.frames = self.inlined.into();
        }
    }
}

pub(crate) fn read(
    finder: &Finder,
    binary: &Binary,
    addresses: &[Option<u64>],
    threads: Threads,
) -> Lines {
    let Some(file) = binary.files().find(|file| file.parse().is_some_and(|f| has_dwarf(&f))) else {
        return Lines::default();
    };
    read_file(finder, binary, file, addresses, threads)
        .unwrap_or_else(|cause| Lines { sources: Vec::new(), warning: Some(damaged(file, cause)) })
}

fn read_file(
    finder: &Finder,
    binary: &Binary,
    file: &ElfFile,
    addresses: &[Option<u64>],
    threads: Threads,
) -> Result<Lines, String> {
    let mut missing = Vec::new();
    let supplement = files::supplement(finder, file).map_err(|path| missing.push(path));
    let (supplement, package) = (supplement.ok().flatten(), files::package(finder, binary));
    let load = |file| Sections::load(file, threads);
    let sections = load(file)?;
    let supplement = supplement.as_ref().map(load).transpose()?;
    let inputs = Inputs {
        finder,
        binary,
        dwarf: Arc::new(
            combine(&sections, supplement.as_ref()).map_err(|error| error.to_string())?,
        ),
        package: package.as_ref().map(load).transpose()?,
    };
    let share = addresses.len().div_ceil(threads.count().min(MAX_THREADS));
    let shares = addresses.chunks(share.max(MIN_ADDRESSES_PER_THREAD));
    let parts = threads.map(shares.collect(), |part| look_up(&inputs, part));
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
    let warning = missing
        .into_iter()
        .next()
        .map(|part| Warning::MissingDwarf { binary: binary.recorded_path.clone(), part });
    let warning = warning.or_else(|| Some(damaged(file, damage?)));
    Ok(Lines { sources, warning })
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

fn damaged(file: &ElfFile, cause: impl Display) -> Warning {
    Warning::DamagedDwarf { path: file.path.clone(), cause: cause.to_string() }
}
