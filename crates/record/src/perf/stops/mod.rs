//! Samples an interpreter's threads in brief stops, to take both halves of a stack at one instant.
//!
//! Each thread is traced, and has a twin of every sampling event. When a twin overflows, the kernel
//! signals the thread, which stops it where it is; the tracer reads it and withholds the signal.
//! Twins count only in user space, so that they never interrupt a system call. Their samples take
//! the place of the session's own in user space.

#[allow(unsafe_code)]
mod signals;
mod thread;
mod tracer;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel};

use foldhash::HashMap;
use perf_event_open_sys::bindings::perf_event_attr;
use proftally_capture::TaskId;

use super::record::{Body, Record};
use crate::interpreted::{self, Retry};
use crate::proc_fields::Fields;
use crate::target::now;
use crate::{Progress, Run};
use signals::Unsuspendable;
use tracer::Tracer;

/// After so many samples without a stop, a thread is asked whether it blocks the signal.
const SUSPICIOUS: u32 = 2;
/// After so many, the signal is taken not to reach it.
const HOPELESS: u32 = 64;
/// The rings have no older records than this.
const RING_DELAY_NS: u64 = 1_000_000_000;

/// What the tracers have in common.
struct Shared {
    /// Each twin's attributes, and the index that the decoder has for its event.
    twins: Vec<(perf_event_attr, usize)>,
    has_stacks: bool,
    depth: Option<u32>,
    progress: Progress,
    messages: Sender<Message>,
    should_leave: AtomicBool,
}

enum Message {
    /// A thread has twins from this time on, or until this time.
    Covered(TaskId, u64),
    Uncovered(TaskId, u64),
    Stop(Record),
}

pub(super) struct Stops {
    shared: Arc<Shared>,
    messages: Receiver<Message>,
    /// The processes that may have an interpreter.
    candidates: HashMap<i32, Candidate>,
    /// Those of processes that have ended or run another program, until they have noticed.
    leaving: Vec<Tracer>,
    covered: HashMap<TaskId, Coverage>,
    /// How many samples of interpreters were taken in stops, and how many were not.
    stopped: u64,
    native: u64,
    /// A terminal suspends a command along with us, but no other process.
    is_suspended_with_us: bool,
    unsuspendable: Option<Unsuspendable>,
}

#[derive(Default)]
struct Candidate {
    retry: Retry,
    tracer: Option<Tracer>,
}

struct Coverage {
    during: Range<u64>,
    samples_since_stop: u32,
}

impl Stops {
    /// `None` if no interpreter's frames are wanted, or no event can have a twin.
    pub(super) fn new(
        run: &Run,
        has_stacks: bool,
        twins: Vec<(perf_event_attr, usize)>,
    ) -> Option<Self> {
        if !run.interpreted || twins.is_empty() || !crate::ptrace::IS_SUPPORTED {
            return None;
        }
        let (sender, messages) = channel();
        let shared = Shared {
            twins,
            has_stacks,
            depth: if has_stacks { run.depth } else { Some(1) },
            progress: run.progress.clone(),
            messages: sender,
            should_leave: false.into(),
        };
        let (candidates, leaving, covered) = Default::default();
        let shared = Arc::new(shared);
        Some(Self {
            shared,
            messages,
            candidates,
            leaving,
            covered,
            stopped: 0,
            native: 0,
            is_suspended_with_us: !run.is_attached() && !run.keep_running,
            unsuspendable: None,
        })
    }

    /// The window has opened on these processes, of whose files no record may tell.
    pub(super) fn begin(&mut self, pids: &[i32]) {
        for &pid in pids.iter().filter(|&&pid| interpreted::has_interpreter(pid)) {
            self.candidates.entry(pid).or_default();
            self.trace(pid);
        }
    }

    /// The stops since the last call. Ask before the rings are emptied, so that those have what
    /// led up to each stop.
    pub(super) fn receive(&mut self) -> Vec<Record> {
        let mut records = Vec::new();
        for message in self.messages.try_iter() {
            match message {
                Message::Covered(task, time) => {
                    self.covered
                        .insert(task, Coverage { during: time..u64::MAX, samples_since_stop: 0 });
                }
                Message::Uncovered(task, time) => {
                    self.covered.entry(task).and_modify(|it| it.during.end = time);
                }
                Message::Stop(record) => {
                    if let Body::Sample(_) = record.body {
                        self.covered.entry(record.task).and_modify(|it| it.samples_since_stop = 0);
                        self.stopped += 1;
                    }
                    records.push(record);
                }
            }
        }
        records
    }

    /// Whether a record from a ring is a sample that a stop stands for.
    pub(super) fn replaces(&mut self, record: &Record) -> bool {
        let Body::Sample(sample) = &record.body else { return false };
        if self.candidates.is_empty() {
            return false;
        }
        let has_twin = self.shared.twins.iter().any(|&(_, event)| event == sample.event);
        if let Some(coverage) = self.covered.get_mut(&record.task)
            && coverage.during.contains(&record.time)
            && has_twin
            && sample.chain().kernel.is_empty()
        {
            coverage.samples_since_stop += 1;
            let blocks = |status: Fields| {
                status.has_signal("SigPnd", signals::SAMPLE)
                    && status.has_signal("SigBlk", signals::SAMPLE)
            };
            if coverage.samples_since_stop > SUSPICIOUS
                && coverage.samples_since_stop < HOPELESS
                && Fields::status(record.task.tid).is_some_and(blocks)
            {
                coverage.samples_since_stop = HOPELESS;
            }
            if coverage.samples_since_stop < HOPELESS {
                return true;
            }
        }
        self.native += u64::from(self.candidates.contains_key(&record.task.pid));
        false
    }

    /// Takes the records in time order, to find the interpreters that are running.
    pub(super) fn follow(&mut self, records: &[Record]) {
        let mut sampled = Vec::new();
        for &Record { task, ref body, .. } in records {
            match body {
                Body::Map(map) if interpreted::is_interpreter(&map.path) => {
                    self.candidates.entry(task.pid).or_default().retry = Retry::default();
                }
                Body::Start { parent } if task.pid != parent.pid => {
                    self.forget(task.pid);
                    if self.candidates.contains_key(&parent.pid) {
                        self.candidates.insert(task.pid, Candidate::default());
                    }
                }
                Body::Name { exec: true, .. } => self.forget(task.pid),
                Body::End if task.tid == task.pid => self.forget(task.pid),
                Body::Sample(_) if sampled.last() != Some(&task.pid) => sampled.push(task.pid),
                _ => {}
            }
        }
        // A child that is about to run another program is best left alone, and has few samples.
        for pid in sampled {
            self.trace(pid);
        }
        let long_ago = now().saturating_sub(RING_DELAY_NS);
        self.covered.retain(|_, coverage| coverage.during.end > long_ago);
        self.leaving.retain(Tracer::is_running);
    }

    /// Lets go of every thread for good.
    pub(super) fn leave(&mut self) {
        self.shared.should_leave.store(true, Relaxed);
        let tracers = self.candidates.values_mut().filter_map(|it| it.tracer.take());
        for tracer in tracers.chain(self.leaving.drain(..)) {
            tracer.wait_until_gone();
        }
        self.unsuspendable = None;
    }

    /// Says so if many of the interpreters' samples lack their frames.
    pub(super) fn warning(&self) -> Option<String> {
        const FEW: u64 = 20;
        let all = self.stopped + self.native;
        (self.stopped > 0 && self.native > FEW.max(all / 50)).then(|| {
            format!(
                "{} of an interpreter's {all} samples have native frames only: those in the kernel, \
                 in a process's first moments, and in threads that block SIGURG; \
                 the shares of functions that make system calls are too low by that much",
                self.native
            )
        })
    }

    fn trace(&mut self, pid: i32) {
        if let Some(candidate) = self.candidates.get_mut(&pid)
            && !self.shared.should_leave.load(Relaxed)
            && !candidate.tracer.as_ref().is_some_and(Tracer::is_running)
            && candidate.retry.is_due()
        {
            if !self.is_suspended_with_us {
                self.unsuspendable.get_or_insert_with(Unsuspendable::new);
            }
            candidate.tracer = Tracer::start(pid, self.shared.clone());
        }
    }

    fn forget(&mut self, pid: i32) {
        self.leaving.extend(self.candidates.remove(&pid).and_then(|candidate| candidate.tracer));
    }
}

impl Drop for Stops {
    fn drop(&mut self) {
        self.leave();
    }
}
