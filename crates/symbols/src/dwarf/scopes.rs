//! Full names for inlined functions that have no linkage name, from the entries around them.
//!
//! GCC leaves that name out for lambdas and for whatever is local to one source file.

use std::rc::Rc;

use foldhash::HashMap;
use gimli::{AttributeValue, DebugInfoOffset, Dwarf, Unit, UnitHeader, UnitOffset, UnitRef};

use super::files::Reader;
use crate::demangle;

/// References that are followed for one name; damaged ones may form a circle.
const MAX_STEPS: usize = 64;

#[derive(Default)]
pub(super) struct Scopes<'data> {
    /// By the address of a file's `.debug_info`, which tells a supplement or split unit apart.
    headers: HashMap<usize, Vec<UnitHeader<Reader<'data>>>>,
    /// By the address of the unit's bytes.
    units: HashMap<usize, Option<Rc<ScopedUnit<'data>>>>,
}

struct ScopedUnit<'data> {
    unit: Unit<Reader<'data>>,
    /// Each function, type and namespace that lies in another, with that other, by offset.
    parents: Vec<(UnitOffset, UnitOffset)>,
}

impl<'data> Scopes<'data> {
    pub(super) fn qualified(
        &mut self,
        unit: UnitRef<'_, Reader<'data>>,
        entry: UnitOffset,
    ) -> Option<String> {
        let mut dwarf = unit.dwarf;
        let mut next = Some(entry.to_debug_info_offset(&unit.header)?);
        let mut parts = Vec::new();
        for _ in 0..MAX_STEPS {
            let Some(offset) = next else {
                parts.reverse();
                return Some(parts.join("::"));
            };
            let scoped = self.unit_at(dwarf, offset)?;
            let unit = scoped.unit.unit_ref(dwarf);
            let entry = unit.entry(offset.to_unit_offset(&unit.header)?).ok()?;
            let text =
                |name| Some(unit.attr_string(entry.attr_value(name)?).ok()?.to_string_lossy());
            let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
            let linkage_name = text(gimli::DW_AT_linkage_name).filter(|name| name.starts_with('_'));
            next = match (linkage_name, origin.or(entry.attr_value(gimli::DW_AT_specification))) {
                (Some(name), _) => {
                    parts.push(demangle(&name).into_owned());
                    None
                }
                (_, Some(AttributeValue::UnitRef(at))) => at.to_debug_info_offset(&unit.header),
                (_, Some(AttributeValue::DebugInfoRef(at))) => Some(at),
                (_, Some(AttributeValue::DebugInfoRefSup(at))) => {
                    dwarf = dwarf.sup()?;
                    Some(at)
                }
                _ => {
                    let name = text(gimli::DW_AT_name).map(String::from);
                    parts.push(name.unwrap_or_else(|| scoped.unnamed(entry.offset(), entry.tag())));
                    scoped
                        .parent(entry.offset())
                        .and_then(|at| at.to_debug_info_offset(&unit.header))
                }
            };
        }
        None
    }

    fn unit_at(
        &mut self,
        dwarf: &Dwarf<Reader<'data>>,
        offset: DebugInfoOffset,
    ) -> Option<Rc<ScopedUnit<'data>>> {
        let section = gimli::Section::reader(&dwarf.debug_info).slice().as_ptr().addr();
        let headers = self.headers.entry(section).or_insert_with(|| {
            let mut units = dwarf.units();
            std::iter::from_fn(|| units.next().ok()?).collect()
        });
        let after = headers.partition_point(|header| header.offset().0 <= offset.0);
        let header = headers[..after].last()?;
        let index = || {
            let unit = dwarf.unit(*header).ok()?;
            Some(Rc::new(ScopedUnit { parents: parents(&unit).ok()?, unit }))
        };
        self.units.entry(section + header.offset().0).or_insert_with(index).clone()
    }
}

impl ScopedUnit<'_> {
    fn parent(&self, entry: UnitOffset) -> Option<UnitOffset> {
        let index = self.parents.binary_search_by_key(&entry, |&(child, _)| child).ok()?;
        Some(self.parents[index].1)
    }

    /// Lambdas are types without a name, so those of one scope are numbered.
    fn unnamed(&self, entry: UnitOffset, tag: gimli::DwTag) -> String {
        if tag == gimli::DW_TAG_namespace {
            return "(anonymous namespace)".to_owned();
        }
        let parent = self.parent(entry).unwrap_or(entry);
        let after = |offset: UnitOffset| self.parents.partition_point(|it| it.0 < offset);
        let is_unnamed_type = |&&(sibling, outer): &&(UnitOffset, UnitOffset)| {
            outer == parent
                && self.unit.entry(sibling).is_ok_and(|it| {
                    let is_type =
                        !matches!(it.tag(), gimli::DW_TAG_namespace | gimli::DW_TAG_subprogram);
                    is_type && it.attr_value(gimli::DW_AT_name).is_none()
                })
        };
        let earlier = self.parents[after(parent)..after(entry)].iter().filter(is_unnamed_type);
        format!("{{unnamed type#{}}}", earlier.count() + 1)
    }
}

/// With line tables only, rustc writes no scopes, and a function's file has to tell its module:
/// `hashbrown::raw` for `/deps/hashbrown-0.15.2/src/raw/mod.rs`.
pub(super) fn rust_module(file: &str) -> Option<String> {
    let (package, path) = file.strip_suffix(".rs")?.rsplit_once("/src/")?;
    let words = package.rsplit('/').next()?.split('-');
    let name: Vec<_> = words.take_while(|word| !word.contains('.')).collect();
    let name = Some(name.join("_")).filter(|name| !name.is_empty())?;
    let modules = path.split('/').filter(|part| !["mod", "lib", "main"].contains(part));
    Some(modules.fold(name, |outer, module| outer + "::" + module))
}

fn parents(unit: &Unit<Reader<'_>>) -> gimli::Result<Vec<(UnitOffset, UnitOffset)>> {
    let mut parents = Vec::new();
    let mut open: Vec<(isize, UnitOffset)> = Vec::new();
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let (depth, offset) = (entries.next_depth(), entries.next_offset());
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(abbreviation.attributes())?;
        while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
        if is_scope(abbreviation.tag()) {
            parents.extend(open.last().map(|&(_, parent)| (offset, parent)));
            open.push((depth, offset));
        }
    }
    Ok(parents)
}

fn is_scope(tag: gimli::DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_namespace
            | gimli::DW_TAG_class_type
            | gimli::DW_TAG_structure_type
            | gimli::DW_TAG_union_type
            | gimli::DW_TAG_enumeration_type
            | gimli::DW_TAG_subprogram
    )
}
