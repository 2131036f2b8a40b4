//! The recorded system, as far as names need it.

use std::ops::Range;

use foldhash::HashMap;

use crate::elf::{Segments, Variables};
use crate::generated::{Jitdumps, is_jitdump};
use crate::given::GivenNames;
use crate::image::{Image, Images, KERNEL, Kind, is_anonymous};
use crate::kernel::{Kernel, module_name};
use crate::live::Live;
use crate::moved_code::MovedCode;
use crate::overlays::Overlays;
use crate::search::Finder;
use crate::sources::Sources;
use crate::space::{FileMapping, Mapping, unique_id};
use crate::{AddressSpace, CodeAddress, During, Error, ImageId, Map, Place, Search};

/// One capture's images, its kernel and the names that it brought.
pub struct Machine {
    /// Tells this machine from others in a cache that they share.
    pub(crate) id: u64,
    pub(crate) sources: Sources,
    pub(crate) given_names: GivenNames,
    kernel_space: AddressSpace,
    /// The image of all kernel addresses, while the capture has symbols but no map for them.
    unmapped_kernel: Option<ImageId>,
    moved_code: MovedCode,
    variables: HashMap<ImageId, Option<Variables>>,
    segments: HashMap<ImageId, Segments>,
}

/// A key for caches: under equal layouts, an address has the same place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The [id](AddressSpace::id) of the address space.
    pub space: u64,
    /// The version of the capture's own names that apply; 0 if it has none.
    pub names: u64,
}

/// The maps below a variable that may be its image's: its segments, gaps and anonymous `.bss`.
const MAX_MAPS_BELOW_VARIABLE: usize = 12;

impl Machine {
    /// A machine with no images. Fails if something that `search` names cannot be used.
    pub fn new(search: &Search) -> Result<Self, Error> {
        let finder = Finder::new(search)?;
        let kernel = Kernel::new(search.kallsyms.as_deref())?;
        let mut machine = Self {
            id: unique_id(),
            sources: Sources {
                images: Images::default(),
                finder,
                kernel,
                live: None,
                jitdumps: Jitdumps::default(),
                overlays: Overlays::default(),
            },
            given_names: GivenNames::default(),
            kernel_space: AddressSpace::default(),
            unmapped_kernel: None,
            moved_code: MovedCode::default(),
            variables: HashMap::default(),
            segments: HashMap::default(),
        };
        machine.kernel_changed();
        Ok(machine)
    }

    /// Puts `map` into `space`, over whatever was there. `pid` says whose JIT map names it, if it
    /// is anonymous memory.
    pub fn map(&mut self, space: &mut AddressSpace, pid: i32, map: &Map<'_>) {
        if map.range.is_empty() {
            return;
        }
        if is_jitdump(map.path) {
            let image = self.generated_code(space, pid);
            return self.sources.add_jitdump(image, pid, map.path, space);
        }
        let mapping = if !is_anonymous(map) {
            let image = self.sources.images.intern(Image::of_map(map));
            let file = FileMapping { image, to_offset: map.offset.wrapping_sub(map.range.start) };
            if let (Some(live), 1..) = (&mut self.sources.live, pid) {
                if space.program.is_none() {
                    live.note_root(&self.sources.finder, pid);
                }
                live.hold(&self.sources.finder, image, pid, map);
            }
            self.sources.overlays.note_map(pid, image);
            space.program.get_or_insert(image);
            if let Some(moved) = self.moved_code.below_file_map(&self.sources, space, map, file) {
                space.insert(moved, Mapping::File(file));
            }
            Mapping::File(file)
        } else if let Some(file) = self.moved_code.in_anonymous_map(&self.sources, space, map) {
            Mapping::File(file)
        } else {
            Mapping::Generated(self.generated_code(space, pid))
        };
        space.insert(map.range.clone(), mapping);
    }

    /// A running process has `map`, which may be [mapped](Self::map) only after it has ended.
    /// `outer_pid` is its number in `/proc`.
    pub fn hold(&mut self, pid: i32, outer_pid: i32, map: &Map<'_>) {
        let Sources { live: Some(live), images, finder, .. } = &mut self.sources else { return };
        if is_anonymous(map) {
            live.note_home(finder, pid, outer_pid);
        } else {
            live.hold(finder, images.intern(Image::of_map(map)), outer_pid, map);
        }
    }

    /// Maps the kernel, a module, or other code that the kernel loaded.
    pub fn map_kernel(&mut self, map: &Map<'_>) {
        let mut range = map.range.clone();
        let image = if let Some(symbol) = map.path.strip_prefix(KERNEL) {
            self.sources.kernel.set_map(&range, symbol, map.offset);
            self.set_build_id(KERNEL, map.build_id);
            self.kernel_changed();
            Image::kernel()
        } else {
            range.end = self.next_module_within(map).unwrap_or(range.end);
            Image::new(Kind::Module { start: range.start }, map.path, map.build_id)
        };
        let image = self.sources.images.intern(image);
        self.kernel_space.insert(range, Mapping::Kernel(image));
    }

    /// Gives the build id of every map of `path`, earlier or later, that has none of its own.
    pub fn set_build_id(&mut self, path: &[u8], id: &[u8]) {
        let path = if path.starts_with(KERNEL) { KERNEL } else { path };
        self.sources.images.set_build_id(path, id);
    }

    /// Gives the next layer of the container in which `pid` will map its files.
    pub fn add_overlay(&mut self, pid: i32, on_host: &[u8], in_container: &[u8]) {
        self.sources.overlays.add(pid, on_host, in_container);
    }

    /// Gives the `/proc/kallsyms` that the capture holds.
    pub fn set_kallsyms(&mut self, text: &[u8]) {
        self.sources.kernel.embed(text);
        self.kernel_changed();
    }

    /// Says that the capture is being made here and now, so that the running kernel's symbols
    /// and vDSO are the right ones even without a build id, and files are found through `/proc`.
    pub fn assume_this_machine(&mut self) {
        self.sources.kernel.assume_running();
        self.sources.live = Some(Live::default());
        self.kernel_changed();
    }

    /// Names addresses exactly as stacks hold them, for one pid or else everywhere.
    pub fn add_name(&mut self, pid: Option<i32>, range: Range<u64>, name: &[u8]) {
        self.given_names.add(pid, range, name);
    }

    /// Whether any code has names that depend on the time.
    #[inline]
    pub fn has_jitdumps(&self) -> bool {
        !self.sources.jitdumps.is_empty()
    }

    /// Says when the stack was taken that is unwound or located next. `space` gets a new id if its
    /// generated code was not the same at the last call.
    pub fn advance(&mut self, space: &mut AddressSpace, now: During) {
        let Some((_, image)) = space.generated else { return };
        let version = self.sources.jitdumps.advance(image, now);
        if space.code_version != version {
            space.code_version = version;
            space.renew_id();
        }
    }

    /// Reads what running programs have added to their jitdumps. Call it before naming.
    pub fn catch_up(&mut self) {
        self.sources.jitdumps.catch_up();
    }

    /// The key under which the answers of [`locate`](Self::locate) may be cached.
    #[inline]
    pub fn layout(&self, space: &AddressSpace, pid: i32) -> Layout {
        Layout { space: space.id(), names: self.given_names.version(Some(pid)) }
    }

    /// The same for [`locate_in_kernel`](Self::locate_in_kernel). No process has this layout.
    #[inline]
    pub fn kernel_layout(&self) -> Layout {
        Layout { space: self.kernel_space.id(), names: self.given_names.version(None) }
    }

    /// Where a process's address is. `pid` chooses among the [added names](Self::add_name).
    pub fn locate(&self, space: &AddressSpace, pid: i32, address: CodeAddress) -> Place {
        let place = self.sources.jitdumps.dated(space.place(address.within_instruction()));
        self.with_given_name(place, Some(pid), address)
    }

    /// Where a kernel address is.
    pub fn locate_in_kernel(&self, address: CodeAddress) -> Place {
        let mut place = self.kernel_space.place(address.within_instruction());
        if let (Place::Unmapped { address }, Some(image)) = (place, self.unmapped_kernel) {
            place = Place::Kernel { image, address };
        }
        self.with_given_name(place, None, address)
    }

    /// The place at a file offset, for a capture that has located its addresses already.
    pub fn place_in(&mut self, path: &[u8], build_id: &[u8], offset: u64) -> Place {
        Place::File { image: self.sources.images.intern(Image::of_file(path, build_id)), offset }
    }

    /// The file offset of what lies `address` past a file's first segment once it is loaded. Where
    /// the file is missing, the two are taken to be equal.
    pub fn offset_in(&mut self, path: &[u8], build_id: &[u8], address: u64) -> u64 {
        let image = self.sources.images.intern(Image::of_file(path, build_id));
        let read = || self.sources.open(image).map(|binary| binary.segments).unwrap_or_default();
        let segments = self.segments.entry(image).or_insert_with(read);
        segments.offset_of(segments.start().wrapping_add(address)).unwrap_or(address)
    }

    /// The static variable at `address`, and the offset in it. Only its image's code need be mapped.
    pub fn variable(&mut self, space: &AddressSpace, address: u64) -> Option<(String, u64)> {
        let mut files = Vec::new();
        for (_, mapping) in space.mappings().downwards_from(address).take(MAX_MAPS_BELOW_VARIABLE) {
            if let Mapping::File(file) = mapping {
                files.push(file);
            }
        }
        let image = files.first()?.image;
        let own = files.iter().take_while(|file| file.image == image);
        let to_offsets: Vec<_> = own.map(|file| file.to_offset).collect();
        let read = || Some(Variables::of(&self.sources.open(image).ok()?));
        self.variables.entry(image).or_insert_with(read).as_ref()?.find(address, &to_offsets)
    }

    /// The path in the capture; `[kernel.kallsyms]` for the kernel and `[JIT]` for generated code.
    pub fn image_path(&self, id: ImageId) -> &[u8] {
        &self.sources.images.get(id).path
    }

    fn with_given_name(&self, place: Place, pid: Option<i32>, address: CodeAddress) -> Place {
        match self.given_names.find(pid, address.raw()) {
            Some(name) => Place::Given { name, image: place.image(), offset: place.offset() },
            None => place,
        }
    }

    /// A child keeps the code that its parent generated, and starts an image for its own.
    fn generated_code(&mut self, space: &mut AddressSpace, pid: i32) -> ImageId {
        match space.generated {
            Some((owner, image)) if owner == pid => image,
            _ => {
                let image = self.sources.images.add_generated(pid);
                if let (Some(live), 1..) = (&mut self.sources.live, pid) {
                    live.note_generated_code(&self.sources.finder, image, pid);
                }
                space.generated = Some((pid, image));
                image
            }
        }
    }

    /// Where another module starts in the range of `map`. A module's size counts its data too,
    /// which lies elsewhere since Linux 6.4, so the range can reach over its neighbours' code.
    fn next_module_within(&self, map: &Map<'_>) -> Option<u64> {
        // BPF programs come and go during a recording, and their sizes are exact.
        let is_module = |path: &[u8]| path.starts_with(b"[") || path.starts_with(b"/");
        if !is_module(map.path) {
            return None;
        }
        let mut lowest = None;
        for (_, mapping) in self.kernel_space.mappings().overlapping(map.range.clone()) {
            let Mapping::Kernel(image) = mapping else { continue };
            let other = self.sources.images.get(image);
            if let Kind::Module { start } = other.kind
                && start > map.range.start
                && module_name(&other.path) != module_name(map.path)
            {
                lowest = Some(start);
            }
        }
        lowest
    }

    fn kernel_changed(&mut self) {
        let Sources { images, kernel, .. } = &mut self.sources;
        self.unmapped_kernel =
            kernel.has_symbols_but_no_map().then(|| images.intern(Image::kernel()));
        self.kernel_space.renew_id();
    }
}
