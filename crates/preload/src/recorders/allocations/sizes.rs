//! Without frees, no block is followed, and without stacks too a small size has a shortcut.

use core::cell::Cell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::usable::SizeSource;
use super::{AllocationRow, Block, Call, Kind, Local, options, origin};
use crate::layout::Id;
use crate::runtime::recorder::Recorder;
use crate::runtime::tables::add;
use crate::runtime::thread::Thread;
use crate::runtime::{shared_memory, thread};

/// The sizes that glibc serves from its per-thread cache, in a few nanoseconds.
const SMALL: usize = 1033;

pub(super) const RECORDER: Recorder =
    Recorder { thread_size: size_of::<Local>(), ..Recorder::new("PROFTALLY_ALLOCATIONS") };

pub(super) const FOLLOWS_BLOCKS: bool = false;

/// The count of fresh blocks for each small size that the thread has met.
pub(super) struct State([Cell<Option<&'static AtomicU64>>; SMALL]);

#[inline(always)]
pub(crate) fn count_quickly(size: usize, call: Call) -> bool {
    if call.kind != Kind::Fresh {
        return false;
    }
    let Some(count) = thread::local::<Local>().and_then(|local| local.mode.0.get(size)?.get())
    else {
        return false;
    };
    // SAFETY: a count exists only in a process that is recorded.
    let header = unsafe { shared_memory::header().unwrap_unchecked() };
    add(count, header.recording.load(Relaxed));
    true
}

#[inline(always)]
pub(crate) fn picks(_: &'static Thread, _: usize) -> bool {
    true
}

#[inline(always)]
pub(crate) fn ignored(_: usize) {}

/// The shortcut does not ask who calls, so it cannot serve in front of an allocator library.
#[inline(always)]
pub(crate) fn allocated(thread: &'static Thread, _: Block, row: AllocationRow) {
    if row.key.stack == Id::NONE
        && origin::foreign_allocator().is_none()
        && !options().asks_sizes
        && let Some(count) = thread.local::<Local>().mode.0.get(row.key.size() as usize)
    {
        count.set(Some(&row.values.fresh));
    }
}

#[inline(always)]
pub(crate) fn freed(_: Block, _: impl Into<SizeSource>) {}

pub(crate) fn forget(_: Block) -> bool {
    false
}

#[inline(always)]
pub(crate) fn resize(
    _: Block,
    _: usize,
    _: impl Into<SizeSource>,
    run: impl FnOnce() -> Block,
) -> Block {
    run()
}
