//! Generated code whose runtime writes a jitdump, which has times, lines and unwind tables.
//!
//! A runtime announces the file by mapping it. Without one, [`crate::naming`] uses the JIT map.

mod growing_map;
mod history;
mod jitdump;
mod lines;
mod loads;

use std::collections::BTreeMap;
use std::ops::Range;

use self::history::History;
pub(crate) use self::history::Version;
pub(crate) use self::loads::Load;
use crate::live::jit_map_of;
use crate::search::path_of;
use crate::sources::Sources;
use crate::space::Mapping;
use crate::{AddressSpace, Detail, During, ImageId, Named, Place, Unnamed, Warning};

/// The history of each image of generated code that has a jitdump.
pub(crate) struct Jitdumps {
    histories: BTreeMap<ImageId, History>,
    /// The time of the stack in hand.
    now: During,
}

impl Default for Jitdumps {
    fn default() -> Self {
        Self { histories: BTreeMap::new(), now: During::ALWAYS }
    }
}

/// Whether a map of this path announces a jitdump.
pub fn is_jitdump(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    let pid = name.strip_prefix(b"jit-").and_then(|rest| rest.strip_suffix(b".dump"));
    pid.is_some_and(|pid| pid.first().is_some_and(u8::is_ascii_digit))
}

impl Sources {
    /// The process `pid` lists the code of `image` in the jitdump at `path`.
    pub(crate) fn add_jitdump(
        &mut self,
        image: ImageId,
        pid: i32,
        path: &[u8],
        space: &AddressSpace,
    ) {
        let path = path_of(path);
        let home = self.jit_map(image).map(|map| &map.home);
        let candidates = match home.and_then(|home| home.root.as_ref()) {
            Some(root) => vec![root.finder.recorded(path)],
            None => self.finder.by_path(path),
        };
        let is_live = self.live.is_some();
        let map = is_live.then(|| home.map_or_else(|| jit_map_of(pid), |home| home.jit_map()));
        let history = || History::new(path.to_owned(), candidates, map, program_code(space));
        self.jitdumps.histories.entry(image).or_insert_with(history);
    }
}

impl Jitdumps {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.histories.is_empty()
    }

    /// Sets the time of the stacks that follow. `None` for an image that has no jitdump.
    pub(crate) fn advance(&mut self, image: ImageId, now: During) -> Option<Version> {
        self.now = now;
        Some(self.histories.get_mut(&image)?.advance(now))
    }

    pub(crate) fn catch_up(&mut self) {
        self.histories.values_mut().for_each(History::catch_up);
    }

    /// `place` with the time of its code, if it is generated.
    pub(crate) fn dated(&self, place: Place) -> Place {
        if let Place::Generated { image, address, .. } = place
            && let Some(history) = self.histories.get(&image)
        {
            let during = history.time_of_code(address, self.now);
            return Place::Generated { image, address, during };
        }
        place
    }

    /// The code that is at `place` now, if that is generated and certain.
    pub(crate) fn load(&self, place: Place) -> Option<&Load> {
        let Place::Generated { image, address, .. } = place else { return None };
        self.histories.get(&image)?.load(address, self.now)
    }

    /// Puts the jitdumps' names in place of the JIT maps', which are in `names`.
    pub(crate) fn rename(
        &self,
        places: &[Place],
        detail: Detail,
        names: &mut [Named],
    ) -> Vec<Warning> {
        let mut lack_times = BTreeMap::<ImageId, bool>::new();
        for (&place, named) in places.iter().zip(names) {
            if let Place::Generated { image, address, during } = place
                && let Some(history) = self.histories.get(&image)
            {
                *named = history.name(address, during, detail, std::mem::take(named));
                *lack_times.entry(image).or_default() |=
                    named.has_aliases && during == During::ALWAYS;
            }
        }
        let warning = |(image, lacks_times)| self.histories[&image].warning(lacks_times);
        lack_times.into_iter().filter_map(warning).collect()
    }

    /// `None` for an image that has no jitdump.
    pub(crate) fn why_unnamed(&self, image: ImageId) -> Option<Unnamed> {
        self.histories.get(&image).map(History::why_unnamed)
    }
}

/// The largest map of the program's own file, which is never unloaded.
fn program_code(space: &AddressSpace) -> Range<u64> {
    let is_program =
        |it: &Mapping| matches!(it, Mapping::File(file) if Some(file.image) == space.program);
    let maps = space.mappings().downwards_from(u64::MAX).filter(|(_, it)| is_program(it));
    maps.map(|(range, _)| range).max_by_key(|range| range.end - range.start).unwrap_or_default()
}
