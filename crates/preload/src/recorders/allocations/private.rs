//! The entry points for an allocator that is linked into the program under names of its own, such
//! as a Rust program's global allocator. Programs are built against them, so they never change.
//!
//! Each is given the allocator's work as a function, and runs it once. Whatever that asks of
//! `malloc` or `mmap` is not counted again.

use core::ffi::c_void;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, Release};

use super::origin::Allocator;
use super::usable::{self, SizeSource};
use super::{Block, Call, Kind, counted, mode, note};
use crate::layout::allocations::PrivateAllocator;
use crate::runtime::tls;
use crate::walk::Module;

type Work = unsafe extern "C" fn(context: *mut c_void) -> Block;

/// It lies in no allocator library.
const CALLER: u64 = 0;

/// Sends the calls of every loaded module that has `proftally-alloc` here, whatever that has found
/// out by itself so far. Other threads may be running. It takes the dynamic linker's lock.
pub(super) fn connect() {
    let mut is_in_program = false;
    Module::for_each(&mut |module| {
        let Some([allocate, resize, free]) = hooks_of(&module) else { return };
        free.store(proftally_free_v1 as *const () as usize, Relaxed);
        resize.store(proftally_resize_v1 as *const () as usize, Relaxed);
        allocate.store(proftally_allocate_v1 as *const () as usize, Release);
        is_in_program |= module.name.is_empty();
    });
    if is_in_program {
        note(PrivateAllocator);
    }
}

/// The module's note holds the distance from there to its table.
fn hooks_of(module: &Module) -> Option<&'static [AtomicUsize; 3]> {
    let distance = module.note(c"proftally", 1)?.first_chunk()?;
    let table = (distance.as_ptr() as u64).wrapping_add(u64::from_ne_bytes(*distance));
    let segment = module.segment_at(table).filter(|segment| segment.is_writable())?;
    let has_room = segment.range(module.bias).end - table >= size_of::<[AtomicUsize; 3]>() as u64;
    // SAFETY: it is aligned and lies in the module's data, where the wrapper has three atomics.
    (has_room && table.is_multiple_of(8)).then(|| unsafe { &*(table as *const [AtomicUsize; 3]) })
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn proftally_allocate_v1(work: Work, context: *mut c_void, size: usize) -> Block {
    // SAFETY: the function and its argument are the caller's.
    let block = tls::unrecorded(|| unsafe { work(context) });
    counted(block, size, Call::fresh(Allocator::Unknown), CALLER)
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn proftally_resize_v1(
    work: Work,
    context: *mut c_void,
    size: usize,
    old: Block,
    old_size: usize,
) -> Block {
    // SAFETY: the function and its argument are the caller's.
    let run = || tls::unrecorded(|| unsafe { work(context) });
    let block = mode::resize(old, size, SizeSource::Told(old_size), run);
    let kind = if usable::is_step(old_size, size) { Kind::Step } else { Kind::Resized };
    counted(block, size, Call { kind, allocator: Allocator::Unknown }, CALLER)
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn proftally_free_v1(
    work: Work,
    context: *mut c_void,
    block: Block,
    size: usize,
) {
    mode::freed(block, SizeSource::Told(size));
    // SAFETY: the function and its argument are the caller's.
    tls::unrecorded(|| unsafe { work(context) });
}
