//! Watches threads from outside, without stopping or signalling them.
//!
//! One thread takes [looks](look) through `/proc` at random [ticks]. The caller's thread turns them
//! into time that was [`Spent`]. With perf events, the kernel's switch records give each stretch
//! exactly ([`switched`]). Without them, the scheduler's totals stand in ([`polled`]).

#[allow(unsafe_code)]
pub(crate) mod kernel;
pub(crate) mod look;
mod polled;
pub(crate) mod procfs;
mod resource;
mod stopwatch;
pub(crate) mod switched;
mod syscall_names;
pub(crate) mod ticks;
pub(crate) mod times;
#[cfg(feature = "preload")]
pub(crate) mod waits;
pub(crate) mod wall;

use std::ops::{ControlFlow, Range, RangeInclusive};
use std::sync::Arc;

use proftally_capture::{Chain, Sink, TaskId, ThreadState};

use crate::run::DEFAULT_FREQUENCY;
use crate::target::Target;
use crate::{Error, Recording, Run, perf};
pub(crate) use look::Site;
pub(crate) use resource::Resource;

/// What is wanted beyond the split of each thread's time.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Wanted {
    /// Whole stacks, and not the innermost address alone.
    pub(crate) stacks: bool,
    /// Where threads run. Only perf events can tell.
    pub(crate) running_samples: bool,
    /// The names of files, sockets and children. A futex is always described.
    pub(crate) resources: bool,
    /// Sleeps as the program feels them, with the kernel's work of switching back to it.
    pub(crate) whole_sleeps: bool,
}

/// Time that one thread spent in one state and place. A thread's parts add up to its life.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "preload"), allow(dead_code, reason = "contention uses the rest"))]
pub(crate) struct Spent<'a> {
    pub(crate) task: TaskId,
    pub(crate) state: ThreadState,
    /// When it was, in nanoseconds since the recording's start. Other parts may overlap it.
    pub(crate) during: Range<u64>,
    /// Nanoseconds.
    pub(crate) weight: u64,
    /// How many sleeps ended within a blocked part.
    pub(crate) sleeps: u64,
    /// The wait for a CPU that followed those sleeps. It is also sent as a part of its own.
    pub(crate) then_runnable: u64,
    /// It is the part so far of a sleep that goes on, at a checkpoint or at the end.
    pub(crate) is_open: bool,
    pub(crate) place: Place<'a>,
}

impl<'a> Spent<'a> {
    /// A part that fills the time `during`.
    fn whole(task: TaskId, state: ThreadState, during: Range<u64>, place: Place<'a>) -> Self {
        let weight = during.end.saturating_sub(during.start);
        Self { task, state, during, weight, sleeps: 0, then_runnable: 0, is_open: false, place }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Place<'a> {
    /// Where the thread blocked. It is there too when it has woken and waits for a CPU.
    Site(&'a Arc<Site>),
    /// Where it was found running.
    Sample(Chain<'a>),
    Unknown,
}

impl<'a> Place<'a> {
    fn at(site: Option<&'a Arc<Site>>) -> Self {
        site.map_or(Self::Unknown, Self::Site)
    }
}

/// Receives what [`watch`] finds, while the sink has the thread's name and address space.
#[allow(unused_variables)]
pub(crate) trait Observer {
    /// The target is there, and a command has yet to start.
    fn prepare(&mut self, target: &Target) -> Result<(), Error> {
        Ok(())
    }
    /// A thread was found in a new sleep, which may still go on.
    fn blocked(&mut self, task: TaskId, site: &Arc<Site>, time: u64, sink: &mut dyn Sink) {}
    /// Its weight is never 0.
    fn spent(&mut self, spent: &Spent<'_>, sink: &mut dyn Sink);
    /// The thread has ended or runs another program, and all its time has been sent.
    fn gone(&mut self, task: TaskId, sink: &mut dyn Sink) {}
    /// Comes every 50 ms or so, and can end the recording.
    fn tick(&mut self, time: u64, sink: &mut dyn Sink) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
    /// The time window has closed, and all time has been sent.
    fn window_closed(&mut self) {}
}

/// The mean time between two looks, and between two samples of a running thread.
pub(crate) fn period(run: &Run) -> u64 {
    (1_000_000_000 / run.frequency.unwrap_or(DEFAULT_FREQUENCY).max(1)).max(1)
}

/// Where the accounts send their parts.
struct Output<'a> {
    observer: &'a mut dyn Observer,
    sink: &'a mut dyn Sink,
}

impl Output<'_> {
    fn send(&mut self, spent: Spent<'_>) {
        if spent.weight > 0 {
            self.observer.spent(&spent, self.sink);
        }
    }
}

/// `amount * part / whole`, or 0 without a whole.
fn share(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part)).checked_div(whole.into()).unwrap_or(0) as u64
}

/// The part of a sorted collection that has the threads of one process.
pub(crate) fn threads_of(pid: i32) -> RangeInclusive<TaskId> {
    TaskId { pid, tid: i32::MIN }..=TaskId { pid, tid: i32::MAX }
}

/// A finished recording, and the means that it had.
pub(crate) struct Watched {
    pub(crate) recording: Recording,
    /// Why there were no perf events.
    pub(crate) ban: Option<String>,
}

/// Runs or attaches, and sends the sink its start, tasks, maps and checkpoints. The observer gets
/// the threads' time, and the caller sends the series and fills in the outcome's `holds`.
pub(crate) fn watch(
    run: &Run,
    wanted: Wanted,
    sink: &mut dyn Sink,
    observer: &mut dyn Observer,
) -> Result<Watched, Error> {
    match perf::watch(run, wanted, sink, observer) {
        Ok(recording) => Ok(Watched { recording, ban: None }),
        Err(Error::Forbidden(ban)) if procfs::has_schedstat() => {
            if wanted.running_samples {
                run.progress.warn(&wall::warning_of_ban(&ban));
            }
            Ok(Watched { recording: polled::watch(run, wanted, sink, observer)?, ban: Some(ban) })
        }
        Err(Error::Forbidden(ban)) => Err(Error::Forbidden(format!(
            "{ban}, and this kernel keeps no /proc/PID/schedstat to stand in"
        ))),
        Err(error) => Err(error),
    }
}
