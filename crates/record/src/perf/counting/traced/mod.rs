//! Counts by tracing: a new thread stops before its first instruction, and gets its own counters.
//!
//! They can be read at any moment, cost the same on any number of CPUs, and need nothing of the
//! kernel when the thread ends. A program that tracing would harm is let go at its `exec`.

mod exec;
mod notes;
mod programs;
mod restart;
mod seize;
mod thread;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{fs, io, mem};

use foldhash::{HashMap, HashSet};
use proftally_capture::{Outcome, Sink, Task, TaskId};

use super::counters::{Begin, Counters};
use super::inherited::Families;
use super::messages::Reply;
use super::plan::Plan;
use crate::Run;
use crate::perf::system;
use crate::proc_fields::Fields;
use crate::ptrace::{self, Event, Resume};
use crate::target::processes;
use notes::Notes;
use programs::Programs;
use restart::Restart;
use thread::TracedThread;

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
    /// The processes that we began with. If children are left out, only their threads count.
    seized: HashSet<i32>,
    /// Threads that the kernel made and that cannot be traced. They are in `threads` too.
    untraceable: HashSet<i32>,
    /// New threads that have yet to reach their first stop.
    expected: HashSet<i32>,
    /// New threads that wait for the next event, so that their parents go on first, as they do
    /// alone. A short thread would otherwise be over before it is joined, which saves a switch.
    early: Vec<i32>,
    restarts: HashMap<i32, Restart>,
    /// Threads that are detached at their next stop, and the debuggers that wait for that.
    leaving: HashSet<i32>,
    waiting_debuggers: Vec<i32>,
    /// Those of `leaving` that have yet to reach their first stop.
    unborn_debuggees: HashSet<i32>,
    programs: Programs,
    notes: Notes,
}

impl Tracer {
    /// Attends to the tracees that have stopped or ended. Returns true if there may be more.
    pub(super) fn handle_events(&mut self, context: &mut Context<'_>) -> io::Result<bool> {
        for _ in 0..EVENTS_IN_A_ROW {
            let Some((tid, event)) = ptrace::peek() else { return Ok(false) };
            if self.is_early(tid, event) {
                ptrace::consume(tid);
                self.early.push(tid);
                continue;
            }
            self.early.retain(|&early| early != tid);
            self.handle(tid, event, context)?;
            self.release_early(context)?;
            if self.leaving.is_empty() {
                for debugger in self.waiting_debuggers.drain(..) {
                    ptrace::resume(debugger, Resume::Detach, 0);
                }
            }
        }
        Ok(true)
    }

    /// Whether this is a new thread's first stop, and its parent has yet to report the `clone`.
    fn is_early(&self, tid: i32, event: Event) -> bool {
        event == Event::Trap
            && !self.threads.contains_key(&tid)
            && !self.expected.contains(&tid)
            && !self.leaving.contains(&tid)
            && !self.restarts.contains_key(&tid)
    }

    fn release_early(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        for tid in mem::take(&mut self.early) {
            self.handle(tid, Event::Trap, context)?;
        }
        Ok(())
    }

    fn handle(&mut self, tid: i32, event: Event, context: &mut Context<'_>) -> io::Result<()> {
        self.expected.remove(&tid);
        if self.unborn_debuggees.remove(&tid) && event != Event::Ended {
            self.release_newborn(tid, context)?;
        }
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
            Event::Signal(signal) if is_fatal_fault_of_init(tid, signal) => {
                let pid = thread.task.pid;
                self.release(pid, context)?;
                self.leaving.remove(&tid);
                ptrace::resume(tid, Resume::Detach, signal);
                return Ok(());
            }
            Event::Signal(signal) => {
                let has_ended_early = thread.hide_ignored_signal(signal);
                if has_ended_early {
                    self.notes.interrupted.insert(name_of(thread.task));
                }
            }
            Event::Clone => self.expected.extend(ptrace::event_message(tid)),
            Event::Exit => {
                let status = ptrace::event_message(tid).unwrap_or(0);
                if libc::WTERMSIG(status) == libc::SIGSEGV && !processes::runs_a_program(tid) {
                    self.notes.not_loaded.insert(name_of(thread.task));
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
        if was_let_go || context.run.no_inherit && !self.seized.contains(&pid) {
            return;
        }
        ptrace::set_options(TaskId { pid, tid }, !context.run.no_inherit);
        let parent = if pid == tid { parent } else { pid };
        self.start(TaskId { pid, tid }, TaskId { pid: parent, tid: parent }, context);
    }

    fn start(&mut self, task: TaskId, parent: TaskId, context: &mut Context<'_>) {
        context.reply.task(&Task::Start { task, parent });
        let counters = open_counters(context.plan, task.tid, Begin::Now);
        if let Err(cause) = &counters {
            self.notes.refused(task, cause);
        }
        self.threads.insert(task.tid, TracedThread::new(task, counters.ok(), context));
    }

    fn end(&mut self, tid: i32, context: &mut Context<'_>) -> io::Result<()> {
        if let Some(mut thread) = self.threads.remove(&tid) {
            thread.report(context)?;
            context.reply.task(&Task::End(thread.task));
        }
        Ok(())
    }

    /// Looks for the threads that start without a stop, as io_uring's workers do, and for their ends.
    pub(super) fn find_untraced_threads(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        self.release_early(context)?;
        self.forget_arrivals();
        for tid in &self.untraceable {
            if let Some(thread) = self.threads.get_mut(tid) {
                thread.refresh(context);
            }
        }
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
        for task in processes::threads(pid) {
            let is_untraced = |status: Fields| status.tracer().is_none() && !status.is_zombie();
            if self.threads.contains_key(&task.tid)
                || context.families.has_process(pid)
                || !Fields::status(task.tid).is_some_and(is_untraced)
            {
                continue;
            }
            self.start(task, first, context);
            self.untraceable.insert(task.tid);
            self.notes.gaps.insert(format!(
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
            self.release_early(context)?;
            self.forget_arrivals();
            let is_settled = self.restarts.is_empty() && self.expected.is_empty();
            if is_settled || start.elapsed() > SETTLING_TIME {
                return Ok(());
            }
            sleep(Duration::from_millis(1));
        }
    }

    /// The process of each thread that has not ended.
    pub(super) fn pids(&self) -> impl Iterator<Item = i32> {
        self.threads.values().filter(|thread| !thread.is_exiting).map(|thread| thread.task.pid)
    }

    pub(super) fn report(self, outcome: &mut Outcome) {
        self.notes.report(outcome);
    }
}

/// Leaves a descriptor free. Without one for `/proc`, the next new thread would pass unnoticed.
fn open_counters(plan: &Plan, tid: i32, begin: Begin) -> io::Result<Counters> {
    let _spare = fs::File::open("/proc")?;
    Counters::open(plan, tid, begin)
}

/// A fault does not kill the first process of a pid namespace while it is traced, so it would run
/// the same instruction for ever.
fn is_fatal_fault_of_init(tid: i32, signal: i32) -> bool {
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP].contains(&signal)
        && Fields::status(tid)
            .is_some_and(|status| status.is_init() && !status.has_signal("SigCgt", signal))
}

fn name_of(task: TaskId) -> String {
    String::from_utf8_lossy(&system::name(task).unwrap_or_default()).into_owned()
}
