//! Remembers which file held each frame, since a library can be gone before the snapshot.
//!
//! Nothing tells us of a `dlclose`. So each counted call checks that the libraries on its stack
//! are still the ones that were seen at those addresses.

use std::ffi::{CString, OsStr};
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fs, ptr};

use proftally_capture::Map;
use proftally_preload::layout::Segment;
use proftally_preload::walk::Module;

/// The images that one counter has met.
#[derive(Default)]
pub(crate) struct Images(Vec<&'static Image>);

/// Other code lies where a known image was, so the walk may have followed the wrong rules.
pub(crate) struct Replaced;

impl Images {
    /// The images that hold `frames`, innermost first.
    ///
    /// # Safety
    /// The frames must come from a walk of this thread's stack as it is now.
    #[cold]
    pub(crate) unsafe fn holding(&mut self, frames: &[u64]) -> Result<Vec<ImageOnStack>, Replaced> {
        let mut on_stack: Vec<ImageOnStack> = Vec::new();
        for address in frames.iter().map(|frame| frame - 1) {
            if on_stack.iter().any(|used| used.image.range.contains(&address)) {
                continue;
            }
            // SAFETY: no earlier frame was in replaced code, so this one is real and stays loaded.
            let image = unsafe { Module::containing(address) }.map(|module| self.intern(&module));
            self.make_room(image.map_or(address..address + 1, |it| it.range.clone()), image)?;
            on_stack.extend(image.map(|image| ImageOnStack { image, address }));
        }
        Ok(on_stack)
    }

    fn intern(&mut self, module: &Module) -> &'static Image {
        self.0.iter().copied().find(|image| image.is(module)).unwrap_or_else(|| {
            let image = Box::leak(Box::new(Image::new(module)));
            self.0.push(image);
            image
        })
    }

    /// Notes that `range` holds `image`, and none of the others.
    fn make_room(&self, range: Range<u64>, image: Option<&Image>) -> Result<(), Replaced> {
        let mut result = Ok(());
        for other in
            self.0.iter().filter(|it| it.range.start < range.end && range.start < it.range.end)
        {
            let is_loaded = image.is_some_and(|image| ptr::eq(image, *other));
            if other.is_loaded.swap(is_loaded, Relaxed) && !is_loaded {
                result = Err(Replaced);
            }
        }
        result
    }
}

/// An image, and the address of a call in it.
#[derive(Clone, Copy)]
pub(crate) struct ImageOnStack {
    pub(crate) image: &'static Image,
    address: u64,
}

impl ImageOnStack {
    /// # Safety
    /// The address must be that of a call on this thread's stack.
    #[inline]
    pub(crate) unsafe fn is_current(&self) -> bool {
        let image = self.image;
        // SAFETY: a module stays loaded while it has a frame on the stack.
        let module = || unsafe { Module::containing(self.address) };
        image.is_permanent
            || image.is_loaded.load(Relaxed) && module().is_some_and(|it| image.is(&it))
    }
}

impl PartialEq for ImageOnStack {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.image, other.image)
    }
}

/// An ELF file at the address where it was loaded.
pub(crate) struct Image {
    bias: u64,
    name: CString,
    build_id: Vec<u8>,
    segments: Vec<Segment>,
    range: Range<u64>,
    path: Vec<u8>,
    /// The program and its C library cannot be unloaded.
    is_permanent: bool,
    /// No other code has been seen in its place.
    is_loaded: AtomicBool,
}

impl Image {
    fn new(module: &Module) -> Self {
        let range = module.range();
        let in_c_library = libc::sysconf as *const () as u64;
        Self {
            bias: module.bias,
            name: module.name.into(),
            build_id: module.build_id().into(),
            segments: module.segments.iter().copied().filter(Segment::is_loaded).collect(),
            path: path(module),
            is_permanent: module.name.is_empty() || range.contains(&in_c_library),
            is_loaded: AtomicBool::new(true),
            range,
        }
    }

    fn is(&self, module: &Module) -> bool {
        self.bias == module.bias && *self.name == *module.name && self.build_id == module.build_id()
    }

    pub(crate) fn maps(&self, pid: i32) -> impl Iterator<Item = Map<'_>> {
        self.segments.iter().map(move |segment| {
            let range = segment.range(self.bias);
            let mut map = Map::new(Some(pid), range, segment.p_offset, &self.path);
            map.build_id = &self.build_id;
            map
        })
    }
}

/// The linker's name can be relative to a directory that the process has left, so the kernel is
/// asked first.
fn path(module: &Module) -> Vec<u8> {
    // SAFETY: it has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    let first = module.segments.iter().find(|segment| segment.is_loaded());
    let mapped = first.map(|segment| segment.range(module.bias)).and_then(|range| {
        let (start, end) = (range.start / page * page, range.end.next_multiple_of(page));
        fs::read_link(format!("/proc/self/map_files/{start:x}-{end:x}")).ok()
    });
    let path = mapped.unwrap_or_else(|| match module.name.to_bytes() {
        [] => env::current_exe().unwrap_or_default(),
        name => OsStr::from_bytes(name).into(),
    });
    let path = path.into_os_string().into_vec();
    path.strip_suffix(b" (deleted)").unwrap_or(&path).into()
}
