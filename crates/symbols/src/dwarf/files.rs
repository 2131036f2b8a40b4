//! The sections of DWARF, and the other files that hold parts of it: dwz, `.dwp` and `.dwo`.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use gimli::{Dwarf, DwarfPackage, EndianSlice, RunTimeEndian, SectionId};
use object::{CompressionFormat, Object, ObjectSection, SectionIndex};

use super::cache;
use crate::elf::{Binary, ElfFile, Section};
use crate::search::{Finder, path_of};
use crate::threads::Threads;

pub(super) type Reader<'data> = EndianSlice<'data, RunTimeEndian>;

/// What lines and inlined functions need. Variables' locations stay compressed.
const NEEDED: [SectionId; 9] = [
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugStr,
    SectionId::DebugRngLists,
    SectionId::DebugRanges,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugLineStr,
    SectionId::DebugStrOffsets,
];

/// One file's debug sections, inflated.
pub(super) struct Sections {
    by_name: Vec<(String, Section)>,
    endian: RunTimeEndian,
}

/// The sections of one file that were compressed.
pub(super) type Inflated = HashMap<SectionIndex, Section>;

impl Sections {
    pub(super) fn load(file: &ElfFile, threads: Threads) -> Result<Self, String> {
        Self::load_with(file, &mut Inflated::default(), None, threads)
    }

    /// Takes the sections that are in `inflated`, and adds those that it has to inflate.
    pub(super) fn load_with(
        file: &ElfFile,
        inflated: &mut Inflated,
        cache_directory: Option<&Path>,
        threads: Threads,
    ) -> Result<Self, String> {
        let object = file.parse().ok_or("it changed while it was read")?;
        let needed = object.sections().filter_map(|section| {
            let name = plain_name(section.name().ok()?).filter(|name| is_needed(name))?;
            Some((name, section))
        });
        let needed: Vec<_> = needed.collect();
        let loaded = threads.map(needed.iter().collect(), |(name, section)| {
            match (inflated.get(&section.index()), cache_directory) {
                (Some(contents), _) => Ok(contents.clone()),
                (None, Some(directory)) => cache::contents(directory, file, name, section),
                (None, None) => file.contents(section),
            }
        });
        let mut by_name = Vec::new();
        for ((name, section), contents) in needed.iter().zip(loaded) {
            let contents = contents.map_err(|error| error.to_string())?;
            // Any other would keep its file mapped.
            if section.compressed_file_range().is_ok_and(|it| it.format != CompressionFormat::None)
            {
                inflated.insert(section.index(), contents.clone());
            }
            by_name.push(((*name).to_owned(), contents));
        }
        let endian =
            if object.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        Ok(Self { by_name, endian })
    }

    pub(super) fn dwarf(&self) -> gimli::Result<Dwarf<Reader<'_>>> {
        Dwarf::load(|id| Ok(self.get(Some(id.name()))))
    }

    pub(super) fn split_dwarf(&self) -> gimli::Result<Dwarf<Reader<'_>>> {
        Dwarf::load(|id| Ok(self.get(id.dwo_name())))
    }

    pub(super) fn package(&self) -> gimli::Result<DwarfPackage<Reader<'_>>> {
        DwarfPackage::load(|id| Ok(self.get(id.dwo_name())), self.get(None))
    }

    fn get(&self, name: Option<&str>) -> Reader<'_> {
        let name = name.and_then(plain_name);
        // GCC gives each type unit of a `.dwo` a section, before the one for the compilation unit.
        let found = self.by_name.iter().rfind(|(found, _)| Some(found.as_str()) == name);
        EndianSlice::new(found.map_or(&[], |(_, section)| section.bytes()), self.endian)
    }
}

fn is_needed(name: &str) -> bool {
    // A package's index refers to all of its sections.
    name.ends_with(".dwo")
        || name.ends_with("_index")
        || NEEDED.iter().any(|id| plain_name(id.name()) == Some(name))
}

/// `info` for `.debug_info`, and for the old compressed `.zdebug_info`.
fn plain_name(section: &str) -> Option<&str> {
    section.strip_prefix(".debug_").or_else(|| section.strip_prefix(".zdebug_"))
}

/// The file that dwz moved shared entries to; an error has the name of one that is missing.
pub(super) fn supplement(finder: &Finder, file: &ElfFile) -> Result<Option<ElfFile>, PathBuf> {
    let Some((path, build_id)) = file.parse().and_then(|file| file.gnu_debugaltlink().ok()?) else {
        return Ok(None);
    };
    let path = path_of(path);
    let mut candidates = finder.debug_files(build_id);
    candidates.extend(finder.moved_with_debug_dir(path));
    candidates.extend(finder.by_path(path));
    // A relative path starts at the debug file itself, not at a link to it.
    candidates.extend(file.path.canonicalize().map(|real| real.with_file_name(path)));
    let found = open_each(candidates).find(|supplement| supplement.build_id == build_id);
    let found = found.or_else(|| finder.fetch(build_id, "debuginfo"));
    found.map(Some).ok_or_else(|| path.to_owned())
}

/// The package of a binary's split units. Each unit in it is checked by its own id.
pub(super) fn package(finder: &Finder, binary: &Binary) -> Option<ElfFile> {
    let mut candidates = finder.companions(&binary.recorded_path, &binary.name_with(".dwp"));
    for file in binary.files() {
        let mut path = file.path.clone().into_os_string();
        path.push(".dwp");
        candidates.push(path.into());
    }
    open_each(candidates).next()
}

/// Files that may be the `.dwo` that the compiler wrote to `path`.
pub(super) fn split_units(
    finder: &Finder,
    binary: &Binary,
    path: &Path,
) -> impl Iterator<Item = ElfFile> + use<> {
    let mut candidates = finder.by_path(path);
    candidates.extend(path.file_name().map(|name| binary.main.path.with_file_name(name)));
    open_each(candidates)
}

fn open_each(candidates: Vec<PathBuf>) -> impl Iterator<Item = ElfFile> {
    candidates.into_iter().filter_map(|path| ElfFile::open(&path).ok())
}
