//! The wrappers that a recorded program calls. Each library has one recorder's, and the common ones.
//!
//! Only a library exports them. The unit tests' build has all of them, as ordinary functions.

mod launch;
mod names;
mod start;
mod unload;

#[cfg(any(test, recorder = "allocations", recorder = "frees"))]
mod allocations;
#[cfg(recorder = "frees")]
mod attach;
#[cfg(any(test, recorder = "locks"))]
mod locks;
#[cfg(any(test, recorder = "timer"))]
mod timer;

#[cfg(any(recorder = "allocations", recorder = "frees"))]
pub(crate) use allocations::RECORDER;
#[cfg(recorder = "locks")]
pub(crate) use locks::RECORDER;
#[cfg(recorder = "timer")]
pub(crate) use timer::RECORDER;

#[cfg(test)]
use crate::runtime::recorder::Recorder;

/// It has room for the state of any recorder.
#[cfg(test)]
pub(crate) const RECORDER: Recorder =
    Recorder { process_size: 64 << 20, thread_size: 1 << 20, ..Recorder::new("PROFTALLY_TEST") };
