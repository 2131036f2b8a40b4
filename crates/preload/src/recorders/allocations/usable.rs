//! Asks an allocator how large its blocks really are: for the bytes that are lost to rounding, and
//! for blocks that grow in small steps.

use core::cell::Cell;
use core::mem;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::origin::Allocator;
use super::{AllocationRow, Block, Call, Kind, Local, note};
use crate::layout::allocations::UnknownRounding;
use crate::runtime::tables::add;
use crate::runtime::thread;

/// A resize is a small step if it adds less than this part of the block. The most frugal of the
/// geometric schemes in common use, that of CPython's lists, adds an eighth.
const STEP_DIVISOR: usize = 10;

/// The address of each allocator's function, or 0.
static FUNCTIONS: [AtomicUsize; Allocator::COUNT] =
    [const { AtomicUsize::new(0) }; Allocator::COUNT];

/// # Safety
/// `function` must take a block of this allocator, and perhaps flags, and return its usable size.
pub(super) unsafe fn set_function(allocator: Allocator, function: usize) {
    FUNCTIONS[allocator as usize].store(function, Relaxed);
}

pub(super) fn usable_size(block: Block, allocator: Allocator) -> Option<usize> {
    type Function = Option<unsafe extern "C" fn(Block, usize) -> usize>;
    let function = FUNCTIONS[allocator as usize].load(Relaxed);
    // SAFETY: `set_function` has promised the type, and the block is live and this allocator's.
    unsafe { Some(mem::transmute::<usize, Function>(function)?(block, 0)) }
}

/// How to learn the size of a block that has no row.
#[derive(Clone, Copy)]
#[cfg_attr(recorder = "allocations", allow(dead_code))]
pub(crate) enum SizeSource {
    Ask(Allocator),
    /// The program has said it.
    Told(usize),
}

impl From<Allocator> for SizeSource {
    fn from(allocator: Allocator) -> Self {
        Self::Ask(allocator)
    }
}

/// Adds a new block's rounding to its row, and its step if it was one.
#[inline(never)]
pub(super) fn count(block: Block, row: AllocationRow, call: Call) {
    static IS_NOTED: AtomicBool = AtomicBool::new(false);
    add(&row.values.steps, u64::from(call.kind == Kind::Step));
    match usable_size(block, call.allocator) {
        Some(usable) => add(&row.values.rounding, (usable as u64).saturating_sub(row.key.size())),
        None if IS_NOTED.swap(true, Relaxed) => {}
        None => note(UnknownRounding),
    }
}

/// The sizes that were asked for in a thread's latest resizes, by a hash of the block. A usable
/// size alone would hide the steps that stay within a size class.
pub(super) struct LatestResizes([Cell<(Block, usize)>; 64]);

fn latest_resize(block: Block) -> Option<&'static Cell<(Block, usize)>> {
    let resizes = &thread::local::<Local>()?.resizes.0;
    Some(&resizes[crate::runtime::index::hash(block.addr() as u64) as usize % resizes.len()])
}

#[inline(never)]
pub(super) fn remember_resize(block: Block, size: usize) {
    if let Some(latest) = latest_resize(block) {
        latest.set((block, size));
    }
}

/// The size that was asked for if that is remembered, or else the usable size.
#[inline(never)]
pub(super) fn size_of_live(block: Block, allocator: Allocator) -> Option<usize> {
    let usable = usable_size(block, allocator)?;
    match latest_resize(block).map(Cell::get) {
        Some((resized, size)) if resized == block => Some(size.min(usable)),
        _ => Some(usable),
    }
}

pub(super) fn is_step(old_size: usize, new_size: usize) -> bool {
    new_size > old_size && new_size - old_size < old_size / STEP_DIVISOR
}
