//! Stops one thread, and lets it go on as if it had never stopped.

use std::ffi::c_int;
use std::time::{Duration, Instant};
use std::{io, thread};

use proftally_capture::TaskId;

use super::arch::Context;
use super::{Failure, refusal};
use crate::outside::procfs::{Call, ThreadFiles};
use crate::ptrace::{self, Event, Resume};

/// A thread that takes longer to stop is stuck in the kernel, or its own call in a lock.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// A thread that is in our hands. Dropping it lets the thread go on.
pub(super) struct Stopped {
    pub(super) task: TaskId,
    /// Its registers as they were.
    pub(super) context: Context,
    /// The system call that it was blocked in, if the stop interrupted the one that we had seen.
    pub(super) interrupted: Option<Call>,
    _tracing: Tracing,
}

struct Tracing {
    tid: i32,
    /// A signal that the thread was about to get.
    signal: c_int,
}

impl Drop for Tracing {
    fn drop(&mut self) {
        ptrace::resume(self.tid, Resume::Detach, self.signal);
    }
}

/// A system call that a thread was seen to be blocked in.
#[derive(Clone, Copy)]
pub(super) struct Seen {
    pub(super) call: Call,
    /// How often the thread had blocked, counted before the call was read.
    pub(super) sleeps: u64,
}

impl Stopped {
    pub(super) fn new(task: TaskId, seen: Option<Seen>) -> Result<Self, Failure> {
        ptrace::seize_alone(task.tid).map_err(|cause| why_not_seized(task, cause))?;
        let mut tracing = Tracing { tid: task.tid, signal: 0 };
        ptrace::interrupt(task.tid)?;
        let event = next_event(task.tid)?;
        if let Event::Signal(signal) = event {
            tracing.signal = signal;
        }
        let mut context = Context::read(task.tid)?;
        // The stop itself counts as one more.
        let sleeps = ThreadFiles::default().status(task).map(|status| status.sleeps);
        let is_same = |seen: &Seen| sleeps == Some(seen.sleeps + 1) && context.is_in(&seen.call);
        let interrupted = seen.filter(is_same).map(|seen| seen.call);
        if event != Event::GroupStop && context.take_back_eintr(seen.as_ref().map(|it| &it.call)) {
            context.write_general(task.tid)?;
        }
        if event != Event::Trap {
            return Err(Failure::NotNow);
        }
        Ok(Self { task, context, interrupted, _tracing: tracing })
    }
}

fn why_not_seized(task: TaskId, cause: io::Error) -> Failure {
    // We may read its memory, so the thread is ending or somebody else traces it.
    if cause.kind() == io::ErrorKind::PermissionDenied {
        return refusal::check(task.pid).err().unwrap_or(Failure::NotNow);
    }
    cause.into()
}

/// Waits until the thread stops.
pub(super) fn next_event(tid: i32) -> Result<Event, Failure> {
    let start = Instant::now();
    loop {
        match ptrace::peek_at(tid) {
            Some(Event::Ended) => {
                ptrace::consume(tid);
                return Err(Failure::NotNow);
            }
            Some(event) => return Ok(event),
            None if start.elapsed() > LONGEST_WAIT => {
                let seconds = LONGEST_WAIT.as_secs();
                return Err(Failure::Refused(format!(
                    "thread {tid} did not answer in {seconds} s"
                )));
            }
            None => thread::sleep(start.elapsed() / 4),
        }
    }
}
