//! Without frees, no block is followed, and without stacks too a small size has a shortcut.

use core::cell::Cell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::{Block, Counted, origin};
use crate::layout::Id;
use crate::thread::add;
use crate::{session, slot};

/// The sizes that glibc serves from its per-thread cache, in a few nanoseconds.
const SMALL: usize = 1033;

pub type Process = ();

/// The count of fresh blocks for each small size that the thread has met.
pub type Thread = [Cell<Option<&'static AtomicU64>>; SMALL];

#[inline(always)]
pub fn count_quickly(size: usize) -> bool {
    let Some(count) = slot::local().and_then(|counts| counts.get(size)?.get()) else {
        return false;
    };
    // SAFETY: a count exists only in a process that is recorded.
    let header = unsafe { session::header().unwrap_unchecked() };
    add(count, header.recording.load(Relaxed));
    true
}

/// The shortcut does not ask who calls, so it cannot serve in front of an allocator library.
#[inline(always)]
pub fn allocated(_: Block, row: Counted) {
    if row.key.stack == Id::NONE
        && origin::foreign_allocator().is_none()
        && let Some(count) = slot::existing().and_then(|it| it.local().get(row.key.size as usize))
    {
        count.set(Some(&row.values.fresh));
    }
}

#[inline(always)]
pub fn resize(_: Block, _: usize, run: impl FnOnce() -> Block) -> Block {
    run()
}
