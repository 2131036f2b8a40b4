//! Looks up symbols for a library that came late, and so has no place in the order of lookups.

use core::ffi::{CStr, c_char, c_int, c_void};

use crate::runtime::interpose::{self, dlsym};
use crate::runtime::tls;
use crate::walk::Module;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dladdr1(address: u64, info: &mut [u64; 4], link: &mut u64, flags: c_int) -> c_int;
}

/// The address of the first definition after the executable's, or 0.
pub(crate) fn in_libraries(name: &CStr) -> usize {
    const RTLD_LAZY_NOLOAD: c_int = 5;
    let first = interpose::first_definition(name);
    if !is_in_executable(first as u64) {
        return if interpose::own_code().contains(&(first as u64)) { 0 } else { first };
    }
    // It may be only a stub, which gives the function one address and calls our wrapper.
    let mut found = 0;
    Module::for_each(&mut |module| {
        if found != 0 || module.name.is_empty() || is_this_library(&module) {
            return;
        }
        // SAFETY: the name is a string, and nothing is loaded.
        let handle = tls::unrecorded(|| unsafe { dlopen(module.name.as_ptr(), RTLD_LAZY_NOLOAD) });
        let address =
            if handle.is_null() { 0 } else { interpose::look_up(handle as isize, name, None) };
        if module.segment_around(address as u64).is_some() {
            found = address;
        }
    });
    found
}

/// The address of this library's own definition, or 0.
pub(crate) fn in_this_library(name: &CStr) -> usize {
    let address = interpose::look_up(own_handle(), name, None);
    if interpose::own_code().contains(&(address as u64)) { address } else { 0 }
}

/// Runs the resolver of one of this library's indirect functions. The tool gives the call up if it
/// has to wait for the dynamic linker's lock, so nothing may change before that.
pub(crate) fn run_own_resolver(name: &CStr) {
    // SAFETY: the handle is open, and the name is a string.
    unsafe { dlsym(own_handle() as _, name.as_ptr()) };
}

pub(crate) fn is_in_executable(address: u64) -> bool {
    // SAFETY: a lookup from this library, which stays, makes the module stay too.
    unsafe { Module::containing(address) }.is_some_and(|module| module.name.is_empty())
}

pub(crate) fn is_this_library(module: &Module) -> bool {
    module.segment_around(interpose::own_code().start).is_some()
}

/// The dynamic linker knows us by the path of a descriptor that is closed again. A debugger that
/// followed it would open one of its own, and might wait there for ever.
pub(crate) fn forget_own_path() {
    const NAME: &[u8] = b"[proftally]\0";
    // SAFETY: this library stays loaded, and the linker has copied the path to the heap.
    unsafe {
        let path = Module::containing(interpose::own_code().start).map(|module| module.name);
        if let Some(path) = path.filter(|path| path.count_bytes() >= NAME.len()) {
            path.as_ptr().cast_mut().cast::<u8>().copy_from(NAME.as_ptr(), NAME.len());
        }
    }
}

/// The size in bytes of the exported symbol at `address`, or 0.
pub(crate) fn size_of_symbol(address: u64) -> u64 {
    const RTLD_DL_SYMENT: c_int = 1;
    let (mut info, mut symbol) = ([0; 4], 0);
    // SAFETY: `info` is a `Dl_info`, and `symbol` stays null or points to an `Elf64_Sym`.
    unsafe {
        dladdr1(address, &mut info, &mut symbol, RTLD_DL_SYMENT);
        (symbol as *const [u64; 3]).as_ref().map_or(0, |&[_, _, size]| size)
    }
}

/// glibc's handles are its links.
fn own_handle() -> isize {
    const RTLD_DL_LINKMAP: c_int = 2;
    let (mut info, mut link) = ([0; 4], 0);
    // SAFETY: `info` is a `Dl_info`.
    unsafe { dladdr1(interpose::own_code().start, &mut info, &mut link, RTLD_DL_LINKMAP) };
    link as isize
}
