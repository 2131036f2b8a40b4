//! The allocation recorder: wrappers around the C allocation functions.
//!
//! Each calls the next allocator first and counts afterwards, so only successes are counted and
//! no state of ours is held while foreign code runs.

#[cfg(not(recorder = "allocations"))]
mod blocks;
mod extensions;
#[cfg(not(recorder = "allocations"))]
mod frees;
mod operators;
mod origin;
#[cfg(not(recorder = "frees"))]
mod sizes;

use core::ffi::{c_int, c_void};
use core::ptr;

use crate::layout::allocations::{Allocations, KeptOperators, Key, PythonPools};
use crate::layout::{BlindSpot, Entry, Record, Row};
use crate::runtime::recorder::Recorder;
use crate::runtime::tables::add;
use crate::runtime::{environment, interpose, process, thread, tls};
#[cfg(not(recorder = "allocations"))]
use frees as mode;
#[cfg(recorder = "allocations")]
use sizes as mode;

pub(crate) const RECORDER: Recorder = Recorder { loaded, ..mode::RECORDER };

fn loaded() {
    let are_withdrawn = operators::withdraw_if_unused();
    #[cfg(not(recorder = "allocations"))]
    let are_withdrawn = frees::withdraw_unused_deletes() && are_withdrawn;
    if !are_withdrawn {
        note(KeptOperators);
    }
    if extensions::are_missed() {
        note(BlindSpot { cause: BlindSpot::ALLOCATOR_FUNCTIONS });
    }
    note_python_allocator();
}

/// Tells the tool if this is CPython, and its objects do not come from `malloc`.
fn note_python_allocator() {
    let setting = environment::variable(environment::current(), "PYTHONMALLOC").unwrap_or_default();
    if setting.starts_with(b"malloc") || interpose::first_definition(c"Py_Initialize") == 0 {
        return;
    }
    let is_free_threaded = interpose::first_definition(c"_Py_DecRefShared") != 0;
    if is_free_threaded || setting.starts_with(b"mimalloc") {
        note(BlindSpot { cause: BlindSpot::PYTHON_MIMALLOC });
    } else {
        note(PythonPools);
    }
}

fn note(record: impl Record) {
    if let Some(thread) = thread::current() {
        thread.count(|tables| tables.append(record, &[]));
    }
}

type Block = *mut c_void;
type AllocationRow = &'static Entry<Row<Allocations>>;

next! {
    static MALLOC: fn(usize) -> Block = c"malloc";
    static CALLOC: fn(usize, usize) -> Block = c"calloc";
    static REALLOC: fn(Block, usize) -> Block = c"realloc";
    static POSIX_MEMALIGN: fn(*mut Block, usize, usize) -> c_int = c"posix_memalign";
    static ALIGNED_ALLOC: fn(usize, usize) -> Block = c"aligned_alloc";
    static MEMALIGN: fn(usize, usize) -> Block = c"memalign";
    static VALLOC: fn(usize) -> Block = c"valloc";
    static PVALLOC: fn(usize) -> Block = c"pvalloc";
    static REALLOCARRAY: fn(Block, usize, usize) -> Block = c"reallocarray";
}

export!("malloc" => sized_malloc, with_caller);
export!("calloc" => zeroed, with_caller);
export!("realloc" => resized, with_caller);
export!("reallocarray" => resized_array, with_caller);
export!("posix_memalign" => aligned_posix, with_caller);
export!("aligned_alloc" => aligned_c11, with_caller);
export!("memalign" => aligned_old, with_caller);
export!("valloc" => page_aligned, with_caller);
export!("pvalloc" => whole_pages, with_caller);

unsafe extern "C" fn sized_malloc(size: usize, _: usize, _: usize, caller: u64) -> Block {
    // SAFETY: the argument is the caller's.
    counted(unsafe { MALLOC.get()(size) }, size, false, caller)
}

unsafe extern "C" fn zeroed(count: usize, size: usize, _: usize, caller: u64) -> Block {
    // Before glibc 2.34 `dlsym` itself calls this, and gets by without the memory.
    if CALLOC.known().is_none() && tls::is_unrecorded() {
        return ptr::null_mut();
    }
    // SAFETY: the arguments are the caller's.
    counted(unsafe { CALLOC.get()(count, size) }, count.wrapping_mul(size), false, caller)
}

unsafe extern "C" fn resized(old: Block, size: usize, _: usize, caller: u64) -> Block {
    // SAFETY: the arguments are the caller's.
    let block = mode::resize(old, size, || unsafe { REALLOC.get()(old, size) });
    counted(block, size, !old.is_null(), caller)
}

unsafe extern "C" fn resized_array(old: Block, count: usize, size: usize, caller: u64) -> Block {
    // SAFETY: the arguments are the caller's.
    let run = || unsafe { REALLOCARRAY.get()(old, count, size) };
    // glibc's calls `realloc`, which counts it.
    if !origin::is_in_allocator(REALLOCARRAY.address()) {
        return run();
    }
    let size = count.saturating_mul(size);
    counted(mode::resize(old, size, run), size, !old.is_null(), caller)
}

unsafe extern "C" fn aligned_posix(
    out: *mut Block,
    align: usize,
    size: usize,
    caller: u64,
) -> c_int {
    // SAFETY: the arguments are the caller's, and a success has filled in `out`.
    unsafe {
        let result = POSIX_MEMALIGN.get()(out, align, size);
        if result == 0 {
            counted(*out, size, false, caller);
        }
        result
    }
}

unsafe extern "C" fn aligned_c11(align: usize, size: usize, _: usize, caller: u64) -> Block {
    // SAFETY: the arguments are the caller's.
    counted(unsafe { ALIGNED_ALLOC.get()(align, size) }, size, false, caller)
}

unsafe extern "C" fn aligned_old(align: usize, size: usize, _: usize, caller: u64) -> Block {
    // SAFETY: the arguments are the caller's.
    counted(unsafe { MEMALIGN.get()(align, size) }, size, false, caller)
}

unsafe extern "C" fn page_aligned(size: usize, _: usize, _: usize, caller: u64) -> Block {
    // SAFETY: the argument is the caller's.
    counted(unsafe { VALLOC.get()(size) }, size, false, caller)
}

unsafe extern "C" fn whole_pages(size: usize, _: usize, _: usize, caller: u64) -> Block {
    // SAFETY: the argument is the caller's.
    counted(unsafe { PVALLOC.get()(size) }, size, false, caller)
}

/// Counts `block` unless it is null or the allocator asked for it itself, and returns it.
#[inline(always)]
fn counted(block: Block, size: usize, is_resized: bool, caller: u64) -> Block {
    if block.is_null() || !is_resized && mode::count_quickly(size) {
        return block;
    }
    count(block, size, is_resized, caller)
}

#[inline(never)]
extern "C" fn count(block: Block, size: usize, is_resized: bool, caller: u64) -> Block {
    if origin::is_allocators_own(caller) || !process::is_recording() {
        return block;
    }
    let Some(thread) = thread::current_or_lost() else { return block };
    let row = thread.count(|tables| {
        let key = Key { size: size as u64, stack: tables.stack_here()? };
        let row = tables.row::<Allocations>(key)?;
        add(if is_resized { &row.values.resized } else { &row.values.fresh }, 1);
        Some(row)
    });
    if let Some(row) = row {
        mode::allocated(thread, block, row);
    }
    block
}
