//! The recorded system, as far as names need it.
#![allow(dead_code, unused_variables, clippy::ptr_arg)]

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use crate::image::{Image, Images, KERNEL, Kind};
use crate::named::Naming;
use crate::range_map::RangeMap;
use crate::spaces::{Mapping, Spaces};
use crate::{
    Arch, CodeAddress, Detail, Error, ImageId, Named, Place, Search, SourceFrame, Space, StackEnd,
};

/// One capture's address spaces, images and names.
#[derive(Default)]
pub struct Machine {
    spaces: Spaces,
    images: Images,
    given_names: Vec<Box<[u8]>>,
    given_ranges: HashMap<Option<i32>, RangeMap<u32>>,
    why_unknown: HashMap<ImageId, String>,
    warnings: Vec<String>,
}

impl Machine {
    /// A machine with nothing mapped.
    pub fn new(search: &Search) -> Result<Self, Error> {
        for directory in search.sysroot.iter().chain(&search.debug_dirs) {
            directory.read_dir().map_err(|error| Error::new(directory, error))?;
        }
        Ok(Self::default())
    }

    /// Maps a file.
    pub fn map(
        &mut self,
        space: Space,
        range: Range<u64>,
        offset: u64,
        path: &[u8],
        build_id: &[u8],
        inode: u64,
    ) {
        let image = match space {
            Space::Process(pid) => Image::in_process(pid, &range, path, build_id, inode),
            Space::Kernel if path.starts_with(KERNEL) => Image::new(Kind::Kernel, KERNEL, build_id),
            Space::Kernel => Image::new(Kind::Module { start: range.start }, path, build_id),
        };
        let to_offset = if image.has_file() { offset.wrapping_sub(range.start) } else { 0 };
        let image = self.images.intern(image);
        self.spaces.map(space, range, Mapping { image, to_offset });
    }

    /// Copies an address space.
    pub fn fork(&mut self, parent: i32, child: i32) {
        self.spaces.fork(Space::Process(parent), Space::Process(child));
    }

    /// Empties an address space.
    pub fn exec(&mut self, pid: i32) {
        self.spaces.clear(Space::Process(pid));
    }

    /// Gives a path's build id.
    pub fn set_build_id(&mut self, path: &[u8], id: &[u8]) {
        self.images.set_build_id(path, id);
    }

    /// Gives the capture's kallsyms.
    pub fn set_kallsyms(&mut self, text: &[u8]) {}

    /// Says that the capture is being made here and now.
    pub fn assume_this_machine(&mut self) {}

    /// Names a range.
    pub fn add_name(&mut self, pid: Option<i32>, range: Range<u64>, name: &[u8]) {
        self.given_ranges.entry(pid).or_default().insert(range, self.given_names.len() as u32);
        self.given_names.push(name.into());
        self.spaces.renew_layout(pid.map_or(Space::Kernel, Space::Process));
    }

    /// Equal values mean equal answers from [`locate`](Self::locate).
    pub fn layout(&self, space: Space) -> u64 {
        if space == Space::Kernel { !self.spaces.layout(space) } else { self.spaces.layout(space) }
    }

    /// Where an address is now.
    pub fn locate(&mut self, space: Space, address: CodeAddress) -> Place {
        let pid = if let Space::Process(pid) = space { Some(pid) } else { None };
        let given_name =
            [pid, None].iter().find_map(|pid| self.given_ranges.get(pid)?.get(address.raw()));
        let address = address.within_instruction();
        match self.spaces.find(space, address) {
            Some((image, offset)) => Place { image: Some(image), given_name, offset },
            None => Place { image: None, given_name, offset: address },
        }
    }

    /// A place in a file.
    pub fn place_in(&mut self, path: &[u8], build_id: &[u8], offset: u64) -> Place {
        let image = self.images.intern(Image::new(Kind::File { inode: 0 }, path, build_id));
        Place { image: Some(image), given_name: None, offset }
    }

    /// Unwinds a stack dump.
    pub fn unwind(
        &mut self,
        pid: i32,
        arch: Arch,
        mask: u64,
        registers: &[u64],
        stack: &[u8],
        out: &mut Vec<CodeAddress>,
    ) -> StackEnd {
        let ip = if arch == Arch::X86_64 { 8 } else { 32 };
        out.extend(
            registers
                .get((mask & ((1 << ip) - 1)).count_ones() as usize)
                .map(|&ip| CodeAddress::Instruction(ip)),
        );
        StackEnd::NoUnwindInfo
    }

    /// Names places.
    pub fn name(&mut self, places: &[Place], detail: Detail) -> Vec<Named> {
        let mut names = vec![Named::default(); places.len()];
        let mut by_image = BTreeMap::<_, Vec<_>>::new();
        for (index, place) in places.iter().enumerate() {
            if let Some(given) = place.given_name {
                names[index].frames.push(SourceFrame::verbatim(&String::from_utf8_lossy(
                    &self.given_names[given as usize],
                )));
            } else if let Some(image) = place.image {
                by_image.entry(image).or_default().push(index);
            }
        }
        for (id, indices) in by_image {
            let offsets: Vec<_> = indices.iter().map(|&index| places[index].offset).collect();
            let naming = crate::elf::name(&self.images.get(id).path, &offsets)
                .unwrap_or_else(|| Naming::unknown("the file was not found"));
            self.why_unknown.insert(id, naming.why_unknown);
            self.warnings.extend(naming.warnings);
            for (index, named) in indices.into_iter().zip(naming.names) {
                names[index] = named;
            }
        }
        names
    }

    /// Names static data.
    pub fn variable(&mut self, pid: i32, address: u64) -> Option<(String, u64)> {
        self.spaces.mappings(Space::Process(pid));
        None
    }

    /// The path in the capture.
    pub fn image_path(&self, id: ImageId) -> &[u8] {
        &self.images.get(id).path
    }

    /// The build id.
    pub fn image_build_id(&self, id: ImageId) -> &[u8] {
        self.images.build_id(id)
    }

    /// Why addresses have no name.
    pub fn why_unknown(&self, id: ImageId) -> String {
        self.why_unknown.get(&id).cloned().unwrap_or_default()
    }

    /// The warnings so far.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }
}
