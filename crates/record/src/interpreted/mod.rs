//! Reads an interpreter's frames from outside its process, in a thread that is blocked or stopped.

mod command;
mod memory;
mod process;

use foldhash::HashMap;
use proftally_capture::{InterpretedStack, TaskId};
use proftally_preload::interpreters::LANGUAGES;

pub(crate) use command::is_command;
pub(crate) use process::{Process, has_interpreter};

use crate::target::now;
use crate::{Progress, Run};

/// Each stop costs the program some tens of microseconds, so fewer samples are taken by default.
const DEFAULT_FREQUENCY: u64 = 250;

/// The part of a thread's native stack that was copied.
#[derive(Clone, Copy)]
pub(crate) struct Copied {
    pub(crate) stack_pointer: u64,
    pub(crate) length: usize,
    /// The stack may go on above it.
    pub(crate) is_full: bool,
}

/// Whether the file at this path is an interpreter, by its name.
pub(crate) fn is_interpreter(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    LANGUAGES.iter().any(|language| (language.is_interpreter)(name))
}

/// `run` with the frequency that suits stops, if it is known to record an interpreter.
pub(crate) fn with_default_frequency(run: &Run) -> Run {
    let is_attached_to = |&pid: &u32| has_interpreter(pid as i32);
    let is_known = || is_command(&run.command) || run.attach.iter().any(is_attached_to);
    let is_slowed = run.interpreted && run.frequency.is_none() && is_known();
    Run { frequency: run.frequency.or(is_slowed.then_some(DEFAULT_FREQUENCY)), ..run.clone() }
}

/// When to look for a process's interpreter again. It may still be loading it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Retry {
    due: u64,
    interval: u64,
}

impl Retry {
    const FIRST_INTERVAL_NS: u64 = 2_000_000;

    /// Whether to try now.
    pub(crate) fn is_due(&mut self) -> bool {
        let time = now();
        let is_due = time >= self.due;
        if is_due {
            self.interval = (self.interval * 2).max(Self::FIRST_INTERVAL_NS);
            self.due = time + self.interval;
        }
        is_due
    }
}

/// The interpreters of all the processes that are looked at.
pub(crate) struct Interpreters {
    by_pid: HashMap<i32, Result<Box<Process>, Retry>>,
    depth: Option<u32>,
    progress: Progress,
}

impl Interpreters {
    /// There are none unless the run asks for their frames.
    pub(crate) fn of(run: &Run) -> Option<Self> {
        let (depth, progress) = (run.depth, run.progress.clone());
        run.interpreted.then(|| Self { by_pid: HashMap::default(), depth, progress })
    }

    pub(crate) fn is_found_in(&mut self, task: TaskId) -> bool {
        self.process(task).is_some()
    }

    /// The frames of a blocked thread. They are right only if it is found not to have run since.
    pub(crate) fn stack(&mut self, task: TaskId, copied: Copied) -> Option<InterpretedStack> {
        self.process(task)?.stack(task, copied)
    }

    /// See [`Process::global_lock_holder`].
    pub(crate) fn global_lock_holder(
        &mut self,
        task: TaskId,
        futex: u64,
    ) -> Option<InterpretedStack> {
        self.process(task)?.global_lock_holder(task, futex)
    }

    /// Call it when a process has ended or runs another program.
    pub(crate) fn forget(&mut self, pid: i32) {
        self.by_pid.remove(&pid);
    }

    fn process(&mut self, task: TaskId) -> Option<&mut Process> {
        let known = self.by_pid.entry(task.pid).or_insert(Err(Retry::default()));
        if let Err(retry) = known
            && retry.is_due()
            && let Some(process) = Process::find(task, self.depth, &self.progress)
        {
            *known = Ok(Box::new(process));
        }
        known.as_deref_mut().ok()
    }
}
