//! With frees, each block is followed until it is freed, for the peak, the leaks and the
//! short-lived blocks. With sampling, only the picked blocks are.

use core::cell::Cell;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use proftally_peak::Change;

use super::blocks::Blocks;
use super::ranges::Ranges;
use super::sampler::{self, Sampler};
use super::usable::SizeSource;
use super::{AllocationRow, Allocator, Block, Call, Local, MALLOC, earlier, options, origin};
use crate::layout::allocations::{Allocations, Heap, sampled_bytes};
use crate::layout::{Entry, Row};
use crate::runtime::recorder::{ProcessState, Recorder};
use crate::runtime::tables::add;
use crate::runtime::thread::{self, Thread};
use crate::runtime::{process, tls};
use crate::sys;

pub(super) const RECORDER: Recorder = Recorder {
    process_size: size_of::<LiveBlocks>(),
    thread_size: size_of::<Local>(),
    ..Recorder::new("PROFTALLY_FREES")
};

pub(super) const FOLLOWS_BLOCKS: bool = true;

pub(super) struct LiveBlocks {
    heap: AtomicPtr<Entry<Heap>>,
    /// How many threads have begun to sample.
    samplers: AtomicU64,
    /// How many threads have a lane.
    lanes: AtomicUsize,
    /// The frees of blocks that are not followed are counted.
    pub(super) counts_earlier: AtomicBool,
    /// The address of each mapped page's row.
    pub(super) pages: Ranges,
    /// The address of each block's row.
    rows: Blocks,
}

// SAFETY: zeros are a null pointer, numbers and empty trees.
unsafe impl ProcessState for LiveBlocks {}

/// What is kept for a thread.
pub(super) struct State {
    /// The block that it allocated last, until it frees any.
    last_block: Cell<Block>,
    /// The block that it freed last. An allocator's `delete` can pass it on to `free`.
    last_freed: Cell<Block>,
    /// Its lane in the heap; 0 until it has one.
    lane: Cell<usize>,
    sampler: Sampler,
}

#[inline(always)]
fn state(thread: &'static Thread) -> &'static State {
    &thread.local::<Local>().mode
}

export!("malloc" => malloc_or_pass, with_caller);

/// A block that is passed over costs a subtraction and a jump. The jump is for libc alone: if an
/// allocator library jumped on to another wrapper, that would take its caller for the program.
unsafe extern "C" fn malloc_or_pass(size: usize, a: usize, b: usize, caller: u64) -> Block {
    // SAFETY: the arguments are the caller's.
    unsafe {
        match MALLOC.known() {
            Some(next) if origin::is_libc() && passes_over(size) => next(size),
            _ => super::sized_malloc(size, a, b, caller),
        }
    }
}

next! {
    static FREE: fn(Block) = c"free";
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn free(block: Block) {
    // SAFETY: the argument is the caller's.
    unsafe {
        match FREE.known() {
            Some(next) if was_passed_over(block) => next(block),
            _ => follow_and_free(block),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn follow_and_free(block: Block) {
    // Looking `free` up can free an old `dlerror` message, which then has to stay.
    if FREE.known().is_none() && tls::is_unrecorded() {
        return;
    }
    remove(block, Some(Allocator::Malloc.into()));
    // SAFETY: the argument is the caller's.
    unsafe { FREE.get()(block) }
}

macro_rules! deletes {
    ($($symbol:literal $c_symbol:literal => $wrapper:ident, $next:ident;)*) => {
        next! { $(static $next: fn(Block, usize, usize) = $c_symbol;)* }
        $(
            export!($symbol => $wrapper);

            unsafe extern "C" fn $wrapper(block: Block, a: usize, b: usize) {
                // Any other than the allocator's own ends in `free`, or keeps the block.
                if origin::is_in_allocator($next.address()) {
                    freed(block, Allocator::Malloc);
                }
                // SAFETY: the arguments are the caller's. Without a next one, `new` was ours too.
                unsafe { $next.known().map_or_else(|| free(block), |next| next(block, a, b)) }
            }
        )*

        /// Returns whether that was allowed.
        pub(crate) fn withdraw_unused_deletes() -> bool {
            let mut is_allowed = true;
            $(if $next.known().is_none() {
                is_allowed &= crate::runtime::rebind::withdraw($c_symbol);
            })*
            is_allowed
        }
    };
}

deletes! {
    "_ZdlPv" c"_ZdlPv" => one, ONE;
    "_ZdaPv" c"_ZdaPv" => array, ARRAY;
    "_ZdlPvm" c"_ZdlPvm" => sized_one, SIZED_ONE;
    "_ZdaPvm" c"_ZdaPvm" => sized_array, SIZED_ARRAY;
    "_ZdlPvRKSt9nothrow_t" c"_ZdlPvRKSt9nothrow_t" => undo_one, UNDO_ONE;
    "_ZdaPvRKSt9nothrow_t" c"_ZdaPvRKSt9nothrow_t" => undo_array, UNDO_ARRAY;
    "_ZdlPvSt11align_val_t" c"_ZdlPvSt11align_val_t" => aligned_one, ALIGNED_ONE;
    "_ZdaPvSt11align_val_t" c"_ZdaPvSt11align_val_t" => aligned_array, ALIGNED_ARRAY;
    "_ZdlPvmSt11align_val_t" c"_ZdlPvmSt11align_val_t" => full_one, FULL_ONE;
    "_ZdaPvmSt11align_val_t" c"_ZdaPvmSt11align_val_t" => full_array, FULL_ARRAY;
    "_ZdlPvSt11align_val_tRKSt9nothrow_t" c"_ZdlPvSt11align_val_tRKSt9nothrow_t"
        => undo_aligned_one, UNDO_ALIGNED_ONE;
    "_ZdaPvSt11align_val_tRKSt9nothrow_t" c"_ZdaPvSt11align_val_tRKSt9nothrow_t"
        => undo_aligned_array, UNDO_ALIGNED_ARRAY;
}

#[inline(always)]
fn passes_over(size: usize) -> bool {
    thread::local::<Local>().is_some_and(|local| local.mode.sampler.passes_over(size))
}

#[inline(always)]
pub(crate) fn count_quickly(size: usize, _: Call) -> bool {
    passes_over(size)
}

/// Whether a block that `count_quickly` has left is to be counted.
#[inline(always)]
pub(crate) fn picks(thread: &'static Thread, size: usize) -> bool {
    options().sample_bytes == 0 || sampler(thread).picks(size)
}

/// A block that is not to be counted still uses up the point that fell on it. Otherwise the next
/// block would be picked too often.
#[inline(always)]
pub(crate) fn ignored(size: usize) {
    if let Some(local) = thread::local::<Local>().filter(|local| local.mode.sampler.has_begun()) {
        local.mode.sampler.picks(size);
    }
}

/// The thread's sampler. Each thread of each process has its own stream of random numbers.
#[inline(never)]
fn sampler(thread: &'static Thread) -> &'static Sampler {
    let sampler = &state(thread).sampler;
    if !sampler.has_begun() {
        let serial = thread.process::<LiveBlocks>().samplers.fetch_add(1, Relaxed);
        sampler.begin(options().sample_bytes, options().seed, process::number() << 32 ^ serial);
    }
    sampler
}

#[inline(always)]
pub(crate) fn allocated(thread: &'static Thread, block: Block, row: AllocationRow) {
    state(thread).last_block.set(block);
    let Some(heap) = heap(thread) else { return };
    let Ok(before) = thread.process::<LiveBlocks>().rows.insert(block as u64, address(row)) else {
        heap.missed.fetch_add(1, Relaxed);
        return;
    };
    // A block that was at this address has been freed past the wrappers.
    if let Some(before) = before {
        apply(thread, heap, Change::Free, block, row_at(before));
    }
    apply(thread, heap, Change::Allocate, block, row);
}

#[inline(always)]
fn apply(thread: &'static Thread, heap: &Heap, change: Change, block: Block, row: AllocationRow) {
    let bytes = match options().sample_bytes {
        0 => row.key.size(),
        _ => apply_to_sample(change, block, row),
    };
    heap.apply(lane(thread), change, row, 1, bytes);
}

#[inline(always)]
pub(super) fn lane(thread: &'static Thread) -> usize {
    let lane = &state(thread).lane;
    if lane.get() == 0 {
        lane.set(thread.process::<LiveBlocks>().lanes.fetch_add(1, Relaxed) + 1);
    }
    lane.get()
}

/// Returns the bytes that the block stands for.
#[inline(never)]
fn apply_to_sample(change: Change, block: Block, row: AllocationRow) -> u64 {
    match change {
        Change::Allocate => sampler::remember(block),
        Change::Free => sampler::forget(block),
    }
    sampled_bytes(row.key.size(), options().sample_bytes)
}

/// A block that is no longer live.
pub(crate) struct Freed {
    thread: &'static Thread,
    row: AllocationRow,
    was_temporary: bool,
}

/// Call it before the block is freed, because another thread can then get its address.
#[inline(always)]
pub(crate) fn freed(block: Block, source: impl Into<SizeSource>) -> Option<Freed> {
    if was_passed_over(block) { None } else { remove(block, Some(source.into())) }
}

/// Likewise for an address that need not be a block's. Returns whether it was a followed one's.
pub(crate) fn forget(address: Block) -> bool {
    !was_passed_over(address) && remove(address, None).is_some()
}

/// Notes the free of a block, if that is sure not to have been picked.
#[inline(always)]
fn was_passed_over(block: Block) -> bool {
    let Some(Local { mode: state, .. }) = thread::local() else { return false };
    if !state.sampler.has_begun() || sampler::may_be_picked(block) {
        return false;
    }
    if !block.is_null() {
        state.last_block.set(ptr::null_mut());
    }
    true
}

#[inline(always)]
fn remove(block: Block, source: Option<SizeSource>) -> Option<Freed> {
    if block.is_null() || !process::is_recording() {
        return None;
    }
    let thread = thread::current()?;
    let is_last = state(thread).last_block.replace(ptr::null_mut()) == block
        && (options().sample_bytes == 0 || !sampler(thread).has_moved_on());
    let (heap, blocks) = (heap(thread)?, thread.process::<LiveBlocks>());
    let is_repeated = state(thread).last_freed.replace(block) == block;
    let Some(row) = blocks.rows.remove(block as u64).map(row_at) else {
        if blocks.counts_earlier.load(Relaxed) && !is_repeated {
            let row = earlier::count_free(thread, block, source?)?;
            return Some(Freed { thread, row, was_temporary: false });
        }
        // A thread that only frees needs a sampler too, to take the quick way.
        if options().sample_bytes != 0 {
            sampler(thread);
        }
        return None;
    };
    apply(thread, heap, Change::Free, block, row);
    // Another thread may have freed this one's last block, and got the same address.
    let was_temporary = is_last && thread.record().map(Entry::id) == Some(row.thread);
    if was_temporary {
        add(&row.values.temporary, 1);
    }
    Some(Freed { thread, row, was_temporary })
}

/// A resize frees the old block, unless it fails.
pub(crate) fn resize(
    old: Block,
    size: usize,
    source: impl Into<SizeSource>,
    run: impl FnOnce() -> Block,
) -> Block {
    let freed = freed(old, source);
    let block = run();
    if block.is_null()
        && size != 0
        && let Some(freed) = freed
    {
        restore(old, &freed);
    }
    block
}

#[cold]
#[inline(never)]
fn restore(block: Block, freed: &Freed) {
    if freed.row.key.is_earlier() {
        state(freed.thread).last_freed.set(ptr::null_mut());
        return add(&freed.row.values.fresh, 1_u64.wrapping_neg());
    }
    add(&freed.row.values.temporary, u64::from(freed.was_temporary).wrapping_neg());
    allocated(freed.thread, block, freed.row);
    state(freed.thread).last_block.set(ptr::null_mut());
}

/// The process's heap. There is none for a call that began before a signal handler forked: a
/// parent's row must not change the child's heap.
#[inline(always)]
pub(super) fn heap(thread: &'static Thread) -> Option<&'static Entry<Heap>> {
    // SAFETY: it is null or an entry, which stays where it is.
    match unsafe { thread.process::<LiveBlocks>().heap.load(Acquire).as_ref() } {
        None => add_heap(thread),
        heap => heap.filter(|_| !thread.is_wiped()),
    }
}

#[cold]
#[inline(never)]
fn add_heap(thread: &'static Thread) -> Option<&'static Entry<Heap>> {
    sys::with_signals_blocked(|| {
        let new = thread.enter(|tables| tables.append_zeroed::<Heap>())?;
        let place = &thread.process::<LiveBlocks>().heap;
        let pointer = ptr::from_ref(new).cast_mut();
        match place.compare_exchange(ptr::null_mut(), pointer, AcqRel, Acquire) {
            Ok(_) => Some(new),
            // SAFETY: it is an entry, which stays where it is.
            Err(other) => unsafe { other.as_ref() },
        }
    })
}

#[inline(always)]
pub(super) fn address(row: AllocationRow) -> u64 {
    ptr::from_ref(row).expose_provenance() as u64
}

#[inline(always)]
pub(super) fn row_at(address: u64) -> AllocationRow {
    // SAFETY: the tree holds only addresses of rows, which stay where they are.
    unsafe { &*(address as *const Entry<Row<Allocations>>) }
}
