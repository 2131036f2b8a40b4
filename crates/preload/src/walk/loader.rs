//! Asks the dynamic linker which module holds an address, without taking its lock.
//!
//! A paused thread may hold that lock, and a signal handler may interrupt its own thread's use.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::{self, MaybeUninit};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};
use core::{ptr, slice};

use super::Module;
use crate::layout::Segment;
use crate::sys;

/// `_dl_find_object`, which came with glibc 2.35.
static FIND_OBJECT: AtomicUsize = AtomicUsize::new(0);
/// The executable's `struct link_map`, which heads the list of modules.
static FIRST_LINK: AtomicU64 = AtomicU64::new(0);
/// How many links after the first are never freed, and have a readable page at their `l_addr`.
static PERMANENT_LINKS: AtomicUsize = AtomicUsize::new(0);
static FIRST_STACK_TOP: AtomicU64 = AtomicU64::new(0);

/// The smallest page size.
const PAGE: u64 = 4096;
/// Ends the walk of a list that changed into a cycle while it was read.
const MAX_MODULES: usize = 1 << 16;

type Visitor<'a> = &'a mut dyn FnMut(Module);

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dl_iterate_phdr(
        visit: unsafe extern "C" fn(&PhdrInfo, usize, *mut c_void) -> c_int,
        visitor: *mut c_void,
    ) -> c_int;
    safe fn getauxval(kind: u64) -> u64;
}

/// The public start of `struct link_map`.
#[derive(Clone, Copy)]
#[repr(C)]
struct LinkMap {
    l_addr: u64,
    l_name: *const c_char,
    l_ld: u64,
    l_next: u64,
    l_prev: u64,
}

/// `struct r_debug`.
#[repr(C)]
struct Rendezvous {
    r_version: c_int,
    r_map: u64,
    r_brk: u64,
    r_state: c_int,
    r_ldbase: u64,
}

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct PhdrInfo {
    dlpi_addr: u64,
    dlpi_name: *const c_char,
    dlpi_phdr: *const Segment,
    dlpi_phnum: u16,
}

/// `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    dlfo_flags: u64,
    dlfo_map_start: u64,
    dlfo_map_end: u64,
    dlfo_link_map: *const LinkMap,
    rest: MaybeUninit<[u64; 8]>,
}

/// `Elf64_Ehdr`.
#[derive(Clone, Copy)]
#[repr(C)]
struct ElfHeader {
    magic: [u8; 4],
    before: [u8; 28],
    e_phoff: u64,
    between: [u8; 16],
    e_phnum: u16,
}

/// Looks up what walks need from the dynamic linker. Call it once, outside any signal handler.
/// Without it they still work, but take the linker's lock and more system calls.
pub fn prepare() {
    // SAFETY: the names are strings. What is read of `_r_debug` never changes, and neither does
    // the pointer `__libc_stack_end`.
    unsafe {
        let find = |name: &CStr| dlsym(ptr::null_mut(), name.as_ptr());
        FIND_OBJECT.store(find(c"_dl_find_object").expose_provenance(), Relaxed);
        if let Some(debug) = find(c"_r_debug").cast::<Rendezvous>().as_ref() {
            FIRST_LINK.store(debug.r_map, Relaxed);
            if cfg!(test) || FIND_OBJECT.load(Relaxed) == 0 {
                PERMANENT_LINKS.store(permanent_links(debug), Relaxed);
            }
        }
        // This comes last, because its success clears the error that the others may have left.
        let top = find(c"__libc_stack_end").cast::<u64>();
        FIRST_STACK_TOP.store(top.as_ref().copied().unwrap_or(0), Relaxed);
    }
}

/// Modules are listed in the order they were loaded. So those up to the dynamic linker itself came
/// with the program, and cannot be unloaded.
///
/// # Safety
/// `debug` must be the dynamic linker's.
unsafe fn permanent_links(debug: &Rendezvous) -> usize {
    // SAFETY: the walk ends at the linker's own link, which libc's need of it puts in the list.
    let follow = |link: u64| unsafe { (link as *const LinkMap).as_ref() };
    let mut count = 0;
    let mut next = follow(debug.r_map).map_or(0, |executable| executable.l_next);
    while let Some(link) = follow(next)
        && is_readable(link.l_addr, 1)
    {
        count += 1;
        if link.l_addr == debug.r_ldbase {
            return count;
        }
        next = link.l_next;
    }
    0
}

/// The address of `argc` on the first thread's stack, or 0.
pub fn first_stack_top() -> u64 {
    FIRST_STACK_TOP.load(Relaxed)
}

impl Module {
    /// The module that holds `address`.
    ///
    /// # Safety
    /// It must stay loaded while the result is in use, as one does that has a frame on the stack.
    #[inline]
    pub unsafe fn containing(address: u64) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            match (FIND_OBJECT.load(Relaxed), FIRST_LINK.load(Relaxed)) {
                (0, 0) => search_under_lock(address),
                (0, first_link) => search_list(first_link, address),
                (function, _) => find_object(function, address),
            }
        }
    }

    /// Visits every module. It takes the dynamic linker's lock, so it is only for start-up.
    pub(crate) fn for_each(mut visitor: Visitor<'_>) {
        unsafe extern "C" fn visit(info: &PhdrInfo, _: usize, visitor: *mut c_void) -> c_int {
            // SAFETY: the dynamic linker describes a module, which its lock keeps loaded.
            unsafe {
                let segments = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
                let module = Module::new(info.dlpi_addr, CStr::from_ptr(info.dlpi_name), segments);
                (*visitor.cast::<Visitor<'_>>())(module);
            }
            0
        }
        // SAFETY: `visit` gets the visitor that it expects.
        unsafe { dl_iterate_phdr(visit, (&raw mut visitor).cast()) };
    }
}

#[inline(never)]
fn search_under_lock(address: u64) -> Option<Module> {
    let mut found = None;
    Module::for_each(&mut |module| {
        if module.segment_around(address).is_some() {
            found = Some(module);
        }
    });
    found
}

/// # Safety
/// `function` must be `_dl_find_object`, and the module must stay loaded.
#[inline(never)]
unsafe fn find_object(function: usize, address: u64) -> Option<Module> {
    type FindObject = unsafe extern "C" fn(u64, *mut FoundObject) -> c_int;
    let mut found = MaybeUninit::uninit();
    // SAFETY: that is the function's type, and a success fills in what it is given.
    unsafe {
        if mem::transmute::<usize, FindObject>(function)(address, found.as_mut_ptr()) != 0 {
            return None;
        }
        let found = found.assume_init_ref();
        let link = &*found.dlfo_link_map;
        // The executable's range may start at a later segment than its header's.
        with_header(link, found.dlfo_map_start).or_else(|| executable(link))
    }
}

/// Another thread has changed the list of modules under the search.
struct Changed;

/// # Safety
/// `first_link` must head the list, and the module that holds `address` must stay loaded.
#[inline(never)]
unsafe fn search_list(first_link: u64, address: u64) -> Option<Module> {
    // The other thread may be paused in the middle of its change, so this must not wait for it.
    const ATTEMPTS: usize = 4;
    for _ in 0..ATTEMPTS {
        // SAFETY: the caller's promise.
        if let Ok(module) = unsafe { search_once(first_link, address) } {
            return module;
        }
    }
    None
}

/// Follows the linker's list of modules while other threads may change it. A link that was freed
/// can hold anything, so each is checked before it is read and must point back to the one before.
///
/// # Safety
/// As for [`search_list`].
#[inline(always)]
unsafe fn search_once(first_link: u64, address: u64) -> Result<Option<Module>, Changed> {
    // SAFETY: the executable's link is never freed.
    let mut link = unsafe { (first_link as *const LinkMap).read_volatile() };
    // SAFETY: the executable stays loaded.
    let main = unsafe { executable(&link) };
    if main.is_some_and(|main| main.segment_around(address).is_some()) {
        return Ok(main);
    }
    let mut place = first_link;
    let mut nearest: Option<LinkMap> = None;
    for position in 0..MAX_MODULES {
        let next = link.l_next;
        if next == 0 {
            break;
        }
        let is_permanent = position < PERMANENT_LINKS.load(Relaxed);
        let size = size_of::<LinkMap>() as u64;
        if !next.is_multiple_of(8) || !(is_permanent || is_readable(next, size)) {
            return Err(Changed);
        }
        // SAFETY: it is aligned and readable, and any bytes are a link.
        link = unsafe { (next as *const LinkMap).read_volatile() };
        if link.l_prev != place || !link.l_addr.is_multiple_of(PAGE) {
            return Err(Changed);
        }
        place = next;
        // Code nearly always lies between a library's header and its dynamic section.
        if link.l_addr != 0
            && (link.l_addr..link.l_ld).contains(&address)
            && (is_permanent || is_readable(link.l_addr, 1))
        {
            // SAFETY: only permanent modules have gaps, so this one stays loaded in any case.
            let module = unsafe { with_header(&link, link.l_addr) };
            if module.is_none_or(|module| module.segment_around(address).is_some()) {
                return Ok(module);
            }
            continue;
        }
        if link.l_addr <= address && nearest.is_none_or(|nearest| nearest.l_addr < link.l_addr) {
            nearest = Some(link);
        }
    }
    let Some(link) = nearest.filter(|link| reaches(link.l_addr, address)) else { return Ok(None) };
    // SAFETY: the module holds the address, so it stays loaded.
    Ok(unsafe { with_header(&link, link.l_addr) })
}

/// Whether the library whose header is at `base` reaches up to `address`. If it does not, another
/// thread may unmap it at any moment, so the kernel does the reading.
#[inline(never)]
fn reaches(base: u64, address: u64) -> bool {
    // SAFETY: any bytes are an ELF header.
    let Some(header) = (unsafe { copy::<ElfHeader>(base) }) else { return false };
    let table = base.wrapping_add(header.e_phoff);
    for index in 0..u64::from(header.e_phnum) {
        let place = table.wrapping_add(index * size_of::<Segment>() as u64);
        // SAFETY: any bytes are a program header.
        match unsafe { copy::<Segment>(place) } {
            Some(segment) if segment.is_loaded() && address < segment.range(base).end => {
                return true;
            }
            Some(_) => {}
            None => break,
        }
    }
    false
}

/// Copies from memory that may be unmapped.
///
/// # Safety
/// Any bytes must be a `T`.
unsafe fn copy<T: Copy>(address: u64) -> Option<T> {
    const EFAULT: i32 = 14;
    let mut value = MaybeUninit::<T>::uninit();
    let local = [value.as_mut_ptr().expose_provenance(), size_of::<T>()];
    let remote = [address as usize, size_of::<T>()];
    let arguments = [sys::tid(), &raw const local as usize, 1, &raw const remote as usize, 1, 0];
    // SAFETY: the kernel writes only to `value`, and the caller answers for the type.
    unsafe {
        match sys::call(sys::PROCESS_VM_READV, arguments) {
            Ok(length) => (length == size_of::<T>()).then(|| value.assume_init()),
            Err(EFAULT) => None,
            // Emulators and some sandboxes lack that call.
            Err(_) => is_readable(address, size_of::<T>() as u64)
                .then(|| (address as *const T).read_unaligned()),
        }
    }
}

fn is_readable(start: u64, length: u64) -> bool {
    let Some(end) = start.checked_add(length) else { return false };
    (start / PAGE..end.div_ceil(PAGE)).all(|page| sys::is_readable(page * PAGE))
}

/// The module of `link`, if its ELF header is at `start` and leads to its program headers.
///
/// # Safety
/// The page at `start` must be that of a module which stays loaded.
unsafe fn with_header(link: &LinkMap, start: u64) -> Option<Module> {
    // SAFETY: the caller's promise.
    let header = unsafe { &*((start / PAGE * PAGE) as *const ElfHeader) };
    if !start.is_multiple_of(PAGE) || header.magic != *b"\x7fELF" {
        return None;
    }
    let table = start.checked_add(header.e_phoff)?;
    let length = u64::from(header.e_phnum) * size_of::<Segment>() as u64;
    // A tool such as patchelf can move the table to where its offset is not its address.
    let is_in_first_page = header.e_phoff.saturating_add(length) <= PAGE;
    if !is_in_first_page && !is_readable(table, length) {
        return None;
    }
    // SAFETY: the table is readable, and the caller keeps the module loaded.
    unsafe { with_segments(link, table, header.e_phnum) }
}

/// The executable, if `link` is its link.
///
/// # Safety
/// `link` must be that of a module which stays loaded.
unsafe fn executable(link: &LinkMap) -> Option<Module> {
    const AT_PHDR: u64 = 3;
    const AT_PHNUM: u64 = 5;
    // SAFETY: the dynamic linker has read the same table.
    unsafe { with_segments(link, getauxval(AT_PHDR), getauxval(AT_PHNUM) as u16) }
}

/// The module of `link`, if `table` has its program headers, as their `PT_DYNAMIC` must show.
///
/// # Safety
/// The table must be readable, and `link` must be that of a module which stays loaded.
unsafe fn with_segments(link: &LinkMap, table: u64, count: u16) -> Option<Module> {
    if table == 0 || !table.is_multiple_of(8) {
        return None;
    }
    // SAFETY: the caller's promise.
    let segments = unsafe { slice::from_raw_parts(table as *const Segment, count.into()) };
    let dynamic = segments.iter().find(|segment| segment.p_type == Segment::PT_DYNAMIC);
    if dynamic.map_or(0, |dynamic| dynamic.range(link.l_addr).start) != link.l_ld {
        return None;
    }
    // SAFETY: these are the module's headers, and the linker keeps its name while it is loaded.
    Some(unsafe { Module::new(link.l_addr, CStr::from_ptr(link.l_name), segments) })
}

#[cfg(all(test, target_env = "gnu"))]
mod tests {
    use super::*;

    unsafe extern "C" {
        fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    }

    #[test]
    fn the_list_of_modules_gives_what_dl_iterate_phdr_does() {
        prepare();
        assert!(PERMANENT_LINKS.load(Relaxed) > 0);
        // SAFETY: the name is a string. The library stays loaded, after the permanent ones.
        assert!(!unsafe { dlopen(c"libresolv.so.2".as_ptr(), 2) }.is_null());
        let mut addresses = vec![8, u64::MAX];
        Module::for_each(&mut |module| {
            for segment in module.segments.iter().filter(|segment| segment.is_loaded()) {
                let range = segment.range(module.bias);
                addresses.extend([range.start, range.end - 1]);
            }
        });
        addresses.push(&raw const addresses as u64);
        addresses.push(addresses.as_ptr() as u64);
        let facts = |module: Module| (module.bias, module.name, module.range());
        for address in addresses {
            // SAFETY: this process unloads nothing.
            let found = unsafe { search_list(FIRST_LINK.load(Relaxed), address) };
            assert_eq!(found.map(facts), search_under_lock(address).map(facts), "{address:#x}");
        }
    }
}
