//! Counts without tracing: the kernel gives new threads a copy of their parent's counters.
//!
//! The inherited counters of a [`Family`] give its exact total. A thread's part of it comes from
//! the `READ` record that some kernels write when it ends (6.1 and 6.12 do not). Each thread also
//! gets counters of its own as soon as we learn of it, which can be read while it runs. What
//! neither accounts for has no known owner.

mod family;
mod switches;

use std::{io, mem};

use proftally_capture::{Outcome, Sink, TaskId};

use super::counters::Begin;
use super::plan::Plan;
use crate::perf::escapes::Escapes;
use family::Family;

/// Every family of the recording.
pub(super) struct Families {
    running: Vec<Family>,
    threads_only: bool,
    escapes: Escapes,
    /// The threads whose counts are partly in the unknown row.
    incomplete_threads: u64,
    lost_records: u64,
}

impl Families {
    pub(super) fn new(threads_only: bool) -> Self {
        let escapes = Escapes::default();
        Self { running: Vec::new(), threads_only, escapes, incomplete_threads: 0, lost_records: 0 }
    }

    /// Begins to count these threads, and those that they start.
    pub(super) fn add(&mut self, plan: &Plan, roots: &[TaskId], begin: Begin) -> io::Result<()> {
        self.running.push(Family::open(plan, roots, begin, self.threads_only)?);
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// The process of each thread that has not ended.
    pub(super) fn pids(&self) -> impl Iterator<Item = i32> {
        self.running.iter().flat_map(Family::pids)
    }

    pub(super) fn has_thread(&self, tid: i32) -> bool {
        self.running.iter().any(|family| family.has_thread(tid))
    }

    pub(super) fn has_process(&self, pid: i32) -> bool {
        self.pids().any(|counted| counted == pid)
    }

    /// Takes in the kernel's records, and closes the families whose threads have all ended.
    pub(super) fn drain(&mut self, plan: &Plan, sink: &mut dyn Sink) -> io::Result<()> {
        for mut family in mem::take(&mut self.running) {
            family.drain(plan, &mut self.escapes, sink)?;
            if family.has_ended() {
                self.close(family, plan, sink)?;
            } else {
                self.running.push(family);
            }
        }
        Ok(())
    }

    pub(super) fn read_all(&mut self, plan: &Plan, sink: &mut dyn Sink) -> io::Result<()> {
        self.drain(plan, sink)?;
        self.running.iter_mut().try_for_each(|family| family.read_all(plan, sink))
    }

    pub(super) fn set_enabled(&mut self, is_enabled: bool) -> io::Result<()> {
        self.running.iter_mut().try_for_each(|family| family.set_enabled(is_enabled))
    }

    /// Call it after the last [`Self::read_all`], with the command's pid and status.
    pub(super) fn finish(
        mut self,
        plan: &Plan,
        command: Option<(i32, u8)>,
        sink: &mut dyn Sink,
        outcome: &mut Outcome,
    ) -> io::Result<()> {
        for family in mem::take(&mut self.running) {
            self.close(family, plan, sink)?;
        }
        self.escapes.report(command, outcome);
        if self.lost_records > 0 {
            outcome.is_partial |= plan.needs_scheduler();
            outcome.warnings.push(format!(
                "{} records were lost: some threads are in the unknown row or have no name, and \
                 context switches and migrations may be too few",
                self.lost_records
            ));
        } else if self.incomplete_threads > 0 {
            outcome.warnings.push(format!(
                "the rows of untraced threads ({}) lack their first milliseconds, which are in the \
                 unknown row: the kernel gave no count of theirs by the end",
                self.incomplete_threads
            ));
        }
        Ok(())
    }

    fn close(&mut self, family: Family, plan: &Plan, sink: &mut dyn Sink) -> io::Result<()> {
        self.lost_records += family.lost_records();
        self.incomplete_threads += family.send_remainder(plan, sink)?;
        Ok(())
    }
}
