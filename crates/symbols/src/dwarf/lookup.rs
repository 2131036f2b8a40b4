//! Puts a unit's lines, inlined calls and names together, for some of its addresses.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use gimli::{AttributeValue, DwLang, UnitOffset, UnitRef};

use super::files::Reader;
use super::inlined::Calls;
use super::lines;
use super::scopes::{Scopes, rust_module};
use super::split::SplitUnits;
use crate::demangle::is_mangled;
use crate::{Named, SourceFrame, demangle};

/// Every address holds a copy of its chain, so memory would grow with the square of the depth.
pub(crate) const MAX_INLINED: usize = 1000;

/// What DWARF says about one address.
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

/// One thread's work on one image.
pub(super) struct Lookup<'data> {
    pub(super) split: SplitUnits<'data>,
    /// A chain of inlined calls was longer than [`MAX_INLINED`].
    pub(super) has_cut_chain: bool,
    scopes: Scopes<'data>,
    /// By the name as DWARF has it, or by the qualified name.
    functions: HashMap<Box<str>, SourceFrame>,
    paths: HashSet<Arc<str>>,
    /// By index, for the unit that is being read.
    unit_paths: HashMap<u64, Option<Arc<str>>>,
}

impl<'data> Lookup<'data> {
    pub(super) fn new(split: SplitUnits<'data>) -> Self {
        Self {
            split,
            has_cut_chain: false,
            scopes: Scopes::default(),
            functions: HashMap::default(),
            paths: HashSet::default(),
            unit_paths: HashMap::default(),
        }
    }

    /// An answer for each of the ascending `addresses`; `None` where the unit knows nothing of it.
    pub(super) fn sources(
        &mut self,
        unit: UnitRef<'_, Reader<'data>>,
        addresses: &[u64],
    ) -> gimli::Result<Vec<Option<Source>>> {
        self.unit_paths.clear();
        // A split unit has the entries, and its skeleton keeps the line table.
        let split = self.split.load(unit)?;
        let entries = split.as_ref().map_or(unit, |(dwarf, unit)| unit.unit_ref(dwarf));
        let language = language(entries)?;
        let calls = Calls::find(entries, addresses)?;
        let mut functions = HashMap::<(usize, Option<u64>), Option<SourceFrame>>::default();

        let mut sources = Vec::with_capacity(addresses.len());
        for (row, &innermost) in
            lines::positions(&unit, addresses)?.into_iter().zip(&calls.innermost)
        {
            if row.is_none() && innermost.is_none() {
                sources.push(None);
                continue;
            }
            let mut position = row.unwrap_or_default();
            let mut inlined = Vec::new();
            let mut next = innermost;
            while let Some(index) = next
                && let call = &calls.all[index]
                && call.caller.is_some()
            {
                if inlined.len() < MAX_INLINED {
                    let file = self.path(unit, position.file)?;
                    let name = || self.function(entries, call.entry, language, file.as_deref());
                    if let Some(function) =
                        functions.entry((index, position.file)).or_insert_with(name)
                    {
                        inlined.push(SourceFrame { file, line: position.line, ..function.clone() });
                    }
                } else {
                    self.has_cut_chain = true;
                }
                (position, next) = (call.site, call.caller);
            }
            let file = self.path(unit, position.file)?;
            sources.push(Some(Source { inlined, file, line: position.line }));
        }
        Ok(sources)
    }

    /// The function that `entry` calls, whose code is in `file`.
    fn function(
        &mut self,
        unit: UnitRef<'_, Reader<'data>>,
        entry: UnitOffset,
        language: Option<DwLang>,
        file: Option<&str>,
    ) -> Option<SourceFrame> {
        let mut name = self.scopes.name(unit, entry)?;
        if !is_mangled(&name) && has_scopes(language) {
            if let Some(path) = self.scopes.qualified(unit, entry).filter(|path| *path != name) {
                name = path.into();
            } else if let Some(module) = file.and_then(rust_module) {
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

    fn path(
        &mut self,
        unit: UnitRef<'_, Reader<'data>>,
        index: Option<u64>,
    ) -> gimli::Result<Option<Arc<str>>> {
        let Some(index) = index else { return Ok(None) };
        if let Some(known) = self.unit_paths.get(&index) {
            return Ok(known.clone());
        }
        let path = lines::path(unit, index)?.map(|path| self.intern(&path));
        self.unit_paths.insert(index, path.clone());
        Ok(path)
    }

    fn intern(&mut self, path: &str) -> Arc<str> {
        self.paths.get(path).cloned().unwrap_or_else(|| {
            let path = Arc::<str>::from(path);
            self.paths.insert(path.clone());
            path
        })
    }
}

fn language(unit: UnitRef<'_, Reader<'_>>) -> gimli::Result<Option<DwLang>> {
    match unit.entry(unit.header.root_offset())?.attr_value(gimli::DW_AT_language) {
        Some(AttributeValue::Language(language)) => Ok(Some(language)),
        _ => Ok(None),
    }
}

fn has_scopes(language: Option<DwLang>) -> bool {
    use gimli::{DW_LANG_C, DW_LANG_C11, DW_LANG_C17, DW_LANG_C89, DW_LANG_C99, DW_LANG_Go};
    let flat = [DW_LANG_C, DW_LANG_C89, DW_LANG_C99, DW_LANG_C11, DW_LANG_C17, DW_LANG_Go];
    language.is_none_or(|language| !flat.contains(&language))
}
