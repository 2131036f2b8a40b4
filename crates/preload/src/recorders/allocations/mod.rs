//! The allocation recorder: wrappers around the C allocation functions.
//!
//! Each calls the next allocator first and counts afterwards, so only successes are counted and
//! no state of ours is held while foreign code runs.

#[cfg(not(recorder = "allocations"))]
mod blocks;
#[cfg(not(recorder = "allocations"))]
mod earlier;
mod extensions;
#[cfg(not(recorder = "allocations"))]
mod frees;
mod mappings;
#[cfg(not(recorder = "allocations"))]
mod nodes;
mod operators;
mod origin;
mod private;
#[cfg(not(recorder = "allocations"))]
mod ranges;
#[cfg(not(recorder = "allocations"))]
mod sampler;
#[cfg(recorder = "allocations")]
mod sizes;
mod usable;

use core::ffi::{c_int, c_void};
use core::ptr;

use crate::layout::allocations::{Allocations, KeptOperators, Key, Options, PythonPools};
use crate::layout::{BlindSpot, Entry, Record, Row};
use crate::runtime::interpose::Next;
use crate::runtime::recorder::{Recorder, ThreadState};
use crate::runtime::tables::add;
use crate::runtime::{environment, interpose, process, shared_memory, thread, tls};
#[cfg(not(recorder = "allocations"))]
use frees as mode;
use origin::Allocator;
#[cfg(recorder = "allocations")]
use sizes as mode;

pub(crate) const RECORDER: Recorder = Recorder { loaded, ..mode::RECORDER };

fn loaded() {
    let are_withdrawn = operators::withdraw_if_unused();
    #[cfg(not(recorder = "allocations"))]
    earlier::begin();
    #[cfg(not(recorder = "allocations"))]
    let are_withdrawn = frees::withdraw_unused_deletes() && are_withdrawn;
    if !are_withdrawn {
        note(KeptOperators);
    }
    if extensions::are_missed() {
        note(BlindSpot { cause: BlindSpot::ALLOCATOR_FUNCTIONS });
    }
    note_python_allocator();
    private::connect();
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

/// What is kept for a thread.
#[repr(C)]
struct Local {
    mode: mode::State,
    resizes: usable::LatestResizes,
}

// SAFETY: zeros are null pointers, `None` and numbers.
unsafe impl ThreadState for Local {}

/// How a block came about.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Call {
    kind: Kind,
    allocator: Allocator,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum Kind {
    Fresh,
    Resized,
    /// A resize that added only a little.
    Step,
}

impl Call {
    const fn fresh(allocator: Allocator) -> Self {
        Self { kind: Kind::Fresh, allocator }
    }
}

#[inline(always)]
fn options() -> Options {
    Options::from_words(shared_memory::header().map_or([0; 3], |header| header.options))
}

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

#[cfg(recorder = "allocations")]
export!("malloc" => sized_malloc, with_caller);
export!("calloc" => zeroed, with_caller);
export!("realloc" => resized, with_caller);
export!("reallocarray" => resized_array, with_caller);
export!("posix_memalign" => aligned_posix, with_caller);
export!("aligned_alloc" => aligned_c11, with_caller);
export!("memalign" => aligned_old, with_caller);
export!("valloc" => page_aligned, with_caller);
export!("pvalloc" => whole_pages, with_caller);

#[inline(never)]
unsafe extern "C" fn sized_malloc(size: usize, _: usize, _: usize, caller: u64) -> Block {
    // SAFETY: the argument is the caller's.
    counted(unsafe { MALLOC.get()(size) }, size, Call::fresh(Allocator::Malloc), caller)
}

unsafe extern "C" fn zeroed(count: usize, size: usize, _: usize, caller: u64) -> Block {
    // Before glibc 2.34 `dlsym` itself calls this, and gets by without the memory.
    if CALLOC.known().is_none() && tls::is_unrecorded() {
        return ptr::null_mut();
    }
    // SAFETY: the arguments are the caller's.
    let block = unsafe { CALLOC.get()(count, size) };
    counted(block, count.wrapping_mul(size), Call::fresh(Allocator::Malloc), caller)
}

unsafe extern "C" fn resized(old: Block, size: usize, _: usize, caller: u64) -> Block {
    // SAFETY: the arguments are the caller's.
    resize(old, size, Allocator::Malloc, caller, || unsafe { REALLOC.get()(old, size) })
}

unsafe extern "C" fn resized_array(old: Block, count: usize, size: usize, caller: u64) -> Block {
    // SAFETY: the arguments are the caller's.
    let run = || unsafe { REALLOCARRAY.get()(old, count, size) };
    // glibc's calls `realloc`, which counts it.
    if !origin::is_in_allocator(REALLOCARRAY.address()) {
        return run();
    }
    resize(old, count.saturating_mul(size), Allocator::Malloc, caller, run)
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
            counted_from(&POSIX_MEMALIGN, *out, size, caller);
        }
        result
    }
}

unsafe extern "C" fn aligned_c11(align: usize, size: usize, _: usize, caller: u64) -> Block {
    // SAFETY: the arguments are the caller's.
    counted_from(&ALIGNED_ALLOC, unsafe { ALIGNED_ALLOC.get()(align, size) }, size, caller)
}

unsafe extern "C" fn aligned_old(align: usize, size: usize, _: usize, caller: u64) -> Block {
    // SAFETY: the arguments are the caller's.
    counted_from(&MEMALIGN, unsafe { MEMALIGN.get()(align, size) }, size, caller)
}

unsafe extern "C" fn page_aligned(size: usize, _: usize, _: usize, caller: u64) -> Block {
    // SAFETY: the argument is the caller's.
    counted_from(&VALLOC, unsafe { VALLOC.get()(size) }, size, caller)
}

unsafe extern "C" fn whole_pages(size: usize, _: usize, _: usize, caller: u64) -> Block {
    // SAFETY: the argument is the caller's.
    counted_from(&PVALLOC, unsafe { PVALLOC.get()(size) }, size, caller)
}

/// Runs and counts a resize of `old`, which may be null.
#[inline(always)]
fn resize(
    old: Block,
    size: usize,
    allocator: Allocator,
    caller: u64,
    run: impl FnOnce() -> Block,
) -> Block {
    let asks_sizes = options().asks_sizes;
    let mut kind = if old.is_null() { Kind::Fresh } else { Kind::Resized };
    if asks_sizes
        && !old.is_null()
        && usable::size_of_live(old, allocator).is_some_and(|before| usable::is_step(before, size))
    {
        kind = Kind::Step;
    }
    let block = mode::resize(old, size, allocator, run);
    if asks_sizes {
        usable::remember_resize(block, size);
    }
    counted(block, size, Call { kind, allocator }, caller)
}

/// Counts a block of a function that an allocator library may have left to libc.
#[inline(always)]
fn counted_from<F: Copy>(next: &Next<F>, block: Block, size: usize, caller: u64) -> Block {
    counted(block, size, Call::fresh(Allocator::of(next.address())), caller)
}

/// Counts `block` unless it is null or the allocator asked for it itself, and returns it.
#[inline(always)]
fn counted(block: Block, size: usize, call: Call, caller: u64) -> Block {
    if block.is_null() || mode::count_quickly(size, call) {
        return block;
    }
    count(block, size, call, caller)
}

#[inline(never)]
extern "C" fn count(block: Block, size: usize, call: Call, caller: u64) -> Block {
    if origin::is_allocators_own(caller) || !process::is_recording() {
        mode::ignored(size);
        return block;
    }
    let Some(thread) = thread::current_or_lost() else { return block };
    if !mode::picks(thread, size) {
        return block;
    }
    let row = thread.count(|tables| {
        let key = Key::of_block(size as u64, tables.stack_here()?);
        let row = tables.row::<Allocations>(key)?;
        add(if call.kind == Kind::Fresh { &row.values.fresh } else { &row.values.resized }, 1);
        Some(row)
    });
    if let Some(row) = row {
        mode::allocated(thread, block, row);
        if options().asks_sizes {
            usable::count(block, row, call);
        }
    }
    block
}
