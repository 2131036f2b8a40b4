//! The anonymous memory that the program maps itself.
//!
//! An allocator's arenas are left out: libc maps its own without passing here, and the other
//! libraries are told by the return address.

mod owned;
#[cfg(not(recorder = "allocations"))]
mod sites;

use core::ffi::c_int;
use core::ops::Range;

#[cfg(not(recorder = "allocations"))]
use sites::Sites;

use super::origin;
use crate::runtime::{interpreted, pages};
use crate::sys;

const FAILED: usize = usize::MAX;
#[cfg(not(recorder = "allocations"))]
const PROT_NONE: c_int = 0;
const MAP_ANONYMOUS: c_int = 0x20;
const MREMAP_DONTUNMAP: c_int = 4;

next! {
    static MMAP: fn(usize, usize, c_int, c_int, c_int, usize) -> usize = c"mmap";
    static MREMAP: fn(usize, usize, usize, c_int, usize) -> usize = c"mremap";
    static MUNMAP: fn(usize, usize) -> c_int = c"munmap";
}
#[cfg(not(recorder = "allocations"))]
next! {
    static MPROTECT: fn(usize, usize, c_int) -> c_int = c"mprotect";
}

export!("mmap" => map, with_caller_as_float);
export!("mmap64" => map, with_caller_as_float);
export!("mremap" => remap, with_caller_as_float);
export!("munmap" => unmap, with_caller);
#[cfg(not(recorder = "allocations"))]
export!("mprotect" => protect, with_caller);

unsafe extern "C" fn map(
    hint: usize,
    length: usize,
    rights: c_int,
    flags: c_int,
    file: c_int,
    offset: usize,
    caller: f64,
) -> usize {
    // SAFETY: the arguments are the caller's.
    let start = unsafe {
        match MMAP.known() {
            Some(next) => next(hint, length, rights, flags, file, offset),
            None => direct(sys::MMAP, [hint, length, rights as _, flags as _, file as _, offset]),
        }
    };
    if start != FAILED && origin::is_programs_own(caller.to_bits()) {
        let (range, is_anonymous) = (pages_of(start, length), flags & MAP_ANONYMOUS != 0);
        if is_anonymous {
            owned::mapped(&range);
        }
        #[cfg(not(recorder = "allocations"))]
        if let Some(sites) = Sites::current() {
            sites.mapped(&range, is_anonymous, rights != PROT_NONE);
        }
    }
    start
}

unsafe extern "C" fn remap(
    old: usize,
    old_length: usize,
    length: usize,
    flags: c_int,
    target: usize,
    caller: f64,
) -> usize {
    // SAFETY: the arguments are the caller's.
    let run = || unsafe {
        match MREMAP.known() {
            Some(next) => next(old, old_length, length, flags, target),
            None => direct(sys::MREMAP, [old, old_length, length, flags as _, target]),
        }
    };
    if !origin::is_programs_own(caller.to_bits()) {
        return run();
    }
    let (old_range, number) = (pages_of(old, old_length), owned::next_number());
    #[cfg(not(recorder = "allocations"))]
    let leaving = Sites::current().map(|sites| (sites.begin_to_leave(&old_range), sites));
    let start = run();
    let has_left = start != FAILED && flags & MREMAP_DONTUNMAP == 0;
    if has_left {
        owned::unmapped(&old_range, number);
    }
    if start != FAILED {
        owned::mapped(&pages_of(start, length));
    }
    #[cfg(not(recorder = "allocations"))]
    if let Some((former, sites)) = leaving {
        sites.end_leaving(&old_range, has_left);
        if start != FAILED {
            sites.remapped(&pages_of(start, length), former);
        }
    }
    start
}

unsafe extern "C" fn unmap(start: usize, length: usize, _: usize, caller: u64) -> c_int {
    interpreted::note_unmapping();
    // SAFETY: the arguments are the caller's.
    let run = || unsafe {
        match MUNMAP.known() {
            Some(next) => next(start, length),
            None => direct(sys::MUNMAP, [start, length]) as c_int,
        }
    };
    if !origin::is_programs_own(caller) {
        return run();
    }
    let (range, number) = (pages_of(start, length), owned::next_number());
    #[cfg(not(recorder = "allocations"))]
    let sites = Sites::current().inspect(|sites| _ = sites.begin_to_leave(&range));
    let result = run();
    if result == 0 {
        owned::unmapped(&range, number);
    }
    #[cfg(not(recorder = "allocations"))]
    if let Some(sites) = sites {
        sites.end_leaving(&range, result == 0);
    }
    result
}

#[cfg(not(recorder = "allocations"))]
unsafe extern "C" fn protect(start: usize, length: usize, rights: c_int, caller: u64) -> c_int {
    // SAFETY: the arguments are the caller's.
    let result = unsafe {
        match MPROTECT.known() {
            Some(next) => next(start, length, rights),
            None => direct(sys::MPROTECT, [start, length, rights as _]) as c_int,
        }
    };
    if result == 0
        && origin::is_programs_own(caller)
        && let Some(sites) = Sites::current()
    {
        match rights {
            PROT_NONE => sites.closed(&pages_of(start, length)),
            _ => sites.opened(&pages_of(start, length)),
        }
    }
    result
}

/// Stands in for libc until the constructor has looked it up. An allocator may be setting itself
/// up under its own lock, and a lookup can allocate.
///
/// # Safety
/// The arguments must be what the system call requires.
#[cold]
unsafe fn direct<const N: usize>(number: usize, arguments: [usize; N]) -> usize {
    unsafe extern "C" {
        safe fn __errno_location() -> &'static core::cell::Cell<c_int>;
    }
    // SAFETY: the caller's promise.
    unsafe { sys::call(number, arguments) }.unwrap_or_else(|error| {
        __errno_location().set(error);
        FAILED
    })
}

fn pages_of(start: usize, length: usize) -> Range<u64> {
    let end = start.saturating_add(length).checked_next_multiple_of(pages::size());
    (start - start % pages::size()) as u64..end.unwrap_or(0) as u64
}
