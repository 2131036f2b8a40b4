//! Context switches and migrations for a user who may not count in the kernel.
//!
//! The kernel's counters for them read 0 when limited to user space, but anyone may ask for a
//! record of each switch of their own threads.

use foldhash::HashMap;
use proftally_capture::{Counter, Owner, SeriesId, Sink, TaskId};

use super::record::{Body, Record};

#[derive(Default)]
pub(super) struct Switches {
    pub(super) switch_series: Vec<SeriesId>,
    pub(super) migration_series: Vec<SeriesId>,
    threads: HashMap<TaskId, Thread>,
    is_counting: bool,
}

#[derive(Default)]
struct Thread {
    switches: u64,
    migrations: u64,
    /// There is a ring for each CPU, so this is where it last ran.
    ring: Option<usize>,
}

impl Switches {
    pub(super) fn is_needed(&self) -> bool {
        !self.switch_series.is_empty() || !self.migration_series.is_empty()
    }

    pub(super) fn consume(&mut self, record: &Record, sink: &mut dyn Sink) {
        match record.body {
            Body::Window { open } => self.is_counting = open,
            Body::Switch { out } if self.is_counting => {
                let thread = self.threads.entry(record.task).or_default();
                let moved = thread.ring.replace(record.ring).is_some_and(|was| was != record.ring);
                thread.switches += u64::from(out);
                thread.migrations += u64::from(moved);
            }
            Body::End => {
                if let Some(thread) = self.threads.remove(&record.task) {
                    self.send(record.task, &thread, sink);
                }
            }
            _ => {}
        }
    }

    /// Sends the counts of the threads that have not ended.
    pub(super) fn finish(&self, sink: &mut dyn Sink) {
        let mut threads: Vec<_> = self.threads.iter().collect();
        threads.sort_by_key(|(task, _)| **task);
        for (&task, thread) in threads {
            self.send(task, thread, sink);
        }
    }

    fn send(&self, task: TaskId, thread: &Thread, sink: &mut dyn Sink) {
        let switches = self.switch_series.iter().map(|&id| (id, thread.switches));
        let migrations = self.migration_series.iter().map(|&id| (id, thread.migrations));
        for (series, value) in switches.chain(migrations) {
            sink.counter(&Counter::new(series, Owner::Task(task), value));
        }
    }
}
