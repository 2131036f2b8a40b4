//! Counts by tracing: a new thread stops before its first instruction, and gets its own counters.
//!
//! They can be read at any moment, cost the same on any number of CPUs, and need nothing of the
//! kernel when the thread ends. A program that tracing would harm is let go at its `exec`.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use foldhash::{HashMap, HashSet};
use proftally_capture::{Outcome, Sink, Task, TaskId};

use super::counters::{Begin, Counters};
use super::inherited::Families;
use super::messages::Reply;
use super::plan::Plan;
use super::procfs::{self, Fields};
use super::programs::{Obstacle, Programs};
use super::ptrace::{self, Event, Resume};
use super::restart::Restart;
use super::traced_thread::TracedThread;
use crate::Run;
use crate::perf::{escapes, system};
use crate::target::processes;

/// So many events are handled before the tool's requests get a turn.
const EVENTS_IN_A_ROW: usize = 256;
/// How long the end of a recording waits for threads that are in the middle of starting.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// What the tracer works with.
pub(super) struct Context<'a> {
    pub(super) plan: &'a Plan,
    pub(super) run: &'a Run,
    /// The time window is open.
    pub(super) is_counting: bool,
    /// Counts the programs that are not traced.
    pub(super) families: Families,
    pub(super) reply: Reply,
    pub(super) outcome: Outcome,
}

#[derive(Default)]
pub(super) struct Tracer {
    threads: BTreeMap<i32, TracedThread>,
    /// The command, until its `exec`.
    unstarted: Option<i32>,
    /// The one process whose threads count, if children are left out.
    only_process: Option<i32>,
    /// Threads that the kernel made and that cannot be traced. They are in `threads` too.
    untraceable: HashSet<i32>,
    /// New threads that have yet to reach their first stop.
    expected: HashSet<i32>,
    restarts: HashMap<i32, Restart>,
    /// Threads that are detached at their next stop, and the debuggers that wait for that.
    leaving: HashSet<i32>,
    waiting_debuggers: Vec<i32>,
    programs: Programs,
    /// The names of the programs that were let go.
    let_go: BTreeMap<Obstacle, BTreeSet<String>>,
    /// The names of those whose `exec` failed too late to return.
    not_loaded: BTreeSet<String>,
    /// What is missing from the counts.
    gaps: BTreeSet<String>,
}

impl Tracer {
    /// Begins to trace a command before its `exec`, or a running process. If that cannot be done,
    /// it notes why and returns false.
    pub(super) fn seize(&mut self, pid: i32, context: &mut Context<'_>) -> io::Result<bool> {
        self.only_process = context.run.no_inherit.then_some(pid);
        let first = TaskId { pid, tid: pid };
        let is_attached = context.run.attach.is_some();
        let lacks_migrations =
            !context.plan.migration_series.is_empty() && !procfs::has_migrations();
        let reason = if !ptrace::IS_SUPPORTED {
            "this architecture is not supported"
        } else if !procfs::is_of_our_namespace() {
            "/proc is missing or is another namespace's"
        } else if lacks_migrations {
            "this kernel's /proc does not tell cpu-migrations"
        } else if is_attached
            && let Some(obstacle @ (Obstacle::Sanitizer | Obstacle::Debugger)) =
                self.programs.obstacle(first)
        {
            self.let_go.entry(obstacle).or_default().insert(name_of(first));
            return Ok(false);
        } else if self.seize_threads(pid, context)? {
            self.unstarted = (!is_attached).then_some(pid);
            return Ok(true);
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
        let begin = if context.run.attach.is_some() { Begin::Now } else { Begin::AtExec };
        // A thread can start another before it is traced, so the list is read until it has no news.
        loop {
            let known = self.threads.len();
            for task in system::threads(pid).unwrap_or_default() {
                let Some(status) = Fields::status(task.tid) else { continue };
                if status.is_zombie() || status.is_traced_by_us() {
                    continue;
                }
                if self.untraceable.contains(&task.tid) {
                    continue;
                }
                let counters = match Counters::open(context.plan, task.tid, begin) {
                    Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => continue,
                    counters => counters?,
                };
                match ptrace::seize(task, !context.run.no_inherit) {
                    Ok(()) => {}
                    Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => continue,
                    Err(_) if self.threads.is_empty() => return Ok(false),
                    Err(_) => _ = self.untraceable.insert(task.tid),
                }
                self.threads.insert(task.tid, TracedThread::new(task, Some(counters), context));
            }
            if self.threads.len() == known {
                return Ok(known > 0);
            }
        }
    }

    /// Attends to the tracees that have stopped or ended. Returns true if there may be more.
    pub(super) fn handle_events(&mut self, context: &mut Context<'_>) -> io::Result<bool> {
        for _ in 0..EVENTS_IN_A_ROW {
            let Some((tid, event)) = ptrace::peek() else { return Ok(false) };
            self.handle(tid, event, context)?;
            if self.leaving.is_empty() {
                for debugger in self.waiting_debuggers.drain(..) {
                    ptrace::resume(debugger, Resume::Detach, 0);
                }
            }
        }
        Ok(true)
    }

    fn handle(&mut self, tid: i32, event: Event, context: &mut Context<'_>) -> io::Result<()> {
        self.expected.remove(&tid);
        if event == Event::Ended {
            if let Some(thread) = self.threads.get_mut(&tid) {
                thread.refresh_zombie(context);
            }
            self.end(tid, context)?;
            self.restarts.remove(&tid);
            self.leaving.remove(&tid);
            ptrace::consume(tid);
            return Ok(());
        }
        if event == Event::Exec {
            // If the thread has changed its id, every request fails until then.
            ptrace::consume(tid);
        }
        let signal = if let Event::Signal(signal) = event { signal } else { 0 };
        if self.leaving.remove(&tid) {
            if event == Event::Exec {
                self.leaving.remove(&ptrace::event_message(tid).unwrap_or(tid));
            }
            ptrace::resume(tid, Resume::Detach, signal);
            return Ok(());
        }
        if self.restarts.contains_key(&tid) {
            self.continue_restart(tid, event, signal);
            return Ok(());
        }
        if event == Event::Exec {
            return self.exec(tid, context);
        }
        let is_new = !self.threads.contains_key(&tid);
        if is_new {
            self.add_thread(tid, context);
        }
        let Some(thread) = self.threads.get_mut(&tid) else {
            ptrace::resume(tid, Resume::Detach, signal);
            return Ok(());
        };
        // The first stop came before the counters, and a group stop happens without us too.
        if !is_new && event != Event::GroupStop {
            thread.note_stop();
        }
        match event {
            Event::Signal(signal) => thread.hide_ignored_signal(signal),
            Event::Clone => self.expected.extend(ptrace::event_message(tid)),
            Event::Exit => {
                let status = ptrace::event_message(tid).unwrap_or(0);
                if libc::WTERMSIG(status) == libc::SIGSEGV && !processes::runs_a_program(tid) {
                    self.not_loaded.insert(name_of(thread.task));
                }
                thread.refresh(context);
                thread.is_exiting = true;
            }
            _ => {}
        }
        let how = if event == Event::GroupStop { Resume::Listen } else { Resume::Continue };
        thread.resume(how, signal, context.plan);
        Ok(())
    }

    /// Gives a thread its counters at its first stop, unless it is not one of ours to count.
    fn add_thread(&mut self, tid: i32, context: &mut Context<'_>) {
        let Some(status) = Fields::status(tid) else { return };
        let (Some(pid), Some(parent)) = (status.number("Tgid"), status.number("PPid")) else {
            return;
        };
        let was_let_go = pid != tid && context.families.has_process(pid);
        if was_let_go || self.only_process.is_some_and(|only| only != pid) {
            return;
        }
        ptrace::set_options(TaskId { pid, tid }, !context.run.no_inherit);
        let parent = if pid == tid { parent } else { pid };
        self.start(TaskId { pid, tid }, TaskId { pid: parent, tid: parent }, context);
    }

    fn start(&mut self, task: TaskId, parent: TaskId, context: &mut Context<'_>) {
        context.reply.task(&Task::Start { task, parent });
        let counters = Counters::open(context.plan, task.tid, Begin::Now);
        if let Err(cause) = &counters {
            self.note_refusal(task, cause);
        }
        self.threads.insert(task.tid, TracedThread::new(task, counters.ok(), context));
    }

    fn note_refusal(&mut self, task: TaskId, cause: &io::Error) {
        let reason = match cause.raw_os_error() {
            Some(libc::ESRCH) => return,
            Some(libc::EMFILE) => "there are too many; raise `ulimit -Hn`".into(),
            Some(libc::EACCES) => {
                "it has protected itself from tracers; --no-ptrace counts them".into()
            }
            _ => cause.to_string(),
        };
        let program = name_of(TaskId { tid: task.pid, ..task });
        self.gaps.insert(format!("some threads of {program} are not counted: {reason}"));
    }

    fn end(&mut self, tid: i32, context: &mut Context<'_>) -> io::Result<()> {
        if let Some(mut thread) = self.threads.remove(&tid) {
            thread.report(context)?;
            context.reply.task(&Task::End(thread.task));
        }
        Ok(())
    }

    fn exec(&mut self, pid: i32, context: &mut Context<'_>) -> io::Result<()> {
        let task = TaskId { pid, tid: pid };
        let former_tid = ptrace::event_message(pid).unwrap_or(pid);
        // A thread other than the first takes the first one's id, which ends without a report.
        if former_tid != pid
            && let Some(mut thread) = self.threads.remove(&former_tid)
        {
            context.reply.task(&Task::End(thread.task));
            thread.task = task;
            ptrace::set_options(task, !context.run.no_inherit);
            if let Some(mut first) = self.threads.insert(pid, thread) {
                first.is_exiting = true;
                first.report(context)?;
            }
        }
        let Some(thread) = self.threads.get_mut(&pid) else {
            ptrace::resume(pid, Resume::Detach, 0);
            return Ok(());
        };
        if self.unstarted.take_if(|command| *command == pid).is_some() {
            thread.begin_at_exec(context.plan);
        } else {
            thread.note_stop();
        }
        thread.note_exec(&mut context.reply);
        let Some(obstacle) = self.programs.obstacle(task) else {
            thread.resume(Resume::Continue, 0, context.plan);
            return Ok(());
        };
        self.let_go.entry(obstacle).or_default().insert(name_of(task));
        if obstacle == Obstacle::Privileges {
            self.end(pid, context)?;
            self.begin_restart(task);
            return Ok(());
        }
        self.hand_over(pid, context)?;
        if obstacle == Obstacle::Debugger {
            self.release_debuggees(task, context)?;
        }
        if self.leaving.is_empty() {
            ptrace::resume(pid, Resume::Detach, 0);
        } else {
            self.waiting_debuggers.push(pid);
        }
        Ok(())
    }

    fn begin_restart(&mut self, task: TaskId) {
        match Restart::plan(task) {
            Ok(restart) => {
                self.restarts.insert(task.tid, restart);
                ptrace::resume(task.tid, Resume::ToSystemCall, 0);
            }
            Err(cause) => {
                if cause.kind() == io::ErrorKind::Unsupported {
                    self.gaps.insert(format!(
                        "{} ran without its privileges, as a traced 32-bit program does; \
                         --no-ptrace keeps them",
                        name_of(task)
                    ));
                }
                ptrace::resume(task.tid, Resume::Detach, 0);
            }
        }
    }

    fn continue_restart(&mut self, tid: i32, event: Event, signal: i32) {
        let Some(restart) = self.restarts.get_mut(&tid) else { return };
        // An error means that the process was killed.
        if event == Event::SystemCall && restart.advance().unwrap_or(true) {
            self.restarts.remove(&tid);
            return ptrace::resume(tid, Resume::Detach, 0);
        }
        let how = if event == Event::GroupStop { Resume::Listen } else { Resume::ToSystemCall };
        ptrace::resume(tid, how, signal);
    }

    /// Has a process counted by inheritance from now on. Returns the threads that must be detached.
    fn hand_over(&mut self, pid: i32, context: &mut Context<'_>) -> io::Result<Vec<TaskId>> {
        let living = self.threads.values().filter(|thread| !thread.is_exiting);
        let tasks: Vec<_> =
            living.map(|thread| thread.task).filter(|task| task.pid == pid).collect();
        let begin = if context.is_counting { Begin::Now } else { Begin::WhenEnabled };
        if let Err(cause) = context.families.add(context.plan, &tasks, begin) {
            let program = name_of(TaskId { pid, tid: pid });
            self.gaps.insert(format!("{program} and its children are not counted: {cause}"));
        }
        for task in &tasks {
            if let Some(mut thread) = self.threads.remove(&task.tid) {
                thread.report(context)?;
            }
        }
        Ok(tasks)
    }

    /// Lets go of the processes whose ids are among a debugger's arguments, as in `gdb -p PID`.
    fn release_debuggees(&mut self, debugger: TaskId, context: &mut Context<'_>) -> io::Result<()> {
        let arguments = procfs::strings(debugger, "cmdline").join(&b' ');
        for digits in String::from_utf8_lossy(&arguments).split(|c: char| !c.is_ascii_digit()) {
            let Some(thread) = digits.parse().ok().and_then(|tid| self.threads.get(&tid)) else {
                continue;
            };
            for task in self.hand_over(thread.task.pid, context)? {
                if !self.untraceable.remove(&task.tid) && ptrace::interrupt(task.tid).is_ok() {
                    self.leaving.insert(task.tid);
                }
            }
        }
        Ok(())
    }

    /// Looks for the threads that start without a stop, as io_uring's workers do, and for their ends.
    pub(super) fn find_untraced_threads(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        self.forget_arrivals();
        let ended: Vec<_> =
            self.untraceable.extract_if(|&tid| Fields::status(tid).is_none()).collect();
        for tid in ended {
            self.end(tid, context)?;
        }
        let mut thread_counts: HashMap<i32, u64> = HashMap::default();
        for thread in self.threads.values() {
            *thread_counts.entry(thread.task.pid).or_default() += 1;
        }
        for (pid, count) in thread_counts {
            // The directory has a link for each thread, besides `.` and `..`.
            if fs::metadata(format!("/proc/{pid}/task"))
                .is_ok_and(|tasks| tasks.nlink() > count + 2)
            {
                self.add_untraced_threads(pid, context);
            }
        }
        Ok(())
    }

    fn add_untraced_threads(&mut self, pid: i32, context: &mut Context<'_>) {
        let first = TaskId { pid, tid: pid };
        for task in system::threads(pid).unwrap_or_default() {
            let is_untraced = |status: Fields| status.tracer().is_none() && !status.is_zombie();
            if self.threads.contains_key(&task.tid)
                || context.families.has_process(pid)
                || !Fields::status(task.tid).is_some_and(is_untraced)
            {
                continue;
            }
            self.start(task, first, context);
            self.untraceable.insert(task.tid);
            self.gaps.insert(format!(
                "{} has threads that the kernel started, as for io_uring, and their first 50 ms \
                 may be missing; --no-ptrace counts them",
                name_of(first)
            ));
        }
    }

    /// Reports what every living thread has counted since the last time.
    pub(super) fn read_all(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        self.threads.values_mut().try_for_each(|thread| thread.report(context))
    }

    /// A thread's first stop, and even its end, can be reported before its parent's `clone`.
    fn forget_arrivals(&mut self) {
        self.expected.retain(|tid| {
            !self.threads.contains_key(tid)
                && Fields::status(*tid).is_some_and(|status| status.is_traced_by_us())
        });
    }

    /// Before the tracer exits: waits for new threads to appear and for restarts to complete.
    pub(super) fn settle(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        let start = Instant::now();
        loop {
            self.handle_events(context)?;
            self.forget_arrivals();
            let is_settled = self.restarts.is_empty() && self.expected.is_empty();
            if is_settled || start.elapsed() > SETTLING_TIME {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// The process of each thread that has not ended.
    pub(super) fn pids(&self) -> impl Iterator<Item = i32> {
        self.threads.values().filter(|thread| !thread.is_exiting).map(|thread| thread.task.pid)
    }

    pub(super) fn report(self, outcome: &mut Outcome) {
        for (obstacle, programs) in self.let_go {
            let reason = match obstacle {
                Obstacle::Sanitizer => "LeakSanitizer fails in a traced program",
                Obstacle::Debugger => "a program that calls ptrace may be a debugger",
                Obstacle::Privileges => {
                    outcome.is_partial = true;
                    outcome.warnings.extend(programs.iter().map(|name| escapes::protected(name)));
                    continue;
                }
            };
            outcome.warnings.push(format!(
                "the threads of {} inherit their counters and are not traced: {reason}",
                list(&programs)
            ));
        }
        outcome.warnings.extend(self.not_loaded.iter().map(|name| escapes::not_loaded(name)));
        outcome.is_partial |= !self.gaps.is_empty();
        outcome.warnings.extend(self.gaps);
    }
}

fn name_of(task: TaskId) -> String {
    String::from_utf8_lossy(&system::name(task).unwrap_or_default()).into_owned()
}

/// A test suite can have hundreds of programs.
fn list(names: &BTreeSet<String>) -> String {
    const SHOWN: usize = 3;
    let shown = Vec::from_iter(names.iter().take(SHOWN).map(String::as_str)).join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
