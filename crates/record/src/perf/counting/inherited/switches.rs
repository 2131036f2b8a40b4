//! Context switches and migrations from a record of each switch, which anyone may ask for.

use std::mem;

use foldhash::HashMap;
use proftally_capture::{Owner, Sink, TaskId};

use crate::perf::counting::counters::Scheduling;
use crate::perf::counting::plan::Plan;

#[derive(Default)]
pub(super) struct Switches(HashMap<TaskId, Thread>);

#[derive(Default)]
struct Thread {
    unreported: Scheduling,
    /// There is a ring for each CPU, so this is where it last ran.
    ring: Option<usize>,
}

impl Switches {
    pub(super) fn add(&mut self, task: TaskId, ring: usize, is_out: bool) {
        let thread = self.0.entry(task).or_default();
        let has_moved = thread.ring.replace(ring).is_some_and(|earlier| earlier != ring);
        thread.unreported.add(Scheduling { switches: is_out.into(), migrations: has_moved.into() });
    }

    pub(super) fn end(&mut self, task: TaskId, plan: &Plan, sink: &mut dyn Sink) {
        if let Some(thread) = self.0.remove(&task) {
            thread.unreported.send(plan, Owner::Task(task), sink);
        }
    }

    /// Sends the counts of the threads that have not ended.
    pub(super) fn report(&mut self, plan: &Plan, sink: &mut dyn Sink) {
        let mut threads: Vec<_> = self.0.iter_mut().collect();
        threads.sort_by_key(|(task, _)| **task);
        for (&task, thread) in threads {
            mem::take(&mut thread.unreported).send(plan, Owner::Task(task), sink);
        }
    }
}
