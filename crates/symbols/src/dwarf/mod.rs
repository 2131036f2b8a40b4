//! Source lines and inlined functions.

mod addresses;
mod cache;
mod files;
mod inlined;
mod lines;
mod lookup;
mod scopes;
mod split;
mod units;

use std::path::PathBuf;

use foldhash::HashMap;
use gimli::{AbbreviationsCacheStrategy, Dwarf, DwarfPackage, UnitHeader};
use typed_arena::Arena;

use self::files::{Inflated, Reader, Sections};
use self::lookup::{Lookup, MAX_INLINED, Source};
use self::split::SplitUnits;
use self::units::{Claims, UnitRanges};
use crate::Warning;
use crate::elf::{Binary, ElfFile, has_dwarf};
use crate::search::Finder;
use crate::threads::Threads;

/// How many units in turn are asked about an address that they all claim.
const MAX_ROUNDS: usize = 4;
/// Units differ much in size, so each thread gets several jobs.
const JOBS_PER_THREAD: usize = 4;

/// What DWARF says about some addresses.
#[derive(Default)]
pub(crate) struct Lines {
    pub(crate) sources: HashMap<u64, Source>,
    pub(crate) warnings: Vec<Warning>,
}

/// What one look-up leaves for the next in the same file.
#[derive(Default)]
pub(crate) struct Memo {
    inflated: Inflated,
    inflated_supplement: Inflated,
    ranges: Vec<UnitRanges>,
}

/// What the threads that work on one image share.
struct Inputs<'data> {
    finder: &'data Finder,
    binary: &'data Binary,
    dwarf: Dwarf<Reader<'data>>,
    package: Option<DwarfPackage<Reader<'data>>>,
}

#[derive(Default)]
struct Findings {
    sources: HashMap<u64, Source>,
    missing_file: Option<PathBuf>,
    /// The first fault that cost addresses their lines.
    damage: Option<String>,
    has_cut_chain: bool,
}

/// Looks up ELF `addresses`, in any order.
pub(crate) fn read(
    finder: &Finder,
    binary: &Binary,
    mut addresses: Vec<u64>,
    memo: &mut Memo,
    threads: Threads,
) -> Lines {
    let Some(file) = binary.files().find(|file| file.parse().is_some_and(|f| has_dwarf(&f))) else {
        return Lines::default();
    };
    addresses.sort_unstable();
    let findings = read_file(finder, binary, file, addresses, memo, threads)
        .unwrap_or_else(|cause| Findings { damage: Some(cause), ..Findings::default() });

    let mut warnings = Vec::new();
    // Sound DWARF looks damaged without its other parts.
    if let Some(part) = findings.missing_file {
        warnings.push(Warning::MissingDwarf { binary: binary.recorded_path.clone(), part });
    } else if let Some(cause) = findings.damage {
        warnings.push(Warning::DamagedDwarf { path: file.path.clone(), cause });
    }
    if findings.has_cut_chain {
        warnings
            .push(Warning::DeepInlining { path: binary.recorded_path.clone(), limit: MAX_INLINED });
    }
    Lines { sources: findings.sources, warnings }
}

fn read_file(
    finder: &Finder,
    binary: &Binary,
    file: &ElfFile,
    addresses: Vec<u64>,
    memo: &mut Memo,
    threads: Threads,
) -> Result<Findings, String> {
    let (supplement, missing_supplement) = match files::supplement(finder, file) {
        Ok(supplement) => (supplement, None),
        Err(path) => (None, Some(path)),
    };
    let package = files::package(finder, binary);
    let cache = cache::directory_for(binary, file);
    let sections = Sections::load_with(file, &mut memo.inflated, cache.as_deref(), threads)?;
    let load = |file| Sections::load_with(file, &mut memo.inflated_supplement, None, threads);
    let supplement = supplement.as_ref().map(load).transpose()?;
    let package = package.as_ref().map(|file| Sections::load(file, threads)).transpose()?;
    let look_up = || {
        let dwarf = combine(&sections, supplement.as_ref())?;
        let package = package.as_ref().map(Sections::package).transpose()?;
        Inputs { finder, binary, dwarf, package }.look_up(addresses, &mut memo.ranges, threads)
    };
    let findings = look_up().map_err(|error| error.to_string())?;
    Ok(Findings { missing_file: missing_supplement.or(findings.missing_file), ..findings })
}

fn combine<'a>(
    main: &'a Sections,
    supplement: Option<&'a Sections>,
) -> gimli::Result<Dwarf<Reader<'a>>> {
    let mut dwarf = main.dwarf()?;
    if let Some(supplement) = supplement {
        dwarf.set_sup(supplement.dwarf()?);
    }
    dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
    Ok(dwarf)
}

impl<'data> Inputs<'data> {
    fn look_up(
        &self,
        mut pending: Vec<u64>,
        ranges: &mut Vec<UnitRanges>,
        threads: Threads,
    ) -> gimli::Result<Findings> {
        let mut claims = Claims::read(&self.dwarf, &pending, ranges, threads)?;
        let mut findings = Findings::default();
        for _ in 0..MAX_ROUNDS {
            let assigned = claims.assign(&pending).into_iter();
            let units: Vec<_> = assigned.map(|(unit, own)| (claims.headers[unit], own)).collect();
            let share = units.len().div_ceil(threads.count() * JOBS_PER_THREAD).max(1);
            for part in threads.map(units.chunks(share).collect(), |units| self.in_units(units)) {
                findings.sources.extend(part.sources);
                findings.missing_file = findings.missing_file.or(part.missing_file);
                findings.damage = findings.damage.or(part.damage);
                findings.has_cut_chain |= part.has_cut_chain;
            }
            pending.retain(|address| !findings.sources.contains_key(address));
        }
        // A unit that cannot be read matters only if it may have held an address.
        if !pending.is_empty() && findings.damage.is_none() {
            findings.damage = claims.damage.map(|error| error.to_string());
        }
        Ok(findings)
    }

    fn in_units(&self, units: &[(UnitHeader<Reader<'data>>, Vec<u64>)]) -> Findings {
        let sections = Arena::new();
        let mut lookup = Lookup::new(SplitUnits {
            finder: self.finder,
            binary: self.binary,
            package: self.package.as_ref(),
            sections: &sections,
            missing: None,
        });
        let mut findings = Findings::default();
        for (header, addresses) in units {
            let unit = self.dwarf.unit(*header);
            match unit.and_then(|unit| lookup.sources(unit.unit_ref(&self.dwarf), addresses)) {
                Ok(sources) => {
                    for (&address, source) in addresses.iter().zip(sources) {
                        findings.sources.extend(source.map(|source| (address, source)));
                    }
                }
                Err(error) => findings.damage = findings.damage.or(Some(error.to_string())),
            }
        }
        Findings {
            missing_file: lookup.split.missing,
            has_cut_chain: lookup.has_cut_chain,
            ..findings
        }
    }
}
