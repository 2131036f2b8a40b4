//! The names of inlined functions, and full names from the entries around them.
//!
//! GCC gives no linkage name to lambdas or to whatever is local to one source file.

use std::borrow::Cow;
use std::cell::OnceCell;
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
    parents: OnceCell<Option<Vec<(UnitOffset, UnitOffset)>>>,
}

impl<'data> Scopes<'data> {
    /// The linkage name, or else the plain name, of the entry or of the one that it stands for.
    pub(super) fn name(
        &mut self,
        unit: UnitRef<'_, Reader<'data>>,
        mut offset: UnitOffset,
    ) -> Option<Cow<'data, str>> {
        let mut dwarf = unit.dwarf;
        let mut other_unit: Option<Rc<ScopedUnit<'data>>> = None;
        for _ in 0..MAX_STEPS {
            let current = other_unit.as_ref().map_or(unit, |other| other.unit.unit_ref(dwarf));
            let entry = current.entry(offset).ok()?;
            let text = |name| current.attr_string(entry.attr_value(name)?).ok();
            let names =
                [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_name];
            if let Some(name) = names.into_iter().find_map(text) {
                return Some(String::from_utf8_lossy(name.slice()));
            }
            let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
            let elsewhere = match origin.or(entry.attr_value(gimli::DW_AT_specification))? {
                AttributeValue::UnitRef(at) => {
                    offset = at;
                    continue;
                }
                AttributeValue::DebugInfoRef(at) => at,
                AttributeValue::DebugInfoRefSup(at) => {
                    dwarf = dwarf.sup()?;
                    at
                }
                _ => return None,
            };
            let found = self.unit_at(dwarf, elsewhere)?;
            offset = elsewhere.to_unit_offset(&found.unit.header)?;
            other_unit = Some(found);
        }
        None
    }

    /// The name with the namespaces, types and functions around it.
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
                    let parents = scoped.parents.get_or_init(|| parents(&unit).ok()).as_ref()?;
                    let name = text(gimli::DW_AT_name).map(String::from);
                    parts.push(
                        name.unwrap_or_else(|| {
                            unnamed(&unit, parents, entry.offset(), entry.tag())
                        }),
                    );
                    parent(parents, entry.offset())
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
            Some(Rc::new(ScopedUnit { unit, parents: OnceCell::new() }))
        };
        self.units.entry(section + header.offset().0).or_insert_with(index).clone()
    }
}

fn parent(parents: &[(UnitOffset, UnitOffset)], entry: UnitOffset) -> Option<UnitOffset> {
    let index = parents.binary_search_by_key(&entry, |&(child, _)| child).ok()?;
    Some(parents[index].1)
}

/// Lambdas are types without a name, so those of one scope are numbered.
fn unnamed(
    unit: &Unit<Reader<'_>>,
    parents: &[(UnitOffset, UnitOffset)],
    entry: UnitOffset,
    tag: gimli::DwTag,
) -> String {
    if tag == gimli::DW_TAG_namespace {
        return "(anonymous namespace)".to_owned();
    }
    let parent = parent(parents, entry).unwrap_or(entry);
    let after = |offset: UnitOffset| parents.partition_point(|&(child, _)| child < offset);
    let is_unnamed_type = |&&(sibling, outer): &&(UnitOffset, UnitOffset)| {
        outer == parent
            && unit.entry(sibling).is_ok_and(|it| {
                let is_type =
                    !matches!(it.tag(), gimli::DW_TAG_namespace | gimli::DW_TAG_subprogram);
                is_type && it.attr_value(gimli::DW_AT_name).is_none()
            })
    };
    let earlier = parents[after(parent)..after(entry)].iter().filter(is_unnamed_type);
    format!("{{unnamed type#{}}}", earlier.count() + 1)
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
