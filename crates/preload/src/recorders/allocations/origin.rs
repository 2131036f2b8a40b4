//! Tells the program's calls from those that an allocator such as jemalloc makes to itself.
//!
//! Going by the return address needs no flag, which a signal handler or an exception would upset.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{MALLOC, extensions};
use crate::runtime::{interpose, process};
use crate::walk::Module;

/// The addresses of the allocator's library. The end is 0 for libc, whose calls all count.
static START: AtomicU64 = AtomicU64::new(0);
static END: AtomicU64 = AtomicU64::new(UNKNOWN);
const UNKNOWN: u64 = u64::MAX;

#[inline(always)]
pub(crate) fn is_allocators_own(caller: u64) -> bool {
    // A tail call in the allocator returns to our wrapper.
    END.load(Relaxed) != 0
        && foreign_allocator().is_some_and(|library| {
            library.contains(&caller) || interpose::own_code().contains(&caller)
        })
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
    Some(START.load(Relaxed)..END.load(Relaxed)).filter(|range| ![0, UNKNOWN].contains(&range.end))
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
    let libc = __libc_current_sigrtmin as *const () as usize;
    let library = library_of(MALLOC.address()).filter(|range| !range.contains(&(libc as u64)));
    let Range { start, end } = library.unwrap_or(0..0);
    START.store(start, Relaxed);
    if END.swap(end, Release) == UNKNOWN && end != 0 {
        extensions::intercept(start..end);
    }
}

/// The addresses of the module with a function that was looked up in the global scope.
pub(crate) fn library_of(function: usize) -> Option<Range<u64>> {
    // SAFETY: a lookup from this library, which stays, makes the module stay too.
    unsafe { Module::containing(function as u64) }.map(|module| module.range())
}
