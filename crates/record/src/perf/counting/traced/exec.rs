//! At `exec`: a program is traced on, handed over to inherited counters, or started again untraced.

use std::io;

use proftally_capture::{Sink, Task, TaskId};

use super::programs::Obstacle;
use super::restart::Restart;
use super::{Context, Tracer, name_of};
use crate::perf::counting::counters::Begin;
use crate::perf::counting::procfs;
use crate::ptrace::{self, Event, Resume};

impl Tracer {
    pub(super) fn exec(&mut self, pid: i32, context: &mut Context<'_>) -> io::Result<()> {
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
        self.notes.let_go.entry(obstacle).or_default().insert(name_of(task));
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
                    self.notes.gaps.insert(format!(
                        "{} ran without its privileges, as a traced 32-bit program does; \
                         --no-ptrace keeps them",
                        name_of(task)
                    ));
                }
                ptrace::resume(task.tid, Resume::Detach, 0);
            }
        }
    }

    pub(super) fn continue_restart(&mut self, tid: i32, event: Event, signal: i32) {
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
            self.notes.gaps.insert(format!("{program} and its children are not counted: {cause}"));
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
        self.forget_arrivals();
        for digits in String::from_utf8_lossy(&arguments).split(|c: char| !c.is_ascii_digit()) {
            let Ok(tid) = digits.parse() else { continue };
            if let Some(thread) = self.threads.get(&tid) {
                self.release(thread.task.pid, context)?;
            } else if self.expected.contains(&tid)
                && !self.restarts.contains_key(&tid)
                && self.leaving.insert(tid)
            {
                self.unborn_debuggees.insert(tid);
            }
        }
        Ok(())
    }

    /// Hands over a process that a debugger was given before we had seen its first stop.
    pub(super) fn release_newborn(
        &mut self,
        tid: i32,
        context: &mut Context<'_>,
    ) -> io::Result<()> {
        self.add_thread(tid, context);
        match self.threads.get(&tid) {
            Some(thread) => self.release(thread.task.pid, context),
            None => Ok(()),
        }
    }

    /// Hands a running process over. Each of its threads is detached at its next stop.
    pub(super) fn release(&mut self, pid: i32, context: &mut Context<'_>) -> io::Result<()> {
        for task in self.hand_over(pid, context)? {
            if !self.untraceable.remove(&task.tid) && ptrace::interrupt(task.tid).is_ok() {
                self.leaving.insert(task.tid);
            }
        }
        Ok(())
    }
}
