//! One look at a thread: whether it is blocked, where, and on what.

use std::borrow::Cow;
use std::sync::Arc;

use proftally_capture::{Arch, Chain, Dump, InterpretedStack, TaskId};

use super::procfs::{self, Activity, Call, Schedstat, ThreadFiles};
use super::resource::{Resource, Resources};
use super::{Wanted, kernel, syscall_names};
use crate::Run;
use crate::interpreted::{Copied, Interpreters};
use crate::target::now;

/// The architecture, and the bits of [`Site::registers`] in `asm/perf_regs.h`.
const REGISTERS: (Arch, u64) = if cfg!(target_arch = "x86_64") {
    (Arch::X86_64, 1 << 5 | 0b11 << 7)
} else if cfg!(target_arch = "aarch64") {
    (Arch::Aarch64, 1 | 0b11 << 31)
} else {
    (Arch::Other, 0b111)
};
/// How much of a blocked thread's stack is copied, unless `--depth` asks for more.
const STACK_BYTES: usize = 64 << 10;
const MAX_STACK_BYTES: usize = 1 << 20;
/// What `--depth` takes a frame to need.
const FRAME_BYTES: usize = 256;

pub(crate) struct Look {
    /// Nanoseconds on `CLOCK_MONOTONIC`.
    pub(crate) time: u64,
    pub(crate) schedstat: Option<Schedstat>,
    pub(crate) seen: Seen,
}

pub(crate) enum Seen {
    /// It is on a CPU or waits for one.
    Awake,
    Blocked(Arc<Site>),
    Gone,
}

/// Where a thread is blocked, and on what.
#[derive(Debug, Default)]
pub(crate) struct Site {
    pub(crate) sight: Sight,
    /// The system call's name, or `page-fault` outside one.
    pub(crate) name: Option<Cow<'static, str>>,
    pub(crate) resource: Resource,
    pub(crate) call: Call,
    /// How long before the look's time the thread may have been read. We too can be preempted.
    pub(super) lag: u64,
    /// The call's first argument, and the stack and instruction pointers. On x86-64, `vfork` keeps
    /// its return address in the first of these.
    registers: [u64; 3],
    stack: Option<Vec<u8>>,
    interpreted: Option<InterpretedStack>,
    /// What the holder was running, if it waits for an interpreter's global lock.
    #[cfg_attr(not(feature = "preload"), allow(dead_code, reason = "contention uses it"))]
    pub(crate) global_lock_holder: Option<InterpretedStack>,
    is_stack_at_its_end: bool,
    is_narrow: bool,
}

/// How much of a [`Site`] is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Sight {
    #[default]
    Whole,
    /// The thread woke while we read, so only its call is certain.
    Torn,
    /// The kernel tells us only that it sleeps. The resource is the name of its own program.
    Hidden,
}

impl Site {
    pub(crate) fn chain(&self) -> Option<Chain<'_>> {
        if self.sight == Sight::Hidden {
            return None;
        }
        let mut chain = Chain::default();
        chain.user = &self.registers[2..];
        chain.interpreted = self.interpreted.as_ref();
        chain.dump = self.stack.as_ref().map(|stack| {
            let arch = if self.is_narrow { Arch::Other } else { REGISTERS.0 };
            let mut dump = Dump::new(arch, REGISTERS.1, &self.registers, stack);
            dump.ends_at_absent_page = self.is_stack_at_its_end;
            dump
        });
        Some(chain)
    }
}

/// When to look again at a sleep whose resource may get a better name.
pub(crate) struct SecondLook {
    pub(crate) due: u64,
    interval: u64,
}

impl SecondLook {
    const FIRST_NS: u64 = 2_000_000;
    const LAST_NS: u64 = 1_000_000_000;

    pub(crate) fn after(look: &Look) -> Option<Self> {
        Self::new(look, Self::FIRST_NS)
    }

    pub(crate) fn again(self, look: &Look) -> Option<Self> {
        Self::new(look, self.interval * 3)
    }

    fn new(look: &Look, interval: u64) -> Option<Self> {
        let Seen::Blocked(site) = &look.seen else { return None };
        let is_worth_it = site.resource.is_provisional() && interval <= Self::LAST_NS;
        is_worth_it.then_some(Self { due: look.time + interval, interval })
    }
}

pub(crate) struct Looker {
    pub(crate) files: ThreadFiles,
    resources: Resources,
    interpreters: Option<Interpreters>,
    /// Empty where no stacks are wanted.
    buffer: Vec<u8>,
}

impl Looker {
    /// `depth` is the most frames to keep of a stack.
    pub(crate) fn new(wanted: Wanted, depth: Option<u32>) -> Self {
        let bytes = (depth.unwrap_or(0) as usize).saturating_mul(FRAME_BYTES);
        let bytes = if wanted.stacks { bytes.clamp(STACK_BYTES, MAX_STACK_BYTES) } else { 0 };
        let resources = Resources::new(wanted.resources);
        Self {
            files: ThreadFiles::default(),
            resources,
            interpreters: None,
            buffer: vec![0; bytes],
        }
    }

    /// One whose stacks are as `run` asks.
    pub(crate) fn for_run(wanted: Wanted, run: &Run) -> Self {
        let interpreters = Interpreters::of(run).filter(|_| wanted.stacks);
        Self { interpreters, ..Self::new(wanted, run.depth) }
    }

    /// Call it when a process has ended or runs another program.
    pub(crate) fn forget_process(&mut self, pid: i32) {
        self.resources.futexes.forget(pid);
        if let Some(interpreters) = &mut self.interpreters {
            interpreters.forget(pid);
        }
    }

    /// Reads only the scheduler's totals, of a thread that is known to be awake.
    pub(crate) fn glance(&mut self, task: TaskId) -> Look {
        let schedstat = self.files.schedstat(task);
        Look { time: now(), schedstat, seen: Seen::Awake }
    }

    pub(crate) fn look(&mut self, task: TaskId) -> Look {
        let glance = self.glance(task);
        self.look_closer(task, glance)
    }

    /// Completes a [glance](Self::glance) that was just taken.
    pub(crate) fn look_closer(&mut self, task: TaskId, glance: Look) -> Look {
        let activity = self.files.activity(task);
        let time = now();
        let call = match activity {
            Activity::Blocked(call) if self.is_being_sampled(task, &call) => return glance,
            Activity::Blocked(call) => call,
            Activity::Running => return glance,
            Activity::Gone => return Look { seen: Seen::Gone, ..glance },
            Activity::Hidden if procfs::state(task) == Some(b'R') => return glance,
            Activity::Hidden if self.has_run(task, &glance) => return glance,
            Activity::Hidden => {
                let name = procfs::name(TaskId { tid: task.pid, ..task }).unwrap_or_default();
                let resource = Resource::Named { name, is_provisional: false };
                let site = Site { sight: Sight::Hidden, resource, ..Site::default() };
                return Look { time, seen: Seen::Blocked(Arc::new(site)), ..glance };
            }
        };

        let mut site = self.describe(task, call);
        site.lag = time.saturating_sub(glance.time);
        if let Some(interpreters) = &mut self.interpreters
            && site.name.as_deref() == Some("futex")
        {
            site.global_lock_holder = interpreters.global_lock_holder(task, call.arguments[0]);
        }
        let subject = self.resources.find(task, &site.call, site.name.as_deref(), site.is_narrow);
        let has_totals = glance.schedstat.is_some_and(|totals| totals.timeslices > 0);
        let is_torn = if has_totals {
            self.has_run(task, &glance)
        } else {
            self.files.activity(task) != activity
        };
        if is_torn {
            site.sight = Sight::Torn;
            site.stack.iter_mut().for_each(Vec::clear);
            site.is_stack_at_its_end = false;
            (site.interpreted, site.global_lock_holder) = (None, None);
            return Look { seen: Seen::Blocked(Arc::new(site)), ..glance };
        }
        site.resource = self.resources.name(task, subject);
        Look { time, seen: Seen::Blocked(Arc::new(site)), ..glance }
    }

    /// A running thread of an interpreter is stopped for a moment at each sample.
    fn is_being_sampled(&mut self, task: TaskId, call: &Call) -> bool {
        call.number.is_none()
            && self.interpreters.as_mut().is_some_and(|it| it.is_found_in(task))
            && matches!(procfs::state(task), Some(b't' | b'R'))
    }

    fn has_run(&mut self, task: TaskId, glance: &Look) -> bool {
        let timeslices = |totals: Option<Schedstat>| totals.map(|totals| totals.timeslices);
        timeslices(self.files.schedstat(task)) != timeslices(glance.schedstat)
    }

    fn describe(&mut self, task: TaskId, call: Call) -> Site {
        let capacity = self.buffer.len();
        let stack = (capacity > 0)
            .then(|| kernel::read_memory(task, call.stack_pointer, &mut self.buffer).to_vec());
        let (stack_pointer, length) = (call.stack_pointer, stack.as_ref().map_or(0, Vec::len));
        let copied = Copied { stack_pointer, length, is_full: length == capacity };
        let interpreted = self.interpreters.as_mut().and_then(|it| it.stack(task, copied));
        let is_narrow = syscall_names::is_narrow(task, &call);
        let name = match call.number {
            Some(number) => match syscall_names::name(number, is_narrow) {
                Some(name) => name.into(),
                None => format!("syscall-{number}").into(),
            },
            None if matches!(procfs::state(task), Some(b'T' | b't')) => "stopped".into(),
            None => "page-fault".into(),
        };
        Site {
            name: Some(name),
            call,
            registers: [call.arguments[0], call.stack_pointer, call.instruction_pointer],
            is_stack_at_its_end: stack.as_ref().is_some_and(|stack| stack.len() < capacity),
            stack,
            interpreted,
            is_narrow,
            ..Site::default()
        }
    }
}
