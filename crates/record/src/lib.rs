//! Runs a command and records it as a stream of events.
//!
//! Describe what to run in a [`Run`] and hand a recorder the same [`Sink`] that would read a
//! capture.
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]

mod advice;
mod error;
mod event;
#[cfg_attr(not(feature = "preload"), allow(dead_code, reason = "contention uses the rest"))]
mod futex;
mod heap;
#[cfg_attr(not(feature = "preload"), path = "interpreted/absent.rs")]
mod interpreted;
mod outside;
#[cfg_attr(
    not(any(
        target_arch = "x86_64",
        target_arch = "x86",
        target_arch = "aarch64",
        target_arch = "riscv64",
        target_arch = "powerpc64",
        target_arch = "loongarch64",
        target_arch = "s390x",
    )),
    path = "perf/absent.rs"
)]
mod perf;
mod perf_file;
#[cfg(feature = "preload")]
mod preloaded;
#[cfg_attr(not(feature = "preload"), allow(dead_code, reason = "contention uses the rest"))]
mod proc_fields;
#[cfg_attr(not(feature = "preload"), allow(dead_code, reason = "contention uses the rest"))]
mod progress;
#[allow(unsafe_code)]
#[cfg_attr(not(feature = "preload"), allow(dead_code, reason = "attaching needs the rest"))]
mod ptrace;
mod resident;
mod run;
mod runtimes;
mod stretch;
mod target;

use proftally_capture::{Needs, Sink};

pub use error::Error;
pub use heap::{BEFORE_ATTACHING, HeapOptions};
pub use perf_file::PerfFile;
#[cfg(feature = "preload")]
pub use preloaded::{allocations, waits, waits_from_outside};
pub use progress::Progress;
pub use resident::Resident;
pub use run::{Recording, Run};
pub use runtimes::JitFiles;
pub use stretch::stretch_until;
pub use target::processes::list as list_pids;

/// Samples every thread through perf events.
///
/// With [`Needs::stacks`], user stacks arrive as dumps for the sink to unwind. The sink may take
/// its time: another thread empties the kernel's buffers.
///
/// Where perf events are forbidden, a build with the `preload` feature samples by CPU timers inside
/// the program, and warns of it. Those samples have no times and no kernel frames. Timers also
/// sample a command that is an interpreter, under [`Run::interpreted`].
pub fn samples(run: &Run, needs: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    #[cfg(feature = "preload")]
    if preloaded::timer::suits_interpreter(run) {
        return preloaded::timer::sample_interpreter(run, needs, sink);
    }
    match perf::sample(&interpreted::with_default_frequency(run), needs, sink) {
        #[cfg(feature = "preload")]
        Err(Error::Forbidden(ban)) => preloaded::timer::sample(run, needs, &ban, sink),
        recorded => recorded,
    }
}

/// Samples by CPU timers inside the program, which walks stacks of any size.
pub fn whole_stacks(run: &Run, needs: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    #[cfg(feature = "preload")]
    return preloaded::whole_stacks::sample(run, needs, sink);
    #[cfg(not(feature = "preload"))]
    samples(run, needs, sink)
}

/// Whether [`whole_stacks`] can record this run.
#[cfg_attr(not(feature = "preload"), allow(unused_variables))]
pub fn can_take_whole_stacks(run: &Run) -> bool {
    #[cfg(feature = "preload")]
    return preloaded::whole_stacks::is_possible(run);
    #[cfg(not(feature = "preload"))]
    false
}

/// Splits each thread's life into running, runnable and blocked time, from outside the program.
///
/// The one series is `wall`. Its measures have a state, and blocked ones the labels `syscall` and
/// `resource`, or those of a lock. Where perf events are forbidden, only blocked time has stacks.
pub fn wall(run: &Run, needs: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    outside::wall::record(&interpreted::with_default_frequency(run), needs, sink)
}

/// Counts events exactly in every thread, through perf events.
///
/// A thread's readings may follow its end. What cannot be told apart, such as the counts of
/// children that outlive the command, belongs to an unknown owner. The events `running-time`,
/// `runnable-time` and `blocked-time` are the split of [`wall`], and need no perf events.
pub fn counters(run: &Run, sink: &mut dyn Sink) -> Result<Recording, Error> {
    if run.distinct_events().any(|name| event::TIMES.contains(&name)) {
        return outside::times::record(run, sink);
    }
    perf::count(run, sink)
}
