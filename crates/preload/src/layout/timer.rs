//! The CPU timer's records.

use core::sync::atomic::AtomicU64;

use super::{Id, Tally};

/// The index in [`super::Header::options`] of the nanoseconds of CPU time between samples.
pub const PERIOD: usize = 0;

/// The samples of one stack and thread.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Ticks {
    /// One signal stands for several periods if the thread ran between the kernel's ticks.
    pub periods: AtomicU64,
}

// SAFETY: it and its key are `repr(C)` and hold only numbers, the changing ones atomic.
unsafe impl Tally for Ticks {
    const TAG: u32 = 48;
    type Key = Id;
}
