//! The counts of one traced thread, less what its stops for the tracer add to them.

use std::ffi::c_int;
use std::io;

use proftally_capture::{Owner, Sink, Task, TaskId};

use super::Context;
use crate::perf::counting::counters::{self, Counters, Scheduling};
use crate::perf::counting::plan::Plan;
use crate::perf::counting::procfs;
use crate::perf::descriptor::Reading;
use crate::perf::ignored_signals::IgnoredSignals;
use crate::perf::system;
use crate::ptrace::{self, Resume};

pub(super) struct TracedThread {
    pub(super) task: TaskId,
    /// `None` if the kernel refused them.
    counters: Option<Counters>,
    reported: Vec<Reading>,
    /// The switches and migrations that its stops caused while the counters were enabled.
    overhead: Scheduling,
    /// The scheduler's counts, less `overhead`: as last read, and as far as they are reported.
    scheduling: Scheduling,
    scheduling_reported: Scheduling,
    /// It began within the time window, so it gets a row even if all its counts are 0.
    needs_row: bool,
    name: Option<Vec<u8>>,
    /// It is past its exit, where `/proc` was read for the last time.
    pub(super) is_exiting: bool,
    ignored_signals: IgnoredSignals,
}

impl TracedThread {
    pub(super) fn new(task: TaskId, counters: Option<Counters>, context: &Context<'_>) -> Self {
        let mut thread = Self {
            task,
            counters,
            reported: Vec::new(),
            overhead: Scheduling::default(),
            scheduling: Scheduling::default(),
            scheduling_reported: Scheduling::default(),
            needs_row: context.is_counting,
            name: None,
            is_exiting: false,
            ignored_signals: IgnoredSignals::default(),
        };
        thread.begin(context.plan);
        thread
    }

    /// Leaves out what the scheduler has counted until now, when the perf counters are enabled.
    pub(super) fn begin(&mut self, plan: &Plan) {
        self.overhead = Scheduling::default();
        if plan.needs_scheduler() {
            self.scheduling = procfs::scheduling(self.task.tid).unwrap_or_default();
            self.scheduling_reported = self.scheduling;
        }
    }

    /// Likewise at the stop after the command's `exec`, which its perf counters have counted.
    pub(super) fn begin_at_exec(&mut self, plan: &Plan) {
        self.begin(plan);
        self.note_stop();
        self.scheduling = self.scheduling.without(self.overhead);
        self.scheduling_reported = self.scheduling;
    }

    /// Each stop is one context switch.
    pub(super) fn note_stop(&mut self) {
        self.overhead.switches += 1;
    }

    pub(super) fn note_exec(&mut self, sink: &mut dyn Sink) {
        self.name = system::name(self.task);
        sink.task(&Task::Exec(self.task, self.name.as_deref().unwrap_or_default()));
    }

    /// The scheduler may choose another CPU for a thread that we wake. It does so within the request.
    pub(super) fn resume(&mut self, how: Resume, signal: c_int, plan: &Plan) {
        let tid = self.task.tid;
        let before = if plan.counts_migrations() { procfs::scheduling(tid) } else { None };
        ptrace::resume(tid, how, signal);
        if let Some(before) = before
            && procfs::scheduling(tid).is_some_and(|after| after.migrations > before.migrations)
        {
            self.overhead.migrations += 1;
        }
    }

    /// See [`IgnoredSignals::hide`].
    pub(super) fn hide_ignored_signal(&mut self, signal: c_int) -> bool {
        self.ignored_signals.hide(self.task.tid, signal)
    }

    /// Reads the thread's name and the scheduler's counts.
    pub(super) fn refresh(&mut self, context: &mut Context<'_>) {
        if self.is_exiting {
            return;
        }
        if let Some(name) = system::name(self.task)
            && self.name.as_ref() != Some(&name)
        {
            context.reply.task(&Task::Name(self.task, &name));
            self.name = Some(name);
        }
        if context.plan.needs_scheduler()
            && let Some(total) = procfs::scheduling(self.task.tid)
        {
            self.scheduling = total.without(self.overhead);
        }
    }

    /// Likewise for the last time. perf does not count the switch away from a thread that has ended.
    pub(super) fn refresh_zombie(&mut self, context: &mut Context<'_>) {
        if self.is_exiting {
            return;
        }
        self.refresh(context);
        self.is_exiting = true;
        if context.plan.needs_scheduler() {
            // That switch may be yet to come, whereas the number of its turns on a CPU is final.
            let turns =
                procfs::turns(self.task.tid).unwrap_or(0).saturating_sub(self.overhead.switches);
            self.scheduling.switches = self.scheduling.switches.max(turns).saturating_sub(1);
        }
    }

    /// Sends what the thread has counted since the last time, or drops it outside the time window.
    pub(super) fn report(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        self.refresh(context);
        let Some(counters) = &self.counters else { return Ok(()) };
        let plan = context.plan;
        let mut totals = counters.read()?;
        for (planned, total) in plan.events.iter().zip(&mut totals) {
            if planned.event.is("context-switches") {
                total.value = total.value.saturating_sub(self.overhead.switches);
            } else if planned.event.is("cpu-migrations") {
                total.value = total.value.saturating_sub(self.overhead.migrations);
            }
        }
        let mut readings = counters::take_new(&totals, &mut self.reported);
        let scheduling = self.scheduling.without(self.scheduling_reported);
        self.scheduling_reported.add(scheduling);
        if context.is_counting {
            let owner = Owner::Task(self.task);
            counters::correct_times(plan, &mut readings);
            let has_run = counters::send(plan, owner, &readings, &mut context.reply);
            if has_run || self.needs_row || scheduling != Scheduling::default() {
                scheduling.send(plan, owner, &mut context.reply);
            }
            self.needs_row = false;
        }
        Ok(())
    }
}
