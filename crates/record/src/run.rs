//! What to record, and how the recording went.

use std::ffi::OsString;
use std::time::Duration;

use proftally_capture::Outcome;

use crate::{HeapOptions, Progress, Resident};

/// A command or running processes, and how to record it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Run {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Running processes to record instead. A thread's id stands for its process.
    pub attach: Vec<u32>,
    /// Also record the descendants that they already have.
    pub tree: bool,
    /// Leave the command running at the end of the window or at a request to stop, and record
    /// the daemons that it leaves until then. This process adopts them meanwhile.
    pub keep_running: bool,
    /// How long to wait before recording.
    pub delay: Option<Duration>,
    /// How long to record. A command is then ended, unless it is to keep running.
    pub duration: Option<Duration>,
    /// Leave child processes out. Threads are always recorded.
    pub no_inherit: bool,
    /// Send the command's standard output to standard error.
    pub output_to_stderr: bool,
    /// Catch signals during the recording: pass them on to the command, and leave an attached
    /// process at a request to stop. Handlers belong to the whole process, so such recordings run
    /// one at a time. Without this, no handler is installed.
    pub handles_signals: bool,
    /// Have the command's runtimes name their generated code. See [`crate::JitFiles`].
    pub jit: bool,
    /// Count without tracing the program, by counters that its threads inherit.
    pub no_ptrace: bool,
    /// Refuse to record rather than send measures that have no time.
    pub requires_times: bool,
    /// Knowing between which two checkpoints something happened is time enough.
    pub accepts_checkpoint_times: bool,
    /// Where waits are added up, still give its time to one that has no other of its length.
    pub times_rare_waits: bool,
    /// The most frames to keep of a stack.
    pub depth: Option<u32>,
    /// Stacks have the frames of interpreters. For samples, that takes a signal or a brief stop.
    pub interpreted: bool,
    /// What a recording of allocations covers.
    pub heap: HeapOptions,
    /// Samples a second.
    pub frequency: Option<u64>,
    /// Events by perf's names. Without any, the recorder chooses.
    pub events: Vec<String>,
    /// The sink starts afresh at some checkpoints, and a series then describes the time since.
    pub has_periods: bool,
    /// Where the recorder tells what it knows before the end.
    pub progress: Progress,
}

/// Samples a second, unless the user or the kernel's limit says otherwise.
pub(crate) const DEFAULT_FREQUENCY: u64 = 1000;

impl Run {
    /// Whether running processes are recorded, rather than a command.
    pub fn is_attached(&self) -> bool {
        !self.attach.is_empty()
    }

    /// [`Self::events`] without repeats, which a report would add up.
    pub(crate) fn distinct_events(&self) -> impl Iterator<Item = &str> {
        let first_uses = self.events.iter().enumerate();
        first_uses.filter(|&(i, name)| !self.events[..i].contains(name)).map(|(_, name)| &**name)
    }
}

/// How a recording ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recording {
    /// What a reader would say of the same data.
    pub outcome: Outcome,
    /// The command, or the first attached process.
    pub pid: u32,
    /// With [`Run::keep_running`], the command and its daemons as far as they run on.
    pub running_on: Vec<i32>,
    /// How many descendants of the attached processes were not recorded.
    pub(crate) left_out: usize,
    /// The command's exit code, or 128 + N after signal N. It is 0 when [`Run::duration`] or the
    /// sink ended the command. It is `None` for one that runs on, and where the caller ignores
    /// `SIGCHLD` or reaps the command itself.
    pub status: Option<u8>,
    /// This process was asked to stop by a signal.
    pub interrupted: bool,
    /// The time from the command's start, or from attaching, to the end.
    pub wall: Duration,
    /// CPU time in user space, with that of the children that were waited for.
    pub user: Duration,
    /// CPU time in the kernel, likewise.
    pub system: Duration,
    /// The largest resident size in bytes of the command, or of a child that was waited for. That
    /// of an attached process covers its whole life.
    pub peak_rss: Option<u64>,
    /// What a command stayed within, even one that is too small for its peak to be known.
    pub peak_rss_bound: Option<u64>,
    /// The largest process at its fullest, with [`HeapOptions::splits_resident`].
    pub resident: Option<Resident>,
}
