//! Finds the ends of threads for which there is no `EXIT` record.
//!
//! A full ring drops that record like any other. And a thread that calls `exec` takes over the id
//! of its process's first thread, so none is ever written under its own.

use std::collections::BTreeSet;

use proftally_capture::{Sink, Task, TaskId};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::record::{Body, Record};
use crate::target::now;

/// While records are being lost, the threads are looked for this often.
const SEARCH_INTERVAL_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub(super) struct Exits {
    running: BTreeSet<TaskId>,
    /// Records were lost since the last search.
    is_search_due: bool,
    /// When the last search was, on the clock of the records.
    searched: u64,
    /// The threads that it did not find. Records from before it may still be theirs.
    gone: BTreeSet<TaskId>,
}

impl Exits {
    pub(super) fn new(threads: &[TaskId]) -> Self {
        Self { running: threads.iter().copied().collect(), ..Self::default() }
    }

    /// Sends the ends that must come before this record.
    pub(super) fn follow(&mut self, record: &Record, sink: &mut dyn Sink) {
        if !self.gone.is_empty() && record.time > self.searched {
            self.end_gone(sink);
        }
        let task = record.task;
        match record.body {
            Body::Start { .. } if !self.running.insert(task) => sink.task(&Task::End(task)),
            Body::End => _ = self.running.remove(&task),
            Body::Name { exec: true, .. } => {
                let process = TaskId { tid: i32::MIN, ..task }..=TaskId { tid: i32::MAX, ..task };
                let others = self.running.range(process).filter(|&&other| other != task);
                for other in others.copied().collect::<Vec<_>>() {
                    self.running.remove(&other);
                    sink.task(&Task::End(other));
                }
                self.running.insert(task);
            }
            // A thread whose start was lost is known by its samples.
            Body::Sample(_) if self.is_search_due || self.searched > 0 => {
                self.running.insert(task);
            }
            Body::Lost(_) => self.is_search_due = true,
            _ => {}
        }
        if self.is_search_due && record.time > self.searched + SEARCH_INTERVAL_NS {
            self.search();
        }
    }

    /// Sends the ends of the threads that are gone, after the last record.
    pub(super) fn finish(&mut self, sink: &mut dyn Sink) {
        self.search();
        self.end_gone(sink);
    }

    fn search(&mut self) {
        // Signal 0 only asks, and the kernel takes a thread's id for it too.
        let is_gone = |task: &TaskId| {
            Pid::from_raw(task.tid.max(0))
                .is_none_or(|id| test_kill_process(id) == Err(Errno::SRCH))
        };
        self.gone = self.running.iter().copied().filter(is_gone).collect();
        (self.searched, self.is_search_due) = (now(), false);
    }

    fn end_gone(&mut self, sink: &mut dyn Sink) {
        for task in std::mem::take(&mut self.gone) {
            if self.running.remove(&task) {
                sink.task(&Task::End(task));
            }
        }
    }
}
