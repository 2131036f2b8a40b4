//! The entry points for an allocator that is linked into the program under names of its own, such
//! as a Rust program's global allocator. Programs are built against them, so they never change.
//!
//! Each is given the allocator's work as a function, and runs it once. Whatever that asks of
//! `malloc` or `mmap` is not counted again.

use core::ffi::c_void;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::origin::Allocator;
use super::{Block, Call, Kind, counted, mode, note, usable};
use crate::layout::allocations::PrivateAllocator;
use crate::runtime::tls;

type Work = unsafe extern "C" fn(context: *mut c_void) -> Block;

/// It lies in no allocator library.
const CALLER: u64 = 0;

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn proftally_allocate_v1(work: Work, context: *mut c_void, size: usize) -> Block {
    static IS_NOTED: AtomicBool = AtomicBool::new(false);
    if !IS_NOTED.load(Relaxed) && !IS_NOTED.swap(true, Relaxed) {
        note(PrivateAllocator);
    }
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
    let block = mode::resize(old, size, || tls::unrecorded(|| unsafe { work(context) }));
    let kind = if usable::is_step(old_size, size) { Kind::Step } else { Kind::Resized };
    counted(block, size, Call { kind, allocator: Allocator::Unknown }, CALLER)
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn proftally_free_v1(work: Work, context: *mut c_void, block: Block) {
    mode::freed(block);
    // SAFETY: the function and its argument are the caller's.
    tls::unrecorded(|| unsafe { work(context) });
}
