//! Drives addr2line over a run of addresses.

use std::path::PathBuf;
use std::sync::Arc;

use addr2line::{Context, Frame, LookupContinuation, LookupResult, SplitDwarfLoad};
use foldhash::{HashMap, HashSet};
use gimli::{Dwarf, DwarfPackage};
use typed_arena::Arena;

use super::Source;
use super::files::{self, Reader, Sections};
use super::scopes::{Scopes, rust_module};
use crate::demangle::is_mangled;
use crate::elf::Binary;
use crate::search::{Finder, path_of};
use crate::threads::Threads;
use crate::{SourceFrame, demangle};

/// What the threads that work on one image share.
pub(super) struct Inputs<'a> {
    pub(super) finder: &'a Finder,
    pub(super) binary: &'a Binary,
    pub(super) dwarf: Arc<Dwarf<Reader<'a>>>,
    pub(super) package: Option<Sections>,
}

pub(super) struct Answers {
    pub(super) sources: Vec<Source>,
    pub(super) missing_files: Vec<PathBuf>,
    /// The first fault, which cost some addresses their lines.
    pub(super) damage: Option<gimli::Error>,
}

pub(super) fn look_up(inputs: &Inputs<'_>, addresses: &[Option<u64>]) -> gimli::Result<Answers> {
    let sections = Arena::new();
    let context = Context::from_arc_dwarf(inputs.dwarf.clone())?;
    let mut lookup = Lookup {
        context: &context,
        split: SplitUnits {
            finder: inputs.finder,
            binary: inputs.binary,
            package: inputs.package.as_ref().map(Sections::package).transpose()?,
            sections: &sections,
            missing: Vec::new(),
        },
        scopes: Scopes::default(),
        functions: HashMap::default(),
        paths: HashSet::default(),
    };
    let mut damage = None;
    let mut source =
        |address| lookup.source(address).map_err(|error| damage = damage.or(Some(error))).ok();
    let sources: Vec<_> =
        addresses.iter().map(|at| at.and_then(&mut source).unwrap_or_default()).collect();
    Ok(Answers { sources, missing_files: lookup.split.missing, damage })
}

struct Lookup<'context, 'data> {
    context: &'context Context<Reader<'data>>,
    split: SplitUnits<'context, 'data>,
    scopes: Scopes<'data>,
    /// By the name as DWARF has it, or by the qualified name.
    functions: HashMap<Box<str>, SourceFrame>,
    paths: HashSet<Arc<str>>,
}

impl<'data> Lookup<'_, 'data> {
    fn source(&mut self, address: u64) -> gimli::Result<Source> {
        let mut request = self.context.find_frames(address);
        let mut frames = loop {
            match request {
                LookupResult::Output(frames) => break frames?,
                LookupResult::Load { load, continuation } => {
                    request = continuation.resume(self.split.load(&load).map(Arc::new));
                }
            }
        };
        let mut source = Source::default();
        let mut inner = None;
        while let Some(frame) = frames.next()? {
            // A frame is known to be inlined once another follows it.
            if let Some(function) = inner.and_then(|inner| self.function(address, &inner)) {
                source.inlined.push(SourceFrame {
                    file: source.file,
                    line: source.line,
                    ..function
                });
            }
            let location = frame.location.as_ref();
            source.file = location.and_then(|at| at.file).map(|path| self.intern(path));
            source.line = location.and_then(|at| at.line).filter(|&line| line != 0);
            inner = Some(frame);
        }
        Ok(source)
    }

    fn function(&mut self, address: u64, frame: &Frame<'_, Reader<'data>>) -> Option<SourceFrame> {
        let function = frame.function.as_ref()?;
        let mut name = function.name.to_string_lossy();
        if !is_mangled(&name) && has_scopes(function.language) {
            let unit = self.context.find_dwarf_and_unit(address).skip_all_loads();
            let entry = unit.zip(frame.dw_die_offset);
            if let Some(path) = entry.and_then(|(unit, entry)| self.scopes.qualified(unit, entry)) {
                name = path.into();
            }
            let file = frame.location.as_ref().and_then(|location| location.file);
            if name == function.name.to_string_lossy()
                && let Some(module) = file.and_then(rust_module)
            {
                name = format!("{module}::{name}").into();
            }
        }
        if let Some(known) = self.functions.get(&*name) {
            return Some(known.clone());
        }
        let function = SourceFrame::new(&demangle(&name), &name);
        self.functions.insert(name.into(), function.clone());
        Some(function)
    }

    fn intern(&mut self, path: &str) -> Arc<str> {
        self.paths.get(path).cloned().unwrap_or_else(|| {
            let path = Arc::<str>::from(path);
            self.paths.insert(path.clone());
            path
        })
    }
}

fn has_scopes(language: Option<gimli::DwLang>) -> bool {
    use gimli::{DW_LANG_C, DW_LANG_C11, DW_LANG_C17, DW_LANG_C89, DW_LANG_C99, DW_LANG_Go};
    let flat = [DW_LANG_C, DW_LANG_C89, DW_LANG_C99, DW_LANG_C11, DW_LANG_C17, DW_LANG_Go];
    language.is_none_or(|language| !flat.contains(&language))
}

/// Loads the units that `-gsplit-dwarf` left out of the binary.
struct SplitUnits<'a, 'data> {
    finder: &'a Finder,
    binary: &'a Binary,
    package: Option<DwarfPackage<Reader<'data>>>,
    sections: &'data Arena<Sections>,
    missing: Vec<PathBuf>,
}

impl<'data> SplitUnits<'_, 'data> {
    fn load(&mut self, load: &SplitDwarfLoad<Reader<'data>>) -> Option<Dwarf<Reader<'data>>> {
        let packaged = self.package.as_ref().map(|dwp| dwp.find_cu(load.dwo_id, &load.parent));
        if let Some(Ok(Some(unit))) = packaged {
            return Some(unit);
        }
        let parts = load.comp_dir.iter().chain(&load.path);
        let path: PathBuf = parts.map(|part| path_of(part.slice())).collect();
        let found = files::split_units(self.finder, self.binary, &path).find_map(|file| {
            let sections = self.sections.alloc(Sections::load(&file, Threads::One).ok()?);
            let mut dwarf = sections.split_dwarf().ok()?;
            dwarf.make_dwo(&load.parent);
            let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
            (unit.dwo_id == Some(load.dwo_id)).then_some(dwarf)
        });
        if found.is_none() {
            self.missing.push(path);
        }
        found
    }
}
