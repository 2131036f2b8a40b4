//! The name stage: numbers each distinct location while events come, and names it at a snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use proftally_capture as capture;
use proftally_symbols::{ImageId, Machine, Namer, Place, SourceFrame, Unnamed, demangle};

use super::text::Texts;
use crate::{Frame, Image, Location, Profile};

#[derive(Default)]
pub(super) struct Locations {
    all: Arc<Vec<Location>>,
    places: HashMap<Place, u32>,
    foreign: HashMap<u64, u32>,
    /// The places that the next snapshot asks the namer about.
    unnamed: Vec<(Place, u32)>,
    /// How many of those [`Self::announce`] has seen.
    announced: usize,
    images: IndexSet<Image, RandomState>,
    why_unknown: BTreeMap<u32, Unnamed>,
    texts: Texts,
}

impl Locations {
    pub(super) fn placed(&mut self, place: Place) -> u32 {
        self.number(place, false)
    }

    pub(super) fn in_kernel(&mut self, place: Place) -> u32 {
        self.number(place, true)
    }

    /// The offset of a location in its file, or else its address. It is known before its name.
    pub(super) fn offset(&self, location: u32) -> u64 {
        self.all[location as usize].offset
    }

    /// An address in a guest or a hypervisor.
    pub(super) fn foreign(&mut self, address: u64) -> u32 {
        let location = Location { offset: address, ..Location::default() };
        *self.foreign.entry(address).or_insert_with(|| push(&mut self.all, location))
    }

    /// A frame that the capture has already named, or placed in its file.
    pub(super) fn defined(&mut self, frame: &capture::Frame<'_>, machine: &mut Machine) -> u32 {
        let frames: Vec<Frame> = frame.lines.iter().filter_map(|line| self.frame(line)).collect();
        let has_image = !frame.image.is_empty();
        let from_address =
            || Some(machine.offset_in(frame.image, frame.build_id, frame.image_address?));
        let file_offset = if has_image { frame.file_offset.or_else(from_address) } else { None };
        if let Some(offset) = file_offset
            && frames.is_empty()
            && !frame.is_final
        {
            return self.placed(machine.place_in(frame.image, frame.build_id, offset));
        }
        let location = Location {
            frames,
            image: has_image.then(|| self.image(frame.image, frame.build_id)),
            offset: file_offset.unwrap_or(frame.address),
            has_offset: file_offset.is_some(),
            function_start: file_offset.and(frame.function_start),
            has_aliases: frame.has_aliases,
            is_kernel: false,
        };
        push(&mut self.all, location)
    }

    /// Tells the namer which files it will be asked about.
    pub(super) fn announce(&mut self, machine: &Machine, namer: &mut Namer) {
        let mut images = BTreeSet::new();
        for (place, _) in self.unnamed.iter().skip(self.announced) {
            if let Place::File { image, .. } = *place {
                images.insert(image);
            }
        }
        self.announced = self.unnamed.len();
        for image in images {
            namer.expect(machine, image);
        }
    }

    /// Names the places that are new, and gives `profile` all locations and images.
    pub(super) fn fill(&mut self, machine: &Machine, namer: &mut Namer, profile: &mut Profile) {
        let mut unnamed = std::mem::take(&mut self.unnamed);
        self.announced = 0;
        unnamed.sort_unstable();
        let places: Vec<Place> = unnamed.iter().map(|&(place, _)| place).collect();
        let names = namer.name(machine, &places);
        let mut images: HashMap<ImageId, u32> = HashMap::default();
        for ((place, index), named) in unnamed.into_iter().zip(names) {
            let image = place.image().map(|id| {
                let add = || self.image(machine.image_path(id), namer.build_id(machine, id));
                *images.entry(id).or_insert_with(add)
            });
            if named.frames.is_empty()
                && let Some((id, image)) = place.image().zip(image)
                && let Some(why) = namer.why_unnamed(machine, id)
            {
                self.why_unknown.entry(image).or_insert_with(|| why.clone());
            }
            // A runtime lists its generated code as it goes, so a later snapshot may know more.
            if matches!(place, Place::Generated { .. }) {
                self.unnamed.push((place, index));
            }
            let location = &mut Arc::make_mut(&mut self.all)[index as usize];
            location.frames = named.frames.iter().map(frame_of).collect();
            location.image = image;
            location.has_offset = image.is_some();
            location.function_start = named.function_start;
            location.has_aliases = named.has_aliases;
        }
        profile.locations = Arc::clone(&self.all);
        profile.images = self.images.iter().cloned().collect();
        profile.why_unknown = self.why_unknown.clone();
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    /// Keeps the marked locations, and returns the new position of each of those.
    pub(super) fn retain(&mut self, is_used: &[bool]) -> Vec<u32> {
        let former = Arc::unwrap_or_clone(std::mem::take(&mut self.all));
        let mut positions = vec![0; former.len()];
        for (old, location) in former.into_iter().enumerate() {
            if is_used[old] {
                positions[old] = push(&mut self.all, location);
            }
        }
        let renumber = |index: &mut u32| {
            let old = *index as usize;
            *index = positions[old];
            is_used[old]
        };
        self.places.retain(|_, index| renumber(index));
        self.foreign.retain(|_, index| renumber(index));
        self.unnamed.retain_mut(|(_, index)| renumber(index));
        positions
    }

    fn number(&mut self, place: Place, is_kernel: bool) -> u32 {
        *self.places.entry(place).or_insert_with(|| {
            let index = push(
                &mut self.all,
                Location { offset: place.offset(), is_kernel, ..Location::default() },
            );
            self.unnamed.push((place, index));
            index
        })
    }

    fn image(&mut self, path: &[u8], build_id: &[u8]) -> u32 {
        let image = Image { path: self.texts.intern(path), build_id: build_id.to_vec() };
        self.images.insert_full(image).0 as u32
    }

    /// Writers that do not demangle give the linker's name in either field.
    fn frame(&mut self, line: &capture::Line<'_>) -> Option<Frame> {
        let given = self.texts.known(line.function);
        let system_name = self.texts.known(line.system_name).or_else(|| given.clone())?;
        let function = match given {
            Some(function) if function != system_name => function,
            _ => self.texts.intern(demangle(&system_name).as_bytes()),
        };
        let file = self.texts.known(line.file);
        Some(Frame { function, system_name, file, line: (line.line > 0).then_some(line.line) })
    }
}

fn frame_of(source: &SourceFrame) -> Frame {
    let SourceFrame { function, system_name, file, line, .. } = source.clone();
    Frame { function, system_name, file, line }
}

fn push(locations: &mut Arc<Vec<Location>>, location: Location) -> u32 {
    Arc::make_mut(locations).push(location);
    locations.len() as u32 - 1
}
