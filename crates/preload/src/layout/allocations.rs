//! The allocation recorder's records.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::{Id, Record, Tally};

/// What the allocations of a row have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Key {
    /// The bytes that each asked for.
    pub size: u64,
    /// Their stack, or none.
    pub stack: Id,
}

/// Allocations of one size, stack and thread.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Allocations {
    /// Those that made a new block.
    pub fresh: AtomicU64,
    /// Those that resized a block.
    pub resized: AtomicU64,
    /// Blocks that the thread freed before it allocated or freed any other.
    pub temporary: AtomicU64,
    /// Blocks not yet freed.
    pub live: AtomicU64,
    /// What `live` was at the peak that `known_peak` names.
    pub live_at_known_peak: AtomicU64,
    /// The process's [`Heap::peak`] when `live` last changed.
    pub known_peak: AtomicU64,
}

impl Allocations {
    /// The blocks that were live when the heap reached `peak`, its largest size so far.
    pub fn live_at(&self, peak: u64) -> u64 {
        let has_changed_since = self.known_peak.load(Relaxed) == peak;
        if has_changed_since { &self.live_at_known_peak } else { &self.live }.load(Relaxed)
    }
}

// SAFETY: it and its key are `repr(C)` and hold only numbers, the changing ones atomic.
unsafe impl Tally for Allocations {
    const TAG: u32 = 16;
    type Key = Key;
}

/// The heap of a process whose frees are followed.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Heap {
    /// The most bytes that were live at once.
    pub peak: AtomicU64,
    /// Allocations and frees that could not be followed.
    pub missed: AtomicU64,
}

// SAFETY: it is `repr(C)` and holds only atomic numbers.
unsafe impl Record for Heap {
    const TAG: u32 = 17;
}

/// Marks a CPython process that serves small objects from pools of its own.
#[derive(Debug)]
#[repr(C)]
pub struct PythonPools;

// SAFETY: it is empty.
unsafe impl Record for PythonPools {
    const TAG: u32 = 18;
}
