//! What differs when the library comes into a process that is already running.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use crate::layout::attach::Stage;
use crate::sys;

// It is protected, so that another copy of this library in the process cannot stand in for it.
#[cfg(recorder = "frees")]
core::arch::global_asm!(".protected proftally_stage");
#[cfg_attr(recorder = "frees", unsafe(export_name = "proftally_stage"))]
static STAGE: AtomicU64 = AtomicU64::new(Stage::PRELOADED);
/// The process that the tool attached to last, in its own pid namespace and in the tool's.
static INNER_PID: AtomicUsize = AtomicUsize::new(0);
static OUTER_PID: AtomicU64 = AtomicU64::new(0);

/// Whether this copy of the library was loaded into a running process.
#[inline(always)]
pub(crate) fn is_late() -> bool {
    cfg!(recorder = "frees") && STAGE.load(Acquire) != Stage::PRELOADED
}

pub(crate) fn set_ready() {
    STAGE.store(Stage::READY, Release);
}

pub(crate) fn set_attached(outer_pid: u64) {
    INNER_PID.store(sys::pid(), Relaxed);
    OUTER_PID.store(outer_pid, Relaxed);
}

/// Whether this is the process that the tool attached to, and not a child of it.
pub(crate) fn is_attached() -> bool {
    INNER_PID.load(Relaxed) == sys::pid()
}

/// This process's id in the tool's pid namespace, or 0 if that is unknown.
pub(crate) fn outer_pid() -> u64 {
    let outer = OUTER_PID.load(Relaxed);
    if is_attached() {
        outer
    } else if INNER_PID.load(Relaxed) as u64 == outer {
        sys::pid() as u64
    } else {
        0
    }
}
