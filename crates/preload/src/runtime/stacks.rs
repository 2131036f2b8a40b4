//! Interns stacks, each with the modules that its addresses were in at the time.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::{iter, slice};

use crate::layout::{self, Entry, Id, MAX_DEPTH, Stack};
use crate::runtime::index::{self, Index};
use crate::runtime::writer::{Writer, as_bytes};
use crate::runtime::{interpose, pages, process};
use crate::sys;
use crate::walk::{Module, Registers, Walker};

/// All zeros is an empty one.
#[repr(C)]
pub(crate) struct Stacks {
    walker_generation: u64,
    known: Known,
    frames: [u64; MAX_DEPTH],
    walker: Walker,
}

#[repr(C)]
struct Known {
    stacks: Index,
    modules: Modules,
    module_ids: [u64; MAX_DEPTH],
}

#[repr(C)]
struct Modules {
    index: Index,
    path: [u8; 4096],
}

impl Stacks {
    /// # Safety
    /// `start` must describe a frame of this thread that has not returned.
    #[inline(never)]
    pub(crate) unsafe fn walk(
        &mut self,
        start: &Registers,
        depth: usize,
        writer: &mut Writer,
    ) -> Option<Id> {
        let generation = process::module_generation();
        if generation != Some(self.walker_generation) {
            self.walker.forget_code();
            self.walker_generation = generation.unwrap_or(0);
        }
        let room = &mut self.frames[..depth.min(MAX_DEPTH)];
        // SAFETY: the caller's promise; and a module cannot be unloaded while its frames are live.
        unsafe {
            let walk = self.walker.walk(start, interpose::own_code(), room);
            self.known.intern(&room[..walk.depth], walk.is_cut, generation, writer)
        }
    }

    /// # Safety
    /// The module must stay loaded during the call.
    pub(crate) unsafe fn module_at(&mut self, address: u64, writer: &mut Writer) -> Option<Id> {
        // SAFETY: the caller's promise.
        let module = unsafe { Module::containing(address) };
        module.map_or(Some(Id::NONE), |module| self.known.modules.intern(&module, writer))
    }

    pub(crate) fn change_thread(&mut self) {
        self.walker.change_thread();
    }

    pub(crate) fn path_buffer(&mut self) -> &mut [u8] {
        &mut self.known.modules.path
    }
}

impl Known {
    /// # Safety
    /// The frames' modules must stay loaded during the call.
    #[inline(always)]
    unsafe fn intern(
        &mut self,
        frames: &[u64],
        is_cut: bool,
        generation: Option<u64>,
        writer: &mut Writer,
    ) -> Option<Id> {
        let hash = index::hash_words(frames);
        let is_current = |stack: &Entry<Stack>| Some(stack.checked.load(Relaxed)) == generation;
        match self.stacks.find(hash, |stack| is_current(stack) && is_same(stack, frames, is_cut)) {
            Some(stack) => Some(stack.id()),
            // SAFETY: the caller's promise.
            None => unsafe { self.check_or_add(frames, is_cut, generation, writer) },
        }
    }

    /// After an unload, a known stack serves again if its modules are the same.
    ///
    /// # Safety
    /// As for `intern`.
    #[cold]
    unsafe fn check_or_add(
        &mut self,
        frames: &[u64],
        is_cut: bool,
        generation: Option<u64>,
        writer: &mut Writer,
    ) -> Option<Id> {
        let (mut count, mut range) = (0, 0..0);
        for &frame in frames {
            if !range.contains(&frame)
                // SAFETY: the caller's promise.
                && let Some(module) = unsafe { Module::containing(frame) }
            {
                range = module.range();
                let Id(id) = self.modules.intern(&module, writer)?;
                if !self.module_ids[..count].contains(&id) {
                    self.module_ids[count] = id;
                    count += 1;
                }
            }
        }
        let (hash, modules) = (index::hash_words(frames), &self.module_ids[..count]);
        let known = self.stacks.find(hash, |stack: &Entry<Stack>| {
            is_same(stack, frames, is_cut) && stack.words(Stack::MODULES) == modules
        });
        let stack = known.or_else(|| {
            self.stacks.reserve()?;
            let stack = Stack { is_cut: is_cut.into(), checked: 0.into() };
            let stack = writer.append(stack, &[as_bytes(frames), as_bytes(modules)])?;
            self.stacks.insert(hash, stack);
            Some(stack)
        })?;
        stack.checked.store(generation.unwrap_or(0), Relaxed);
        Some(stack.id())
    }
}

#[inline(always)]
fn is_same(stack: &Entry<Stack>, frames: &[u64], is_cut: bool) -> bool {
    stack.is_cut == u64::from(is_cut) && stack.bytes(Stack::FRAMES) == as_bytes(frames)
}

impl Modules {
    fn intern(&mut self, module: &Module, writer: &mut Writer) -> Option<Id> {
        let (name, build_id) = (module.name.to_bytes(), module.build_id());
        let hash = index::hash(module.bias);
        let known = self.index.find(hash, |known: &Entry<layout::Module>| {
            known.bias == module.bias
                && known.bytes(layout::Module::BUILD_ID) == build_id
                && known.bytes(layout::Module::NAME) == name
        });
        if let Some(known) = known {
            return Some(known.id());
        }
        self.index.reserve()?;
        let path = mapped_path(module, &mut self.path).unwrap_or_default();
        let inode = if build_id.is_empty() { inode(module, path) } else { 0 };
        let table = module.segments;
        // SAFETY: program headers have no padding.
        let segments = unsafe { slice::from_raw_parts(table.as_ptr().cast(), size_of_val(table)) };
        let record = layout::Module { bias: module.bias, inode };
        let entry = writer.append(record, &[name, build_id, path.to_bytes(), segments])?;
        self.index.insert(hash, entry);
        Some(entry.id())
    }
}

/// The linker's name for a module can be relative to a directory that the process has left.
fn mapped_path<'a>(module: &Module, buffer: &'a mut [u8]) -> Option<&'a CStr> {
    let page = pages::size() as u64;
    let mut loaded = module.segments.iter().filter(|segment| segment.is_loaded());
    let range = loaded.next()?.range(module.bias);
    let (start, end) = (range.start / page * page, range.end.next_multiple_of(page));
    let prefix = b"/proc/self/map_files/".iter().copied();
    let mut link = [0; 64];
    let text = prefix.chain(hexadecimal(start)).chain(iter::once(b'-')).chain(hexadecimal(end));
    link.iter_mut().zip(text).for_each(|(place, byte)| *place = byte);
    let length = sys::read_link(CStr::from_bytes_until_nul(&link).ok()?, buffer)?.len();
    *buffer.get_mut(length)? = 0;
    CStr::from_bytes_until_nul(buffer).ok()
}

/// The inode number of a module's file, or 0. A file that is gone already gets one that none has.
fn inode(module: &Module, path: &CStr) -> u64 {
    if path.to_bytes().ends_with(b" (deleted)") {
        return u64::MAX;
    }
    let path = [path, module.name].into_iter().find(|path| !path.is_empty());
    let path = path.unwrap_or(c"/proc/self/exe").as_ptr().expose_provenance();
    // A `struct stat`, whose second word is `st_ino`.
    let mut facts = [0; 18];
    // SAFETY: the path is a string, and the structure fits on both architectures.
    let _ = unsafe { sys::call(sys::NEWFSTATAT, [sys::AT_FDCWD, path, &raw mut facts as usize]) };
    facts[1]
}

fn hexadecimal(number: u64) -> impl Iterator<Item = u8> {
    let digits = (0..=number.max(1).ilog2() / 4).rev();
    digits.map(move |digit| b"0123456789abcdef"[(number >> (4 * digit)) as usize & 15])
}
