//! Finds the loaded ELF file that holds an address.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};
use core::{mem, ptr, slice};

use crate::layout::Segment;

static FIND_OBJECT: AtomicUsize = AtomicUsize::new(0);
static FIRST_STACK_TOP: AtomicU64 = AtomicU64::new(0);

type Visit = unsafe extern "C" fn(&Listed, usize, &mut Search) -> c_int;
type Search = (u64, Option<Module>);

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dl_iterate_phdr(visit: Visit, search: *mut c_void) -> c_int;
    safe fn getauxval(kind: u64) -> u64;
}

/// Looks up what walks need from the dynamic linker. Call it once, outside any signal handler.
/// Without it they still work, but take the linker's lock and more system calls.
pub fn prepare() {
    // SAFETY: the names are strings, and `__libc_stack_end` is a pointer that never changes.
    unsafe {
        FIND_OBJECT.store(dlsym(ptr::null_mut(), c"_dl_find_object".as_ptr()).addr(), Relaxed);
        // This comes last, because its success clears the error that the other may have left.
        let top = dlsym(ptr::null_mut(), c"__libc_stack_end".as_ptr()).cast::<u64>();
        FIRST_STACK_TOP.store(top.as_ref().copied().unwrap_or(0), Relaxed);
    }
}

/// The address of `argc` on the first thread's stack, or 0.
pub fn first_stack_top() -> u64 {
    FIRST_STACK_TOP.load(Relaxed)
}

/// A loaded ELF file. Its memory is borrowed from the dynamic linker.
#[derive(Clone, Copy, Debug)]
pub struct Module {
    /// What is added to the file's addresses.
    pub bias: u64,
    /// The name that it was loaded by; empty for the executable.
    pub name: &'static CStr,
    /// Its program headers.
    pub segments: &'static [Segment],
}

/// The start of `struct dl_phdr_info`, which begins as `struct link_map` does.
#[repr(C)]
struct Listed {
    link: Link,
    segments: *const Segment,
    count: u16,
}

#[repr(C)]
struct Link {
    bias: u64,
    name: *const c_char,
}

/// `struct dl_find_object`.
#[repr(C)]
struct Found {
    flags: u64,
    start: *const u8,
    end: *const u8,
    link: *const Link,
    rest: [u64; 12],
}

impl Module {
    /// The module that holds `address`.
    ///
    /// # Safety
    /// It must stay loaded while the result is in use, as one does that has a frame on the stack.
    pub unsafe fn containing(address: u64) -> Option<Self> {
        type FindObject = unsafe extern "C" fn(u64, *mut Found) -> c_int;
        // SAFETY: that is the function's type, both calls fill in what they are given, and the
        // caller keeps the module loaded.
        unsafe {
            let Some(find) = mem::transmute::<usize, Option<FindObject>>(FIND_OBJECT.load(Relaxed))
            else {
                let mut search: Search = (address, None);
                dl_iterate_phdr(visit, (&raw mut search).cast());
                return search.1;
            };
            let mut found = mem::zeroed();
            if find(address, &mut found) == 0 { Self::found(&found) } else { None }
        }
    }

    /// From its first mapped address to its last.
    pub fn range(&self) -> Range<u64> {
        let loaded = self.segments.iter().filter(|segment| segment.is_loaded());
        let ranges = loaded.map(|segment| segment.range(self.bias));
        ranges.reduce(|first, last| first.start..last.end).unwrap_or(0..0)
    }

    /// The GNU build id; empty if there is none.
    pub fn build_id(&self) -> &'static [u8] {
        const PT_NOTE: u32 = 4;
        let mut notes = self.segments.iter().filter(|segment| segment.p_type == PT_NOTE);
        let found = notes.find_map(|notes| build_id(self.content(notes)?, notes.p_align.max(4)));
        found.unwrap_or_default()
    }

    /// The address of `.eh_frame_hdr`.
    pub(super) fn unwind_index(&self) -> Option<u64> {
        const PT_GNU_EH_FRAME: u32 = 0x6474_e550;
        let index = self.segments.iter().find(|segment| segment.p_type == PT_GNU_EH_FRAME)?;
        Some(self.content(index)?.as_ptr() as u64)
    }

    /// The bytes of a segment that lies within a mapped one.
    fn content(&self, segment: &Segment) -> Option<&'static [u8]> {
        let Range { start, end } = segment.range(self.bias);
        let mut loaded = self.segments.iter().filter(|segment| segment.is_loaded());
        let covers = |range: Range<u64>| range.start <= start && end <= range.end;
        let is_mapped = loaded.any(|segment| covers(segment.range(self.bias)));
        // SAFETY: the bytes are mapped while the module is loaded.
        is_mapped.then(|| unsafe { slice::from_raw_parts(start as _, (end - start) as usize) })
    }

    /// # Safety
    /// `found` must describe a module that stays loaded.
    unsafe fn found(found: &Found) -> Option<Self> {
        const AT_PHDR: u64 = 3;
        const AT_PHNUM: u64 = 5;
        // SAFETY: the first page is mapped. An ELF header there has `e_phoff` at 32 and `e_phnum`
        // at 56. The executable's range may start at a later segment, so the kernel is asked.
        unsafe {
            let (table, count) = if found.start.cast::<[u8; 4]>().read() == *b"\x7fELF" {
                let offset = found.start.add(32).cast::<usize>().read();
                (found.start.add(offset), found.start.add(56).cast::<u16>().read())
            } else if *(*found.link).name == 0 {
                (getauxval(AT_PHDR) as *const u8, getauxval(AT_PHNUM) as u16)
            } else {
                return None;
            };
            Some(Self::new(&*found.link, table.cast(), count))
        }
    }

    /// # Safety
    /// The arguments must describe a module that stays loaded.
    unsafe fn new(link: &Link, segments: *const Segment, count: u16) -> Self {
        // SAFETY: the dynamic linker keeps both while the module is loaded.
        let (name, segments) =
            unsafe { (CStr::from_ptr(link.name), slice::from_raw_parts(segments, count.into())) };
        Self { bias: link.bias, name, segments }
    }
}

unsafe extern "C" fn visit(listed: &Listed, _: usize, search: &mut Search) -> c_int {
    // SAFETY: the dynamic linker holds its lock, and only the module that is asked for is kept.
    let module = unsafe { Module::new(&listed.link, listed.segments, listed.count) };
    search.1 = module.range().contains(&search.0).then_some(module);
    search.1.is_some().into()
}

fn build_id(mut notes: &[u8], align: u64) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let word = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_end, kind) = (12 + word(0)?, word(8)?);
        let start = name_end.next_multiple_of(align as usize);
        let end = start + word(4)?;
        if kind == NT_GNU_BUILD_ID && notes.get(12..name_end)? == b"GNU\0" {
            return notes.get(start..end);
        }
        notes = notes.get(end.next_multiple_of(align as usize)..)?;
    }
}
