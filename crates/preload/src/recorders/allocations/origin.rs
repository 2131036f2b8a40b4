//! Tells the program's calls from those that an allocator such as jemalloc makes to itself.
//!
//! Going by the return address needs no flag, which a signal handler or an exception would upset.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{MALLOC, extensions, usable};
use crate::runtime::{interpose, process};
use crate::walk::Module;

/// Whose a block is, by the function that made it. Several may be one library.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Allocator {
    /// The library that has the next `malloc`.
    Malloc,
    Jemalloc,
    /// jemalloc with the prefix `je_`.
    PrefixedJemalloc,
    /// jemalloc with the prefix `_rjem_`.
    RustJemalloc,
    Tcmalloc,
    Mimalloc,
    /// One that cannot be asked about its blocks.
    Unknown,
}

impl Allocator {
    pub(super) const COUNT: usize = Self::Unknown as usize + 1;

    /// Whose the blocks of a standard function are. An allocator library may leave some to libc.
    pub(super) fn of(function: usize) -> Self {
        let is_mallocs =
            foreign_allocator().is_none_or(|library| library.contains(&(function as u64)));
        if is_mallocs { Self::Malloc } else { Self::Unknown }
    }

    /// The addresses of its library. They are empty if that is absent, or libc.
    #[inline(always)]
    pub(super) fn library(self) -> Range<u64> {
        let [start, end] = &LIBRARIES[self as usize];
        start.load(Relaxed)..end.load(Relaxed)
    }

    pub(super) fn set_library(self, library: &Range<u64>) {
        let [start, end] = &LIBRARIES[self as usize];
        start.store(library.start, Relaxed);
        end.store(library.end, Relaxed);
    }
}

static LIBRARIES: [[AtomicU64; 2]; Allocator::COUNT] =
    [const { [const { AtomicU64::new(0) }; 2] }; Allocator::COUNT];

/// The end of the library that has the next `malloc`. It is 0 for libc, whose calls all count.
static END: AtomicU64 = AtomicU64::new(UNKNOWN);
const UNKNOWN: u64 = u64::MAX;

next! {
    static MALLOC_USABLE_SIZE: fn(super::Block) -> usize = c"malloc_usable_size";
}

#[inline(always)]
pub(crate) fn is_allocators_own(caller: u64) -> bool {
    // A tail call in the allocator returns to our wrapper.
    END.load(Relaxed) != 0
        && foreign_allocator().is_some_and(|library| {
            library.contains(&caller) || interpose::own_code().contains(&caller)
        })
}

/// Whether a call is known to come from outside every allocator library. It looks nothing up, so
/// it is safe while an allocator holds its own locks.
pub(super) fn is_programs_own(caller: u64) -> bool {
    let contains =
        |[start, end]: &[AtomicU64; 2]| (start.load(Relaxed)..end.load(Relaxed)).contains(&caller);
    END.load(Acquire) != UNKNOWN
        && !LIBRARIES.iter().any(contains)
        && !interpose::own_code().contains(&caller)
}

/// Whether the next `malloc` is known to be libc's.
#[cfg(not(recorder = "allocations"))]
#[inline(always)]
pub(super) fn is_libc() -> bool {
    END.load(Relaxed) == 0
}

#[inline(always)]
pub(crate) fn is_in_allocator(function: usize) -> bool {
    foreign_allocator().is_some_and(|library| library.contains(&(function as u64)))
}

/// The addresses of the library that has the next `malloc`, unless that is libc.
#[inline(always)]
pub(crate) fn foreign_allocator() -> Option<Range<u64>> {
    if END.load(Acquire) == UNKNOWN {
        find_allocator();
    }
    Some(Allocator::Malloc.library()).filter(|library| library.end != 0)
}

#[cold]
fn find_allocator() {
    unsafe extern "C" {
        fn __libc_current_sigrtmin();
    }
    // Without a session, finding a module takes `dl_iterate_phdr`. A sanitizer wraps that, and
    // allocates before its wrapper can be called.
    if process::attach().is_none() {
        return;
    }
    let library = library_of(MALLOC.address()).unwrap_or(0..0);
    if library.contains(&(MALLOC_USABLE_SIZE.address() as u64)) {
        // SAFETY: it is of the library that makes the blocks.
        unsafe { usable::set_function(Allocator::Malloc, MALLOC_USABLE_SIZE.address()) };
    }
    let is_libc = library.contains(&(__libc_current_sigrtmin as *const () as u64));
    let library = if is_libc { 0..0 } else { library };
    Allocator::Malloc.set_library(&library);
    if END.swap(library.end, Release) == UNKNOWN {
        extensions::intercept();
    }
}

/// The addresses of the module with a function that was looked up in the global scope.
pub(crate) fn library_of(function: usize) -> Option<Range<u64>> {
    // SAFETY: a lookup from this library, which stays, makes the module stay too.
    unsafe { Module::containing(function as u64) }.map(|module| module.range())
}
