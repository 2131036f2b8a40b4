//! The thread that traces one process. When it ends, the kernel lets go of every thread that it
//! traced, without waking any.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use proftally_capture::TaskId;

use super::thread::{Reader, TracedThread};
use super::{Message, Shared, signals};
use crate::interpreted::Process;
use crate::outside::{kernel, procfs};
use crate::perf::record::{Body, Record};
use crate::ptrace::{self, Event, Resume};
use crate::target::{now, processes};

const CUT_SHORT: &str = "a signal that the program ignores ended one of its system calls early, \
    because the program was traced for its interpreter's frames; --native does not trace it";

pub(super) struct Tracer(JoinHandle<()>);

impl Tracer {
    pub(super) fn start(pid: i32, shared: Arc<Shared>) -> Option<Self> {
        let work = move || _ = Tracing::begin(pid, &shared).map(Tracing::follow);
        thread::Builder::new().name("stops".into()).spawn(work).ok().map(Self)
    }

    pub(super) fn is_running(&self) -> bool {
        !self.0.is_finished()
    }

    /// Call it once [`Shared::should_leave`] is set.
    pub(super) fn wait_until_gone(self) {
        // A signal can come just before the wait that it was to interrupt.
        while self.is_running() {
            signals::wake(&self.0);
            thread::sleep(Duration::from_micros(200));
        }
        if let Err(cause) = self.0.join() {
            std::panic::resume_unwind(cause);
        }
    }
}

struct Tracing<'a> {
    pid: i32,
    shared: &'a Shared,
    reader: Reader,
    threads: HashMap<i32, TracedThread<'a>>,
}

impl<'a> Tracing<'a> {
    fn begin(pid: i32, shared: &'a Shared) -> Option<Self> {
        signals::allow_waking();
        kernel::wake_punctually();
        let mut threads = processes::threads(pid).into_iter();
        let living = threads.find(|&task| !matches!(procfs::state(task), None | Some(b'X' | b'Z')));
        let process = Process::find(living?, shared.depth, &shared.progress)?;
        let mut tracing =
            Self { pid, shared, reader: Reader::new(process), threads: HashMap::default() };
        if let Err(cause) = tracing.seize_all() {
            shared.progress.note(&format!(
                "an interpreter's running threads have native frames only, because it cannot be \
                 traced: {cause}; a debugger may have it, or kernel.yama.ptrace_scope protect it"
            ));
            return None;
        }
        Some(tracing)
    }

    /// The threads that a traced one starts are traced from their birth.
    fn seize_all(&mut self) -> io::Result<()> {
        let (mut tried, mut refusal) = (HashSet::default(), None);
        loop {
            let known = self.threads.len();
            for task in processes::threads(self.pid) {
                match tried.insert(task.tid).then(|| ptrace::seize_threads(task.tid)) {
                    Some(Ok(())) => self.cover(task.tid),
                    Some(Err(cause))
                        if !matches!(procfs::state(task), None | Some(b'X' | b'Z')) =>
                    {
                        refusal = Some(cause);
                    }
                    _ => {}
                }
            }
            if self.threads.len() == known {
                return refusal.filter(|_| known == 0).map_or(Ok(()), Err);
            }
        }
    }

    fn cover(&mut self, tid: i32) {
        let task = TaskId { pid: self.pid, tid };
        self.threads.entry(tid).or_insert_with(|| TracedThread::new(task, self.shared));
    }

    fn follow(mut self) {
        while !self.shared.should_leave.load(Relaxed) {
            match ptrace::await_own() {
                Ok((tid, event)) if self.answer(tid, event) => {}
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                _ => break,
            }
        }
        // A thread that is stopped at our signal would get it.
        for tid in self.threads.drain().map(|(tid, _)| tid).collect::<Vec<_>>() {
            if signals::sender(tid).is_some() {
                ptrace::resume(tid, Resume::Detach, 0);
            }
        }
    }

    /// Returns whether to go on tracing.
    fn answer(&mut self, tid: i32, event: Event) -> bool {
        if matches!(event, Event::Trap | Event::Clone | Event::Exit) {
            self.note_stop(tid);
        }
        match event {
            Event::Signal(signal) => {
                let passed_on = self.at_signal(tid, signal);
                if passed_on != 0 {
                    self.note_stop(tid);
                }
                ptrace::resume(tid, Resume::Continue, passed_on);
            }
            // `clone` can also make a process.
            Event::Trap if procfs::state(TaskId { pid: self.pid, tid }).is_none() => {
                ptrace::resume(tid, Resume::Detach, 0);
            }
            Event::Trap => {
                self.cover(tid);
                ptrace::resume(tid, Resume::Continue, 0);
            }
            Event::GroupStop => ptrace::resume(tid, Resume::Listen, 0),
            Event::Clone | Event::SystemCall => ptrace::resume(tid, Resume::Continue, 0),
            Event::Exit => {
                self.threads.remove(&tid);
                ptrace::resume(tid, Resume::Detach, 0);
            }
            Event::Exec => {
                self.threads.clear();
                ptrace::resume(tid, Resume::Detach, 0);
                return false;
            }
            // The process's status is its parent's to take, and that may be us.
            Event::Ended if tid == self.pid => return false,
            Event::Ended => {
                self.threads.remove(&tid);
                ptrace::consume(tid);
            }
        }
        true
    }

    fn note_stop(&self, tid: i32) {
        let task = TaskId { pid: self.pid, tid };
        let record = Record { time: now(), task, ring: Record::NO_RING, body: Body::Stopped };
        let _ = self.shared.messages.send(Message::Stop(record));
    }

    /// Returns the signal that the thread is to get, or 0.
    fn at_signal(&mut self, tid: i32, signal: c_int) -> c_int {
        let Some(thread) = self.threads.get_mut(&tid) else { return signal };
        if signal == signals::SAMPLE
            && let Some(sender) = signals::sender(tid)
            && thread.sample(sender, &mut self.reader)
        {
            return 0;
        }
        if thread.ignored_signals.hide(tid, signal) {
            self.shared.progress.note(CUT_SHORT);
        }
        signal
    }
}
