//! Counts the frees of blocks from before the tool attached, of which only the allocator knows more.

use core::sync::atomic::Ordering::Relaxed;

use super::frees::LiveBlocks;
use super::usable::{self, SizeSource};
use super::{AllocationRow, Block, options};
use crate::layout::allocations::{Allocations, Key};
use crate::runtime::late;
use crate::runtime::tables::add;
use crate::runtime::thread::{self, Thread};

/// With sampling, such a block cannot be told from one that was not picked.
pub(super) fn begin() {
    if late::is_late()
        && options().sample_bytes == 0
        && let Some(thread) = thread::current()
    {
        thread.process::<LiveBlocks>().counts_earlier.store(true, Relaxed);
    }
}

/// Call it before the block is freed.
#[inline(never)]
pub(super) fn count_free(
    thread: &'static Thread,
    block: Block,
    source: SizeSource,
) -> Option<AllocationRow> {
    let size = match source {
        SizeSource::Ask(allocator) => usable::usable_size(block, allocator).unwrap_or(0),
        SizeSource::Told(size) => size,
    };
    let key = Key::of_earlier_block(size as u64);
    let row = thread.count(|tables| tables.row::<Allocations>(key))?;
    add(&row.values.fresh, 1);
    Some(row)
}
