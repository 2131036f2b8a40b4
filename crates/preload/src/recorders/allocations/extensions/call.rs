//! The wrapper that all the extensions share.

use core::ffi::CStr;
use core::mem;
use core::sync::atomic::Ordering::Relaxed;

use super::super::{Allocator, Block, Call, Kind, counted, mode, resize};
use super::list::{Extension, Signature};
use super::mimalloc_heap;
use crate::runtime::interpose;

type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> Block;

/// # Safety
/// The first six arguments must be those that the extension takes, as far as it takes any. The
/// last two must have the bits of the extension's address and of the return address.
pub(super) unsafe extern "C" fn call(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    extension: f64,
    caller: f64,
) -> Block {
    // SAFETY: the caller's promise.
    let extension = unsafe { &*(extension.to_bits() as *const Extension) };
    let (allocator, caller) = (extension.allocator, caller.to_bits());
    // SAFETY: each takes at most six words and returns at most one; the words are the caller's.
    let run = || unsafe {
        mem::transmute::<usize, Function>(extension.function.load(Relaxed))(a, b, c, d, e, f)
    };
    let [first, second, third] = if extension.takes_heap { [b, c, d] } else { [a, b, c] };
    let old = first as Block;
    // A tail call in the allocator returns to our wrapper.
    let is_nested =
        allocator.library().contains(&caller) || interpose::own_code().contains(&caller);
    let fresh = |block, size| counted(block, size, Call::fresh(allocator), caller);
    let string = |copy: Block| {
        // SAFETY: the copy is a string.
        let length =
            (!copy.is_null()).then(|| unsafe { CStr::from_ptr(copy.cast()) }.count_bytes());
        fresh(copy, length.unwrap_or(0) + 1)
    };
    let resized_in_place = |size| {
        mode::freed(old, allocator);
        counted(old, size, Call { kind: Kind::Resized, allocator }, caller);
    };
    match extension.signature {
        Signature::Free => {
            mode::freed(old, allocator);
            run()
        }
        Signature::FreeIfOwn => {
            mode::freed(old, Allocator::Unknown);
            run()
        }
        Signature::DestroyHeap => {
            // SAFETY: the caller is about to destroy this heap, so it is this thread's.
            unsafe { mimalloc_heap::forget_blocks(first) };
            run()
        }
        // The wrapper of the outer call counts what the allocator does for itself.
        _ if is_nested => run(),
        Signature::Allocate => fresh(run(), first),
        Signature::AllocateArray => fresh(run(), first.wrapping_mul(second)),
        Signature::AllocateAligned => fresh(run(), second),
        Signature::PosixMemalign => {
            let error = run();
            if error.addr() as i32 == 0 {
                // SAFETY: a success has filled in the caller's pointer.
                fresh(unsafe { *(first as *const Block) }, third);
            }
            error
        }
        Signature::CopyString => string(run()),
        Signature::ResolvePath if second == 0 => string(run()),
        Signature::ResolvePath => run(),
        Signature::Resize => resize(old, second, allocator, caller, run),
        Signature::ResizeOrFree => {
            mode::freed(old, allocator);
            resize(old, second, allocator, caller, run)
        }
        Signature::ResizeArray => resize(old, second.saturating_mul(third), allocator, caller, run),
        Signature::ResizeArrayAt if first == 0 => run(),
        Signature::ResizeArrayAt => {
            // SAFETY: the function reads the caller's pointer too, and a success has changed it.
            let block = || unsafe { *(first as *const Block) };
            let mut error = Block::default();
            resize(block(), second.saturating_mul(third), allocator, caller, || {
                error = run();
                if error.addr() as i32 == 0 { block() } else { Block::default() }
            });
            error
        }
        Signature::ResizeInPlace => {
            let usable = run();
            if usable.addr() >= second {
                resized_in_place(usable.addr().min(second.saturating_add(third)));
            }
            usable
        }
        Signature::Expand => {
            let block = run();
            if !block.is_null() {
                resized_in_place(second);
            }
            block
        }
    }
}
