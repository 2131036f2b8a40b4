//! The recorded system, as far as names need it.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::elf::Variables;
use crate::given::GivenNames;
use crate::image::{Image, Images, KERNEL, Kind};
use crate::kernel::Kernel;
use crate::search::Finder;
use crate::sources::Sources;
use crate::spaces::{Mapping, Spaces};
use crate::unwind::{Registers, Unwinder, Walk};
use crate::{Arch, CodeAddress, Detail, Error, ImageId, Named, Place, Search, Space, StackEnd};

/// One capture's address spaces, images and names.
pub struct Machine {
    spaces: Spaces,
    sources: Sources,
    given_names: GivenNames,
    unwinder: Unwinder,
    variables: HashMap<ImageId, Option<Variables>>,
    findings: HashMap<ImageId, Finding>,
    warnings: Vec<String>,
    warned: HashSet<String>,
}

/// What naming learnt about an image.
struct Finding {
    why_unknown: String,
    build_id: Vec<u8>,
}

/// The maps below a variable that may be its image's: its segments, gaps and anonymous `.bss`.
const MAX_MAPS_BELOW_VARIABLE: usize = 12;

impl Machine {
    /// A machine with nothing mapped. Fails if something that `search` names cannot be used.
    pub fn new(search: &Search) -> Result<Self, Error> {
        let finder = Finder::new(search)?;
        let (kernel, warning) = Kernel::new(search.kallsyms.as_deref())?;
        Ok(Self {
            spaces: Spaces::default(),
            sources: Sources { images: Images::default(), finder, kernel },
            given_names: GivenNames::default(),
            unwinder: Unwinder::default(),
            variables: HashMap::default(),
            findings: HashMap::default(),
            warnings: warning.into_iter().collect(),
            warned: HashSet::default(),
        })
    }

    /// Maps the file `path` from `offset` on, over whatever was in `range`.
    ///
    /// An empty `build_id` and an `inode` of 0 are unknown. The kernel's path is
    /// `[kernel.kallsyms]SYMBOL`, with that symbol's address for an offset.
    pub fn map(
        &mut self,
        space: Space,
        range: Range<u64>,
        offset: u64,
        path: &[u8],
        build_id: &[u8],
        inode: u64,
    ) {
        let image = match (space, path.strip_prefix(KERNEL)) {
            (Space::Process(pid), _) => Image::in_process(pid, &range, path, build_id, inode),
            (Space::Kernel, None) => {
                Image::new(Kind::Module { start: range.start }, path, build_id)
            }
            (Space::Kernel, Some(symbol)) => {
                self.sources.kernel.set_map(&range, symbol, offset);
                self.spaces.renew_layout(space);
                self.set_build_id(KERNEL, build_id);
                Image::kernel()
            }
        };
        let to_offset = if image.has_file() { offset.wrapping_sub(range.start) } else { 0 };
        let image = self.sources.images.intern(image);
        self.spaces.map(space, range, Mapping { image, to_offset });
    }

    /// Gives the process `child` a copy of its parent's maps.
    pub fn fork(&mut self, parent: i32, child: i32) {
        self.spaces.fork(Space::Process(parent), Space::Process(child));
        if self.given_names.has_own(parent) || self.given_names.has_own(child) {
            self.spaces.renew_layout(Space::Process(child));
        }
    }

    /// Empties a process's address space.
    pub fn exec(&mut self, pid: i32) {
        self.spaces.clear(Space::Process(pid));
        if self.given_names.has_own(pid) {
            self.spaces.renew_layout(Space::Process(pid));
        }
    }

    /// Gives the build id of every map of `path`, earlier or later, that has none of its own.
    pub fn set_build_id(&mut self, path: &[u8], id: &[u8]) {
        let path = if path.starts_with(KERNEL) { KERNEL } else { path };
        self.sources.images.set_build_id(path, id);
    }

    /// Gives the `/proc/kallsyms` that the capture holds.
    pub fn set_kallsyms(&mut self, text: &[u8]) {
        self.sources.kernel.embed(text);
        self.spaces.renew_layout(Space::Kernel);
    }

    /// Says that the capture is being made here and now, so that the running kernel's symbols
    /// and vDSO are the right ones even without a build id.
    pub fn assume_this_machine(&mut self) {
        self.sources.kernel.assume_running();
        self.spaces.renew_layout(Space::Kernel);
    }

    /// Names addresses exactly as stacks hold them, in one process or else everywhere.
    pub fn add_name(&mut self, pid: Option<i32>, range: Range<u64>, name: &[u8]) {
        self.given_names.add(pid, range, name);
        if let Some(pid) = pid {
            self.spaces.renew_layout(Space::Process(pid));
        }
    }

    /// A key for caching: under equal layouts, [`locate`](Self::locate) gives equal answers.
    #[inline]
    pub fn layout(&self, space: Space) -> u64 {
        // An empty kernel does not answer as an empty process does.
        let own = self.spaces.layout(space) << 1 | u64::from(space == Space::Kernel);
        own.wrapping_add(self.given_names.count() << 36)
    }

    /// Where an address is at this moment.
    pub fn locate(&mut self, space: Space, address: CodeAddress) -> Place {
        let pid = if let Space::Process(pid) = space { Some(pid) } else { None };
        let given_name = self.given_names.find(pid, address.raw());
        let address = address.within_instruction();
        let (image, offset) = match self.spaces.find(space, address) {
            Some((image, offset)) => (Some(image), offset),
            None if space == Space::Kernel && self.sources.kernel.has_symbols_but_no_map() => {
                (Some(self.sources.images.intern(Image::kernel())), address)
            }
            None => (None, address),
        };
        Place { image, given_name, offset }
    }

    /// The place at a file offset, for a capture that has located its addresses already.
    pub fn place_in(&mut self, path: &[u8], build_id: &[u8], offset: u64) -> Place {
        let image = self.sources.images.intern(Image::of_file(path, build_id));
        Place { image: Some(image), given_name: None, offset }
    }

    /// Appends the instruction pointer and its callers to `out`.
    ///
    /// `registers` has a value for each bit of `mask`, in perf's numbering, and `stack` is the
    /// memory from the stack pointer upwards.
    pub fn unwind(
        &mut self,
        pid: i32,
        arch: Arch,
        mask: u64,
        registers: &[u64],
        stack: &[u8],
        out: &mut Vec<CodeAddress>,
    ) -> StackEnd {
        let Self { unwinder, sources, spaces, .. } = self;
        let walk = Walk { unwinder, sources, spaces, space: Space::Process(pid), arch };
        walk.run(Registers::from_perf(arch, mask, registers), stack, out)
    }

    /// Names `places`, in their order. Each call reads the images anew, so ask for all at once.
    pub fn name(&mut self, places: &[Place], detail: Detail) -> Vec<Named> {
        let mut names = vec![Named::default(); places.len()];
        let mut by_image = BTreeMap::<ImageId, Vec<(u64, usize)>>::new();
        for (index, place) in places.iter().enumerate() {
            match (place.given_name, place.image) {
                (Some(given), _) => names[index] = self.given_names.named(given),
                (None, Some(image)) => {
                    by_image.entry(image).or_default().push((place.offset, index))
                }
                (None, None) => {}
            }
        }
        let sources = &self.sources;
        let jobs = Vec::from_iter(by_image).into_par_iter().with_max_len(1);
        let answers = jobs.map(|(image, mut wanted)| {
            wanted.sort_unstable();
            let offsets: Vec<_> = wanted.iter().map(|&(offset, _)| offset).collect();
            (image, wanted, sources.name(image, &offsets, detail))
        });
        for (image, wanted, (naming, build_id)) in answers.collect::<Vec<_>>() {
            for ((_, index), named) in wanted.into_iter().zip(naming.names) {
                names[index] = named;
            }
            self.findings.insert(image, Finding { why_unknown: naming.why_unknown, build_id });
            let warnings = naming.warnings.into_iter();
            self.warnings.extend(warnings.filter(|warning| self.warned.insert(warning.clone())));
        }
        names
    }

    /// The static variable at `address`, and the offset in it. Only its image's code need be mapped.
    pub fn variable(&mut self, pid: i32, address: u64) -> Option<(String, u64)> {
        let mappings = self.spaces.mappings(Space::Process(pid))?;
        let below = mappings.downwards_from(address).take(MAX_MAPS_BELOW_VARIABLE);
        let files =
            below.map(|(_, map)| map).filter(|map| self.sources.images.get(map.image).has_file());
        let files: Vec<_> = files.collect();
        let image = files.first()?.image;
        let own = files.iter().take_while(|map| map.image == image);
        let to_offsets: Vec<_> = own.map(|map| map.to_offset).collect();
        let read = || Some(Variables::of(&self.sources.open(image).ok()?));
        self.variables.entry(image).or_insert_with(read).as_ref()?.find(address, &to_offsets)
    }

    /// The path in the capture; `[kernel.kallsyms]` for the kernel and `[JIT]` for generated code.
    pub fn image_path(&self, id: ImageId) -> &[u8] {
        &self.sources.images.get(id).path
    }

    /// The build id of the file that gave the names, else the capture's; empty if unknown.
    pub fn image_build_id(&self, id: ImageId) -> &[u8] {
        let found = self.findings.get(&id).map(|finding| &finding.build_id[..]);
        found.filter(|found| !found.is_empty()).unwrap_or_else(|| self.sources.images.build_id(id))
    }

    /// Why [`name`](Self::name) left places in this image unknown, and what would help.
    pub fn why_unknown(&self, id: ImageId) -> String {
        self.findings.get(&id).map(|finding| finding.why_unknown.clone()).unwrap_or_default()
    }

    /// What the user should hear however few addresses it concerns. Each comes once.
    pub fn take_warnings(&mut self) -> Vec<String> {
        mem::take(&mut self.warnings)
    }
}
