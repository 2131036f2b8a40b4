//! `mi_heap_destroy` frees a heap's blocks without naming them, so mimalloc is asked for them first.

use super::super::{Block, mode};
use crate::runtime::process;

type Visitor = extern "C" fn(usize, usize, Block, usize, usize) -> bool;

next! {
    static VISIT_BLOCKS: fn(usize, bool, Visitor, usize) -> bool = c"mi_heap_visit_blocks";
}

/// # Safety
/// `heap` must be null or a heap of the calling thread.
pub(super) unsafe fn forget_blocks(heap: usize) {
    if mode::FOLLOWS_BLOCKS
        && heap != 0
        && process::is_recording()
        && let Some(visit_blocks) = VISIT_BLOCKS.known()
    {
        // SAFETY: the caller's promise.
        unsafe { visit_blocks(heap, true, forget, 0) };
    }
}

/// A visit with no block announces an area.
extern "C" fn forget(_heap: usize, _area: usize, block: Block, size: usize, _: usize) -> bool {
    if block.is_null() || mode::forget(block) {
        return true;
    }
    // The program knows an aligned block by an address within it.
    let (start, mut address) = (block.addr(), block.addr());
    loop {
        address += 1 << address.trailing_zeros();
        if address - start >= size || mode::forget(block.with_addr(address)) {
            return true;
        }
    }
}
