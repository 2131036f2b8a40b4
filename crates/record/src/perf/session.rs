//! Events on a target's threads, with a ring for each CPU.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;

use perf_event_open_sys::bindings::perf_event_attr;
use proftally_capture::TaskId;
use proftally_capture::perf_decoder::Decoder;
use rustix::event::epoll;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::descriptor::{Descriptor, attributes, dummy};
use super::lookout::Lookout;
use super::ring::Ring;
use super::stops::Stops;
use super::{access, record, system};
use crate::target::Target;
use crate::{Error, Run};

/// Makes rings smaller on a machine with many CPUs.
const ALL_RINGS_BYTES: usize = 32 << 20;
/// By default the kernel lets every user lock this much for each CPU, and a control page.
const GRANTED_RING_BYTES: usize = 512 << 10;

pub(super) struct Session {
    pub(super) target: Target,
    /// The threads that we opened events on. All others inherit theirs.
    pub(super) threads: Vec<TaskId>,
    /// Some of them started while we attached, and may have inherited events as well.
    pub(super) has_latecomers: bool,
    pub(super) cpus: Vec<i32>,
    /// For each CPU, the events that tell of tasks and maps. The first owns the CPU's ring.
    pub(super) watchers: Vec<Vec<Descriptor>>,
    pub(super) rings: Vec<Ring>,
    pub(super) decoder: Decoder,
    /// Samples whose stack dumps were dropped because the consumer was behind.
    pub(super) shed_dumps: u64,
    /// A ring was full at the end, and the kernel did not say how many records it dropped.
    pub(super) has_uncounted_losses: bool,
    /// Readable when a ring is half full.
    pub(super) ready: OwnedFd,
    pub(super) attached: bool,
    pub(super) delayed: bool,
    /// The processes that are recorded, if children are left out.
    pub(super) only_processes: Option<BTreeSet<i32>>,
    /// The watchers also tell when each thread leaves a CPU or gets one.
    pub(super) records_switches: bool,
    /// Looks at threads within the time window.
    pub(super) lookout: Option<Lookout>,
    /// Samples interpreters within the time window.
    pub(super) stops: Option<Stops>,
    inherits_threads_only: bool,
    file_limit: Rlimit,
}

impl Session {
    pub(super) fn start(run: &Run) -> Result<Self, Error> {
        let cpus = system::online_cpus().map_err(Error::during("list the CPUs"))?;
        let ready = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(Error::during("poll"))?;
        let mut target = Target::start(run, &[])?;
        access::check(&mut target)?;
        let only_processes = run.no_inherit.then(|| target.processes().into_iter().collect());
        // Threads times CPUs times events can be many. The command was forked with the old limit.
        let file_limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: file_limit.maximum, ..file_limit });
        Ok(Self {
            target,
            threads: Vec::new(),
            has_latecomers: false,
            cpus,
            watchers: Vec::new(),
            rings: Vec::new(),
            decoder: record::decoder(),
            shed_dumps: 0,
            has_uncounted_losses: false,
            ready,
            attached: run.is_attached(),
            delayed: run.delay.is_some(),
            only_processes,
            records_switches: false,
            lookout: None,
            stops: None,
            inherits_threads_only: run.no_inherit && can_inherit_threads_only(),
            file_limit,
        })
    }

    /// Makes a ring of at most `ring_size` bytes for each CPU, with records of the target's tasks
    /// and maps. `open` adds its own events to the same threads, which come in several passes.
    pub(super) fn watch(
        &mut self,
        ring_size: usize,
        mut open: impl FnMut(&Self, &[TaskId]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (pid, attached) = (self.target.pid(), self.target.attached().cloned());
        let mut add = |threads: &[TaskId]| {
            self.has_latecomers = !self.threads.is_empty();
            self.add_watchers(threads, ring_size)?;
            self.threads.extend(threads);
            open(self, threads)
        };
        match attached {
            Some(attached) => attached.sweep(add)?,
            None => add(&[TaskId { pid, tid: pid }])?,
        }
        if self.threads.is_empty() { Err(ended()) } else { Ok(()) }
    }

    fn add_watchers(&mut self, threads: &[TaskId], ring_size: usize) -> Result<(), Error> {
        let mut attr = self.inherited(attributes(&dummy()));
        attr.set_disabled((!self.attached).into());
        attr.set_enable_on_exec((!self.attached).into());
        attr.set_task(1);
        attr.set_comm(1);
        attr.set_comm_exec(1);
        attr.set_mmap(1);
        attr.set_mmap2(1);
        attr.set_build_id(1);
        attr.set_context_switch(self.records_switches.into());
        let watchers = self.cpus.iter().map(|&cpu| self.open_on(threads, attr, cpu));
        let watchers = watchers.collect::<io::Result<Vec<_>>>().map_err(|e| self.refusal(e))?;
        if self.has_latecomers {
            for (index, more) in watchers.into_iter().enumerate() {
                let shared = more.iter().try_for_each(|it| it.redirect(&self.watchers[index][0]));
                shared.map_err(|cause| self.refusal(cause))?;
                self.watchers[index].extend(more);
            }
            return Ok(());
        }
        let owners: Option<Vec<_>> = watchers.iter().map(|on_cpu| on_cpu.first()).collect();
        let owners = owners.ok_or_else(ended)?;
        let ring_size = ring_size.min(ALL_RINGS_BYTES / owners.len()).max(GRANTED_RING_BYTES);
        self.map_rings(&owners, ring_size).map_err(|cause| {
            Error::Unavailable(format!(
                "cannot map the buffers for perf events: {cause}; \
                 raise `ulimit -l` or kernel.perf_event_mlock_kb"
            ))
        })?;
        for (owner, on_cpu) in owners.iter().zip(&watchers) {
            let shared = on_cpu[1..].iter().try_for_each(|other| other.redirect(owner));
            shared.map_err(|cause| self.refusal(cause))?;
        }
        self.watchers = watchers;
        Ok(())
    }

    fn map_rings(&mut self, owners: &[&Descriptor], size: usize) -> io::Result<()> {
        self.rings = Ring::map_all(owners, size)?;
        // Edge-triggered, because an event whose threads have ended stays ready.
        let flags = epoll::EventFlags::IN | epoll::EventFlags::ET;
        for owner in owners {
            epoll::add(&self.ready, owner, epoll::EventData::new_u64(0), flags)?;
        }
        Ok(())
    }

    /// Has a command's event start with its program. [`Self::run`] starts it in other cases.
    pub(super) fn timed(&self, mut attr: perf_event_attr) -> perf_event_attr {
        attr.set_enable_on_exec((!self.attached && !self.delayed).into());
        attr
    }

    /// Has new threads, and new processes unless they are left out, get a copy of the event.
    pub(super) fn inherited(&self, mut attr: perf_event_attr) -> perf_event_attr {
        attr.set_inherit(1);
        attr.set_inherit_thread(self.inherits_threads_only.into());
        attr
    }

    pub(super) fn open_on(
        &self,
        threads: &[TaskId],
        attr: perf_event_attr,
        cpu: i32,
    ) -> io::Result<Vec<Descriptor>> {
        let opened = threads.iter().map(|task| Descriptor::open(attr, task.tid, Some(cpu)));
        // A latecomer that runs a set-id program is reported like any other child that does.
        let is_lost = |cause: &io::Error| {
            has_ended(cause) || self.has_latecomers && cause.kind() == ErrorKind::PermissionDenied
        };
        opened.filter(|result| !result.as_ref().is_err_and(is_lost)).collect()
    }

    /// Explains why an event that works on ourselves could not be opened on the target.
    pub(super) fn refusal(&self, cause: io::Error) -> Error {
        Error::Unavailable(match cause.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) if self.attached => {
                return access::refusal(self.target.pid());
            }
            Some(libc::EMFILE) => "too many threads, CPUs and events: raise `ulimit -Hn`".into(),
            _ => return Error::during("set up perf events")(cause),
        })
    }

    /// How many records about tasks and maps found no room, where the kernel says.
    pub(super) fn lost_by_watchers(&self) -> Option<u64> {
        self.watchers.iter().flatten().map(|watcher| watcher.read().ok()?.1).sum()
    }

    /// Closes the events and gives the process's limits back.
    pub(super) fn close(self) -> Target {
        let _ = setrlimit(Resource::Nofile, self.file_limit);
        self.target
    }
}

fn ended() -> Error {
    Error::Unavailable("the process has ended".into())
}

/// Whether an event could not be opened because its thread has ended meanwhile.
pub(super) fn has_ended(cause: &io::Error) -> bool {
    cause.raw_os_error() == Some(libc::ESRCH)
}

/// Whether the kernel can pass an event on to new threads but not to new processes.
fn can_inherit_threads_only() -> bool {
    let mut attr = attributes(&dummy());
    attr.set_inherit(1);
    attr.set_inherit_thread(1);
    Descriptor::open(attr, 0, None).is_ok()
}
