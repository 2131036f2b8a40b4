//! Numbers each distinct location while a capture is read, and names it once afterwards.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use proftally_capture as capture;
use proftally_symbols::{Detail, ImageId, Machine, Namer, Place, SourceFrame, demangle};

use super::text::Texts;
use crate::{Frame, Image, Location, Profile};

#[derive(Default)]
pub(super) struct Locations {
    all: Vec<Location>,
    /// The locations that still need a name.
    places: HashMap<Place, u32>,
    unmapped: HashMap<u64, u32>,
    images: IndexSet<Image, RandomState>,
    texts: Texts,
}

impl Locations {
    pub(super) fn placed(&mut self, place: Place) -> u32 {
        *self.places.entry(place).or_insert_with(|| push(&mut self.all, Location::default()))
    }

    /// An address that belongs to no address space here.
    pub(super) fn unmapped(&mut self, address: u64) -> u32 {
        let location = Location { offset: address, ..Location::default() };
        *self.unmapped.entry(address).or_insert_with(|| push(&mut self.all, location))
    }

    pub(super) fn defined(&mut self, frame: &capture::Frame<'_>, machine: &mut Machine) -> u32 {
        let frames: Vec<Frame> = frame.lines.iter().filter_map(|line| self.frame(line)).collect();
        let has_image = !frame.image.is_empty();
        let needs_name = frames.is_empty() && has_image && !frame.is_final;
        if let Some(offset) = frame.file_offset.filter(|_| needs_name) {
            return self.placed(machine.place_in(frame.image, frame.build_id, offset));
        }
        let location = Location {
            frames,
            image: has_image.then(|| self.image(frame.image, frame.build_id)),
            offset: frame.file_offset.filter(|_| has_image).unwrap_or(frame.address),
            has_offset: has_image && frame.file_offset.is_some(),
            has_aliases: frame.has_aliases,
        };
        push(&mut self.all, location)
    }

    pub(super) fn name(mut self, machine: &Machine, lines: bool, profile: &mut Profile) {
        let mut pending: Vec<(Place, u32)> = self.places.drain().collect();
        pending.sort_unstable();
        let places: Vec<Place> = pending.iter().map(|&(place, _)| place).collect();
        let mut namer = Namer::new(if lines { Detail::Lines } else { Detail::Functions });
        let names = namer.name(machine, &places);
        profile.symbol_warnings = namer.take_warnings();
        let mut images: HashMap<ImageId, u32> = HashMap::default();
        for ((place, index), named) in pending.into_iter().zip(names) {
            let image = place.image().map(|id| {
                let add = || self.image(machine.image_path(id), namer.build_id(machine, id));
                let image = *images.entry(id).or_insert_with(add);
                if named.frames.is_empty()
                    && let Some(why) = namer.why_unnamed(machine, id)
                {
                    profile.why_unknown.entry(image).or_insert_with(|| why.clone());
                }
                image
            });
            let frame = |SourceFrame { function, system_name, file, line, .. }| Frame {
                function,
                system_name,
                file,
                line,
            };
            self.all[index as usize] = Location {
                frames: named.frames.iter().cloned().map(frame).collect(),
                image,
                offset: place.offset(),
                has_offset: image.is_some(),
                has_aliases: named.has_aliases,
            };
        }
        profile.locations = self.all;
        profile.images = self.images.into_iter().collect();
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

fn push(locations: &mut Vec<Location>, location: Location) -> u32 {
    locations.push(location);
    locations.len() as u32 - 1
}
