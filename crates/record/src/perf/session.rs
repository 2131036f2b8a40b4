//! Events on a target's threads, and the thread that turns their rings into one ordered stream.

use std::io;
use std::mem::{self, MaybeUninit};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;
use std::{panic, thread};

use perf_event_open_sys::bindings::perf_event_attr;
use proftally_capture::perf_decoder::Decoder;
use proftally_capture::{Outcome, Sink, TaskId};
use rustix::event::{PollFd, PollFlags, Timespec, epoll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::descriptor::{Descriptor, attributes, dummy};
use super::escapes::Escapes;
use super::record::{self, Body, Record};
use super::ring::Ring;
use super::{last_losses, system};
use crate::target::{Step, Target, now};
use crate::{Error, Run};

/// Rings are emptied this often, and sooner when one is half full.
const TICK: Duration = Duration::from_millis(20);
/// Makes rings smaller on a machine with many CPUs.
const ALL_RINGS_BYTES: usize = 32 << 20;
/// While the consumer is this far behind, samples lose their stack dumps but still count.
const BACKLOG_BYTES: usize = 128 << 20;
/// Further behind than this, the rings fill and the kernel counts what it drops.
const BACKLOG_ROUNDS: usize = 8192;

/// The records that one pass over the rings has settled.
struct Round {
    records: Vec<Record>,
    /// No record to come is older than this.
    horizon: u64,
}

pub(super) struct Session {
    pub(super) target: Target,
    /// The threads that were there at first. All others inherit their events.
    pub(super) threads: Vec<TaskId>,
    pub(super) cpus: Vec<i32>,
    /// For each CPU, the events that tell of tasks and maps. The first owns the CPU's ring.
    pub(super) watchers: Vec<Vec<Descriptor>>,
    pub(super) rings: Vec<Ring>,
    pub(super) decoder: Decoder,
    /// Samples whose stack dumps were dropped because the consumer was behind.
    pub(super) shed_dumps: u64,
    /// A ring was full at the end, and the kernel did not say how many records it dropped.
    pub(super) has_uncounted_losses: bool,
    ready: OwnedFd,
    attached: bool,
    delayed: bool,
    threads_only: bool,
    file_limit: Rlimit,
}

impl Session {
    pub(super) fn start(run: &Run) -> Result<Self, Error> {
        let cpus = system::online_cpus().map_err(Error::during("list the CPUs"))?;
        let ready = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(Error::during("poll"))?;
        let target = Target::start(run, &[])?;
        let pid = target.pid();
        let threads = match run.attach {
            Some(_) => system::threads(pid).map_err(Error::during("list the process's threads"))?,
            None => vec![TaskId { pid, tid: pid }],
        };
        // Threads times CPUs times events can be many. The command was forked with the old limit.
        let file_limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: file_limit.maximum, ..file_limit });
        Ok(Self {
            target,
            threads,
            cpus,
            watchers: Vec::new(),
            rings: Vec::new(),
            decoder: record::decoder(),
            shed_dumps: 0,
            has_uncounted_losses: false,
            ready,
            attached: run.attach.is_some(),
            delayed: run.delay.is_some(),
            threads_only: run.no_inherit,
            file_limit,
        })
    }

    /// Makes a ring for each CPU, with records of tasks, maps and whatever else `ask` turns on.
    pub(super) fn watch(
        &mut self,
        ring_size: usize,
        ask: impl FnOnce(&mut perf_event_attr),
    ) -> Result<(), Error> {
        let mut attr = self.inherited(attributes(&dummy()));
        attr.set_disabled((!self.attached).into());
        attr.set_enable_on_exec((!self.attached).into());
        attr.set_task(1);
        attr.set_comm(1);
        attr.set_comm_exec(1);
        attr.set_mmap(1);
        attr.set_mmap2(1);
        ask(&mut attr);
        let watchers = self.cpus.iter().map(|&cpu| self.open_on_threads(attr, cpu));
        let watchers = watchers.collect::<io::Result<Vec<_>>>().map_err(|e| self.refusal(e))?;
        let owners: Option<Vec<_>> = watchers.iter().map(|on_cpu| on_cpu.first()).collect();
        let owners = owners.ok_or(Error::Unavailable("the process has ended".into()))?;
        let ring_size = ring_size.min(ALL_RINGS_BYTES / owners.len()).max(512 << 10);
        self.add_rings(&owners, ring_size).map_err(|cause| {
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

    /// Gives each event a ring of at most `size` bytes. Rings are numbered as they are added.
    pub(super) fn add_rings(&mut self, owners: &[&Descriptor], size: usize) -> io::Result<()> {
        self.rings.extend(Ring::map_all(owners, size)?);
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
        attr.set_inherit_thread(self.threads_only.into());
        attr
    }

    pub(super) fn open_on_threads(
        &self,
        attr: perf_event_attr,
        cpu: i32,
    ) -> io::Result<Vec<Descriptor>> {
        let opened = self.threads.iter().map(|task| Descriptor::open(attr, task.tid, Some(cpu)));
        opened.filter(|result| !result.as_ref().is_err_and(has_ended)).collect()
    }

    /// Explains why an event that works on ourselves could not be opened on the target.
    pub(super) fn refusal(&self, cause: io::Error) -> Error {
        Error::Unavailable(match cause.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) if self.attached => format!(
                "cannot attach to process {}: it is another user's or is protected, \
                 which takes root or CAP_PERFMON",
                self.target.pid()
            ),
            Some(libc::EINVAL) if self.threads_only => "--no-inherit needs Linux 5.13".into(),
            Some(libc::EMFILE) => "too many threads, CPUs and events: raise `ulimit -Hn`".into(),
            _ => return Error::during("set up perf events")(cause),
        })
    }

    /// Runs the target with `events` enabled within the time window, and hands `consume` the
    /// records in time order. The sink gets its checkpoints and may end the recording, and
    /// `outcome` is told of programs that got away.
    pub(super) fn run(
        &mut self,
        events: &[&Descriptor],
        outcome: &mut Outcome,
        sink: &mut dyn Sink,
        mut consume: impl FnMut(&Record, &mut dyn Sink),
    ) -> Result<(), Error> {
        let mut escapes = Escapes::default();
        let requests = self.target.requests();
        requests.update(sink);
        let (sender, receiver) = sync_channel(BACKLOG_ROUNDS);
        let backlog = &AtomicUsize::new(0);
        thread::scope(|scope| {
            let pump = thread::Builder::new().name("perf-rings".into());
            let session = &mut *self;
            let pump = pump.spawn_scoped(scope, move || session.pump(events, &sender, backlog));
            let pump = pump.map_err(Error::during("start a thread"))?;
            let mut is_recording = false;
            for Round { records, horizon } in receiver {
                for record in records {
                    if let Body::Window { open } = record.body {
                        is_recording = open;
                    }
                    escapes.consume(&record);
                    consume(&record, sink);
                    backlog.fetch_sub(dump_size(&record), Ordering::Relaxed);
                }
                if is_recording && let Some(time) = requests.due_checkpoint(sink, horizon) {
                    consume(&Record::ours(horizon, Body::Checkpoint), sink);
                    sink.checkpoint(time);
                }
                requests.update(sink);
            }
            pump.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })?;
        if !self.threads_only {
            self.target.is_outlived_by(escapes.still_running());
        }
        escapes.report(self.target.status().map(|status| (self.target.pid(), status)), outcome);
        Ok(())
    }

    fn pump(
        &mut self,
        events: &[&Descriptor],
        sender: &SyncSender<Round>,
        backlog: &AtomicUsize,
    ) -> Result<(), Error> {
        let switch = |open| {
            let switched = events.iter().try_for_each(|event| event.set_enabled(open));
            switched.map_err(Error::during("switch perf events on or off"))
        };
        let mut pending = Vec::new();
        self.target.release()?;
        let mut step = if self.delayed { Step::Running } else { Step::WindowOpens };
        loop {
            match (step, self.target.window_start()) {
                (Step::WindowOpens, Some(time)) => {
                    pending.push(Record::ours(time, Body::Window { open: true }));
                    if self.attached || self.delayed {
                        switch(true)?;
                    }
                }
                (Step::WindowCloses | Step::Ended, _) => {
                    switch(false)?;
                    pending.push(Record::ours(now(), Body::Window { open: false }));
                }
                _ => {}
            }
            // Whatever caused a record from before this moment is in some ring by now.
            let horizon = if step == Step::Ended { u64::MAX } else { now() };
            self.drain(&mut pending, backlog);
            if step == Step::Ended && self.lost_by_watchers().is_none() {
                pending.extend(self.last_losses(backlog));
            }
            pending.sort_by_key(|record| record.time);
            let later = pending.split_off(pending.partition_point(|record| record.time < horizon));
            let records = mem::replace(&mut pending, later);
            if sender.send(Round { records, horizon }).is_err() || step == Step::Ended {
                return Ok(());
            }
            step = self.target.wait(&[PollFd::new(&self.ready, PollFlags::IN)], TICK)?;
            let mut woken = [MaybeUninit::uninit(); 64];
            let _ = epoll::wait(&self.ready, &mut woken, Some(&Timespec::default()));
        }
    }

    fn drain(&mut self, records: &mut Vec<Record>, backlog: &AtomicUsize) {
        for (index, ring) in self.rings.iter_mut().enumerate() {
            ring.drain(|bytes| {
                let Some(mut record) = Record::decode(bytes, index, &mut self.decoder) else {
                    return;
                };
                if let Body::Sample(sample) = &mut record.body
                    && backlog.load(Ordering::Relaxed) > BACKLOG_BYTES
                {
                    sample.stack = Vec::new();
                    self.shed_dumps += 1;
                }
                backlog.fetch_add(dump_size(&record), Ordering::Relaxed);
                records.push(record);
            });
        }
    }

    /// The `LOST` records that the kernel has not written yet.
    fn last_losses(&mut self, backlog: &AtomicUsize) -> Vec<Record> {
        let rings = &self.rings[self.rings.len() - self.cpus.len()..];
        for ((ring, watchers), &cpu) in rings.iter().zip(&self.watchers).zip(&self.cpus) {
            if ring.was_full {
                self.has_uncounted_losses |=
                    last_losses::provoke_record(&watchers[0], cpu).is_err();
            }
        }
        let mut records = Vec::new();
        self.drain(&mut records, backlog);
        records.retain(|record| matches!(record.body, Body::Lost(_)));
        records
    }

    /// How many records about tasks and maps found no room, where the kernel says.
    pub(super) fn lost_by_watchers(&self) -> Option<u64> {
        self.watchers.iter().flatten().map(|watcher| watcher.read().ok()?.1).sum()
    }

    pub(super) fn is_attached(&self) -> bool {
        self.attached
    }

    /// Closes the events and gives the process's limits back.
    pub(super) fn close(self) -> Target {
        let _ = setrlimit(Resource::Nofile, self.file_limit);
        self.target
    }
}

/// Whether an event could not be opened because its thread has ended meanwhile.
pub(super) fn has_ended(cause: &io::Error) -> bool {
    cause.raw_os_error() == Some(libc::ESRCH)
}

fn dump_size(record: &Record) -> usize {
    if let Body::Sample(sample) = &record.body { sample.stack.len() } else { 0 }
}
