//! Tells the recorded processes whether the tool is there, for the price of one load.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

/// The bits of a robust futex, as in `linux/futex.h`.
const OWNER: u32 = 0x3fff_ffff;
const OWNER_DIED: u32 = 0x4000_0000;

/// A robust futex that the tool owns. However the tool dies, the kernel takes its id out.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct Presence(AtomicU32);

impl Presence {
    /// The tool's thread with this id begins to record.
    pub fn arrive(&self, tid: u32) {
        self.0.store(tid, Relaxed);
    }

    /// The tool has read all that it wants.
    pub fn leave(&self) {
        self.0.store(0, Relaxed);
    }

    /// Whether the tool has arrived, and has neither left nor died.
    #[inline(always)]
    pub fn is_present(&self) -> bool {
        self.0.load(Relaxed) & OWNER != 0
    }

    /// Whether the tool died and the caller is the first to ask, and so has to clear up after it.
    pub fn claim_remains(&self) -> bool {
        self.0.compare_exchange(OWNER_DIED, 0, Relaxed, Relaxed).is_ok()
    }
}
