//! The beginning of tracing.

use std::io;

use proftally_capture::TaskId;

use super::programs::Obstacle;
use super::thread::TracedThread;
use super::{Context, Tracer, name_of, open_counters};
use crate::perf::counting::counters::Begin;
use crate::perf::counting::procfs;
use crate::proc_fields::Fields;
use crate::ptrace;
use crate::target::processes;

/// A thread that stops for its tracer switches away, wakes the tracer and sends it a signal.
const TRACEPOINTS_OF_STOPS: [&str; 2] = ["sched:", "signal:"];

impl Tracer {
    /// Begins to trace a command before its `exec`, or a running process. If that cannot be done,
    /// it notes why and returns false.
    pub(in crate::perf::counting) fn seize(
        &mut self,
        pid: i32,
        context: &mut Context<'_>,
    ) -> io::Result<bool> {
        if self.seized.contains(&pid) {
            self.seize_threads(pid, context)?;
            return Ok(true);
        }
        let first = TaskId { pid, tid: pid };
        let is_attached = context.run.is_attached();
        let lacks_migrations =
            !context.plan.migration_series.is_empty() && !procfs::has_migrations();
        let counts_stops = context.plan.events.iter().any(|planned| {
            TRACEPOINTS_OF_STOPS.iter().any(|prefix| planned.event.name.starts_with(prefix))
        });
        let reason = if !ptrace::IS_SUPPORTED {
            "this architecture is not supported"
        } else if !procfs::is_of_our_namespace() {
            "/proc is missing or is another namespace's"
        } else if lacks_migrations {
            "this kernel's /proc does not tell cpu-migrations"
        } else if counts_stops {
            "sched: and signal: tracepoints would count its stops for the tracer"
        } else if is_attached
            && let Some(obstacle @ (Obstacle::Sanitizer | Obstacle::Debugger)) =
                self.programs.obstacle(first)
        {
            self.notes.let_go.entry(obstacle).or_default().insert(name_of(first));
            return Ok(false);
        } else if self.seize_threads(pid, context)? {
            self.seized.insert(pid);
            self.unstarted = (!is_attached).then_some(pid);
            return Ok(true);
        } else if !processes::is_running(pid) {
            return Ok(false);
        } else if Fields::status(pid).is_some_and(|status| status.tracer().is_some()) {
            "a debugger has it"
        } else {
            "ptrace is forbidden, as by kernel.yama.ptrace_scope"
        };
        context.outcome.warnings.push(format!(
            "the program's threads inherit their counters, since it cannot be traced: {reason}"
        ));
        Ok(false)
    }

    /// Returns false if not even the first thread that runs can be traced.
    fn seize_threads(&mut self, pid: i32, context: &mut Context<'_>) -> io::Result<bool> {
        let begin = if context.run.is_attached() { Begin::Now } else { Begin::AtExec };
        // A thread can start another before it is traced, so the list is read until it has no news.
        let mut is_traced = self.seized.contains(&pid);
        loop {
            let known = self.threads.len();
            for task in processes::threads(pid) {
                if self.threads.contains_key(&task.tid) {
                    continue;
                }
                let Some(status) = Fields::status(task.tid) else { continue };
                is_traced |= status.is_traced_by_us();
                if status.is_zombie() || status.is_traced_by_us() {
                    continue;
                }
                let counters = match open_counters(context.plan, task.tid, begin) {
                    Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => continue,
                    counters => counters?,
                };
                match ptrace::seize(task, !context.run.no_inherit) {
                    Ok(()) => is_traced = true,
                    Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => continue,
                    Err(_) if Fields::status(task.tid).is_none_or(|it| it.is_zombie()) => continue,
                    Err(_) if !is_traced => return Ok(false),
                    Err(_) => _ = self.untraceable.insert(task.tid),
                }
                self.threads.insert(task.tid, TracedThread::new(task, Some(counters), context));
            }
            if self.threads.len() == known {
                return Ok(is_traced);
            }
        }
    }
}
