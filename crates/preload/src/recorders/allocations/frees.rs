//! With frees, each block is followed until it is freed, for the peak, the leaks and the
//! short-lived blocks.

use core::cell::Cell;
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use proftally_peak::Change;

use super::blocks::Blocks;
use super::{AllocationRow, Block};
use crate::layout::allocations::{Allocations, Heap};
use crate::layout::{Entry, Row};
use crate::runtime::recorder::{ProcessState, Recorder, ThreadState};
use crate::runtime::tables::add;
use crate::runtime::thread::{self, Thread};
use crate::runtime::{process, tls};
use crate::sys;

pub(super) const RECORDER: Recorder = Recorder {
    process_size: size_of::<LiveBlocks>(),
    thread_size: size_of::<LastBlock>(),
    ..Recorder::new("PROFTALLY_FREES")
};

struct LiveBlocks {
    heap: AtomicPtr<Entry<Heap>>,
    /// The address of each block's row.
    rows: Blocks,
}

// SAFETY: zeros are a null pointer and an empty tree.
unsafe impl ProcessState for LiveBlocks {}

/// The block that a thread allocated last, until it frees any.
struct LastBlock(Cell<Block>);

// SAFETY: zeros are a null pointer.
unsafe impl ThreadState for LastBlock {}

next! {
    static FREE: fn(Block) = c"free";
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn free(block: Block) {
    // Looking `free` up can free an old `dlerror` message, which then has to stay.
    if FREE.known().is_none() && tls::is_unrecorded() {
        return;
    }
    freed(block);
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
                if super::origin::is_in_allocator($next.address()) {
                    freed(block);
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
pub(crate) fn count_quickly(_: usize) -> bool {
    false
}

#[inline(always)]
pub(crate) fn allocated(thread: &'static Thread, block: Block, row: AllocationRow) {
    thread.local::<LastBlock>().0.set(block);
    let Some(heap) = heap(thread) else { return };
    let Ok(before) = thread.process::<LiveBlocks>().rows.insert(block as u64, address(row)) else {
        heap.missed.fetch_add(1, Relaxed);
        return;
    };
    // A block that was at this address has been freed past the wrappers.
    if let Some(before) = before {
        heap.apply(Change::Free, row_at(before));
    }
    heap.apply(Change::Allocate, row);
}

/// A block that is no longer live.
pub(crate) struct Freed {
    thread: &'static Thread,
    row: AllocationRow,
    was_temporary: bool,
}

/// Call it before the block is freed, because another thread can then get its address.
#[inline(always)]
pub(crate) fn freed(block: Block) -> Option<Freed> {
    if block.is_null() || !process::is_recording() {
        return None;
    }
    let thread = thread::current()?;
    let is_last = thread.local::<LastBlock>().0.replace(ptr::null_mut()) == block;
    let heap = heap(thread)?;
    let row = row_at(thread.process::<LiveBlocks>().rows.remove(block as u64)?);
    heap.apply(Change::Free, row);
    // Another thread may have freed this one's last block, and got the same address.
    let was_temporary = is_last && thread.record().map(Entry::id) == Some(row.thread);
    if was_temporary {
        add(&row.values.temporary, 1);
    }
    Some(Freed { thread, row, was_temporary })
}

/// A resize frees the old block, unless it fails.
pub(crate) fn resize(old: Block, size: usize, run: impl FnOnce() -> Block) -> Block {
    let freed = freed(old);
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
    add(&freed.row.values.temporary, u64::from(freed.was_temporary).wrapping_neg());
    allocated(freed.thread, block, freed.row);
    freed.thread.local::<LastBlock>().0.set(ptr::null_mut());
}

/// The process's heap. There is none for a call that began before a signal handler forked: a
/// parent's row must not change the child's heap.
#[inline(always)]
fn heap(thread: &'static Thread) -> Option<&'static Entry<Heap>> {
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
        let new = thread.enter(|tables| tables.append(Heap::default(), &[]))?;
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
fn address(row: AllocationRow) -> u64 {
    ptr::from_ref(row).expose_provenance() as u64
}

#[inline(always)]
fn row_at(address: u64) -> AllocationRow {
    // SAFETY: the tree holds only addresses of rows, which stay where they are.
    unsafe { &*(address as *const Entry<Row<Allocations>>) }
}
