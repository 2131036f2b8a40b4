//! With frees, each block is followed until it is freed, for the peak, the leaks and the
//! short-lived blocks.

use super::ledger::{Change, Ledger, Local, submit};
use super::{Block, Counted};
use crate::runtime::recorder::Recorder;
use crate::runtime::{process, thread, tls};

pub(super) const RECORDER: Recorder = Recorder {
    process_size: size_of::<Ledger>(),
    thread_size: size_of::<Local>(),
    ..Recorder::new("PROFTALLY_FREES")
};

next! {
    static FREE: fn(Block) = c"free";
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn free(block: Block) {
    // Looking `free` up can free an old `dlerror` message, which then has to stay.
    if FREE.known().is_none() && tls::is_unrecorded() {
        return;
    }
    // First, because another thread can get the address as soon as it is free.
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

        pub(crate) fn withdraw_unused_deletes() {
            $(if $next.known().is_none() {
                crate::runtime::interpose::withdraw($c_symbol);
            })*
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

pub(crate) fn allocated(block: Block, row: Counted) {
    if let Some(thread) = thread::existing() {
        thread.local::<Local>().last_block.set(block.addr());
        submit(thread, Change::Hold { block: block.addr(), row });
    }
}

fn freed(block: Block) -> Option<(Counted, bool)> {
    let thread = (!block.is_null() && process::is_recording()).then(thread::current)??;
    let is_temporary = thread.local::<Local>().last_block.replace(0) == block.addr();
    Some((submit(thread, Change::Release { block: block.addr(), is_temporary })?, is_temporary))
}

/// A resize frees the old block, unless it fails.
pub(crate) fn resize(old: Block, size: usize, run: impl FnOnce() -> Block) -> Block {
    let released = freed(old);
    let block = run();
    if block.is_null()
        && size != 0
        && let (Some((row, was_temporary)), Some(thread)) = (released, thread::existing())
    {
        submit(thread, Change::Restore { block: old.addr(), row, was_temporary });
    }
    block
}
