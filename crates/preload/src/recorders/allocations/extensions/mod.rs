//! The further functions of an allocator library, such as jemalloc's `sdallocx` and C23's
//! `free_sized`. They work on the same blocks as its `malloc` and `free`, but do not call those.
//!
//! They cannot be exported like the other wrappers: a program tells by their presence which
//! allocator it has. So they are put in place at the start, and only where the allocator has them.

mod call;
mod list;
mod mimalloc_heap;

use core::ffi::CStr;
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use list::{FAMILIES, Family, LARGEST_FAMILY};

use super::origin::{self, Allocator};
use super::usable;
use crate::runtime::{interpose, rebind};
use crate::walk::Module;

static WAS_REFUSED: AtomicBool = AtomicBool::new(false);

/// Whether an allocator library has functions that could not be wrapped.
pub(super) fn are_missed() -> bool {
    // Finding the allocator wraps them, if no allocation has done so yet.
    origin::foreign_allocator();
    WAS_REFUSED.load(Relaxed)
}

/// Wraps those that the allocator libraries have. Other libraries' constructors run before ours and
/// may use them, so this is done as soon as the allocator is known: at the first allocation.
#[inline(never)]
pub(super) fn intercept() {
    for family in &FAMILIES {
        let usable_size = family.usable_size.map_or(0, interpose::first_definition);
        let library = allocator_library(usable_size).unwrap_or(Allocator::Malloc.library());
        if library.is_empty() {
            continue;
        }
        family.allocator.set_library(&library);
        if library.contains(&(usable_size as u64)) {
            // SAFETY: it is of the library whose functions are wrapped here.
            unsafe { usable::set_function(family.allocator, usable_size) };
        }
        if !wrap(family, &library) {
            WAS_REFUSED.store(true, Relaxed);
        }
    }
}

/// The library with this function, if its name says that it is an allocator. It need not be the
/// one that has `malloc`. A library that merely contains an allocator makes calls of its own.
fn allocator_library(function: usize) -> Option<Range<u64>> {
    if function == 0 {
        return None;
    }
    // SAFETY: a lookup from this library, which stays, makes the module stay too.
    let module = unsafe { Module::containing(function as u64) }?;
    let file_name = module.name.to_bytes().rsplit(|&byte| byte == b'/').next()?;
    file_name.windows(6).any(|part| part == b"malloc").then(|| module.range())
}

/// Returns whether that was allowed.
#[inline(never)]
fn wrap(family: &Family, library: &Range<u64>) -> bool {
    // `malloc` can be another name of `tc_malloc`, so a later lookup would find the wrapper.
    interpose::resolve_all();
    let (mut pairs, mut count) = ([(0, 0); LARGEST_FAMILY], 0);
    for extension in family.extensions {
        let name = CStr::from_bytes_with_nul(extension.name.as_bytes()).unwrap_or_default();
        let function = interpose::first_definition(name);
        if library.contains(&(function as u64)) {
            extension.function.store(function, Relaxed);
            pairs[count] = (function as u64, extension.wrapper as usize as u64);
            count += 1;
        }
    }
    // SAFETY: the allocator stays loaded, and each wrapper passes its arguments and result on.
    count == 0
        || unsafe {
            Module::containing(library.start)
                .is_some_and(|owner| rebind::redirect(&owner, &pairs[..count]))
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_room_for_every_family() {
        assert!(FAMILIES.iter().all(|family| family.extensions.len() <= LARGEST_FAMILY));
    }
}
