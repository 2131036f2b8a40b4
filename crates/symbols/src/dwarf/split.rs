//! Loads the units that `-gsplit-dwarf` left out of the binary.

use std::path::PathBuf;

use gimli::{Dwarf, DwarfPackage, DwoId, Unit, UnitRef};
use typed_arena::Arena;

use super::files::{self, Reader, Sections};
use crate::elf::Binary;
use crate::search::{Finder, path_of};
use crate::threads::Threads;

/// A unit with the sections that it refers to.
pub(super) type SplitUnit<'data> = (Dwarf<Reader<'data>>, Unit<Reader<'data>>);

pub(super) struct SplitUnits<'data> {
    pub(super) finder: &'data Finder,
    pub(super) binary: &'data Binary,
    pub(super) package: Option<&'data DwarfPackage<Reader<'data>>>,
    pub(super) sections: &'data Arena<Sections>,
    /// The first `.dwo` that was not found.
    pub(super) missing: Option<PathBuf>,
}

impl<'data> SplitUnits<'data> {
    /// The rest of `skeleton`. `None` if the unit is whole already, or its rest is missing.
    pub(super) fn load(
        &mut self,
        skeleton: UnitRef<'_, Reader<'data>>,
    ) -> gimli::Result<Option<SplitUnit<'data>>> {
        let Some(id) = skeleton.dwo_id else { return Ok(None) };
        let packaged = self.package.and_then(|package| package.find_cu(id, skeleton.dwarf).ok()?);
        if let Some(found) = packaged.and_then(|dwarf| with_unit(dwarf, &skeleton, id)) {
            return Ok(Some(found));
        }
        let name = skeleton.dwo_name()?.map(|name| skeleton.attr_string(name)).transpose()?;
        let parts = skeleton.comp_dir.iter().chain(&name);
        let path: PathBuf = parts.map(|part| path_of(part.slice())).collect();
        let found = files::split_units(self.finder, self.binary, &path).find_map(|file| {
            let sections = self.sections.alloc(Sections::load(&file, Threads::One).ok()?);
            let mut dwarf = sections.split_dwarf().ok()?;
            dwarf.make_dwo(skeleton.dwarf);
            with_unit(dwarf, &skeleton, id)
        });
        if found.is_none() {
            self.missing.get_or_insert(path);
        }
        Ok(found)
    }
}

fn with_unit<'data>(
    dwarf: Dwarf<Reader<'data>>,
    skeleton: &Unit<Reader<'data>>,
    id: DwoId,
) -> Option<SplitUnit<'data>> {
    let mut unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
    unit.copy_relocated_attributes(skeleton);
    (unit.dwo_id == Some(id)).then_some((dwarf, unit))
}
