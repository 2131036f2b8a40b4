//! The tasks that exist at one moment of a capture.

mod fold;
mod period;

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use proftally_capture::{self as capture, Owner, Task, TaskId, ThreadId};

pub use self::fold::{FoldSchedule, Folded, Folding};
use crate::threads::{ProgramIndex, Threads};
use crate::{Thread, ThreadIndex};

/// The kernel still samples a task while it exits, so this many exited tasks are remembered.
pub(crate) const EXITED_TASKS: usize = 4096;
/// Likewise for processes, whose address spaces are much larger.
pub(crate) const EXITED_PROCESSES: usize = 64;

/// The pid of the address space in captures that have no processes.
const NO_PID: i32 = -1;

/// What `exec` does to a thread's identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnExec {
    /// It becomes another thread, so that each program keeps its own share.
    NewThread,
    /// It only takes a new name. That suits counters, which are read once in a thread's life.
    Rename,
}

/// Whose a measure is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resolved {
    /// The thread.
    pub thread: ThreadIndex,
    /// The pid under which [`Tracker::space`] has its address space.
    pub pid: i32,
}

/// Follows the tasks of one capture, and keeps a `Space` for each process: a fork clones its
/// parent's, an exec starts an empty one, and an exit drops it.
#[derive(Debug)]
pub struct Tracker<Space = ()> {
    on_exec: OnExec,
    tasks: HashMap<TaskId, TaskState>,
    processes: HashMap<i32, Process>,
    spaces: HashMap<i32, Space>,
    /// The owners that are no tasks.
    others: HashMap<Owner, Resolved>,
    exited_tasks: VecDeque<TaskId>,
    exited_processes: VecDeque<i32>,
    threads: Threads,
    /// Measures come in bursts from one thread.
    latest: Option<(Owner, Resolved)>,
}

#[derive(Debug, Default)]
struct TaskState {
    name: Option<Arc<str>>,
    index: Option<ThreadIndex>,
}

#[derive(Debug, Default)]
struct Process {
    name: Option<Arc<str>>,
    program: Option<ProgramIndex>,
    generation: u32,
    /// One of its threads was resolved, in this program or an earlier one.
    was_resolved: bool,
    living_tids: HashSet<i32>,
}

impl<Space: Clone + Default> Tracker<Space> {
    /// A tracker that knows no task yet.
    pub fn new(on_exec: OnExec) -> Self {
        Self {
            on_exec,
            tasks: HashMap::default(),
            processes: HashMap::default(),
            spaces: HashMap::default(),
            others: HashMap::default(),
            exited_tasks: VecDeque::new(),
            exited_processes: VecDeque::new(),
            threads: Threads::default(),
            latest: None,
        }
    }

    /// Takes in one step of a task's life.
    pub fn follow(&mut self, event: &Task<'_>) {
        self.latest = None;
        match *event {
            Task::Start { task, parent } => self.start(task, parent),
            Task::Name(task, name) => self.rename(task, text(name)),
            Task::Exec(task, name) => self.exec(task, text(name)),
            Task::End(task) => self.exit(task),
            _ => {}
        }
    }

    /// Takes in a thread that the capture describes without a history, or its new names.
    pub fn define(&mut self, id: ThreadId, given: &capture::Thread<'_>) {
        self.latest = None;
        let thread = Thread {
            pid: given.pid,
            tid: given.tid,
            generation: given.generation,
            name: text(given.name),
            process: text(given.process),
            origin: text(given.origin),
            others: 0,
        };
        let pid = given.pid.unwrap_or(NO_PID);
        let index = self.resolve_other(Owner::Defined(id)).thread;
        *self.threads.get_mut(index) = thread;
        self.others.insert(Owner::Defined(id), Resolved { thread: index, pid });
    }

    /// The thread that `owner` stands for now.
    #[inline]
    pub fn resolve(&mut self, owner: Owner) -> Resolved {
        if let Some((latest, resolved)) = self.latest
            && latest == owner
        {
            return resolved;
        }
        let resolved = match owner {
            Owner::Task(task) => Resolved { thread: self.resolve_task(task), pid: task.pid },
            _ => self.resolve_other(owner),
        };
        self.latest = Some((owner, resolved));
        resolved
    }

    /// What is kept for the process that has this pid now.
    #[inline]
    pub fn space(&mut self, pid: i32) -> &mut Space {
        self.spaces.entry(pid).or_default()
    }

    /// Every thread that was resolved or defined, in the order of their indexes.
    pub fn threads(&self) -> impl ExactSizeIterator<Item = Thread> + '_ {
        self.threads.list()
    }

    fn start(&mut self, task: TaskId, parent: TaskId) {
        let name = self.tasks.get(&parent).and_then(|parent| parent.name.clone());
        if task.pid != parent.pid {
            let space = self.spaces.get(&parent.pid).cloned().unwrap_or_default();
            self.spaces.insert(task.pid, space);
        }
        self.note_reuse_of_pid(task);
        self.begin_thread(task, name);
    }

    /// A first thread that starts or execs under the pid of an exited process is a new process.
    fn note_reuse_of_pid(&mut self, task: TaskId) {
        if task.tid == task.pid
            && let Some(process) = self.processes.get_mut(&task.pid)
            && process.was_resolved
            && process.living_tids.is_empty()
        {
            *process = Process { generation: process.generation + 1, ..Process::default() };
        }
    }

    fn exec(&mut self, task: TaskId, name: Option<Arc<str>>) {
        self.spaces.remove(&task.pid);
        self.note_reuse_of_pid(task);
        // The kernel ends the other threads, and gives the caller the first thread's tid.
        let process = self.processes.entry(task.pid).or_default();
        process.living_tids.insert(task.tid);
        let other_tids: Vec<i32> = process.living_tids.extract_if(|&tid| tid != task.tid).collect();
        for tid in other_tids {
            self.remember_exited(TaskId { tid, ..task });
        }
        match self.on_exec {
            OnExec::NewThread => self.begin_thread(task, name),
            OnExec::Rename => self.rename(task, name),
        }
    }

    fn begin_thread(&mut self, task: TaskId, name: Option<Arc<str>>) {
        let process = self.processes.entry(task.pid).or_default();
        process.living_tids.insert(task.tid);
        if task.tid == task.pid {
            process.name.clone_from(&name);
            process.program = None;
        } else if process.living_tids.len() == 1 {
            // Unless the first thread is known to have exited, the process outlives this one.
            self.meet(first_thread(task));
        }
        self.tasks.insert(task, TaskState { name, index: None });
    }

    /// A capture can start in the middle of a task's life.
    fn meet(&mut self, task: TaskId) {
        if !self.tasks.contains_key(&task) {
            self.begin_thread(task, None);
        }
    }

    fn rename(&mut self, task: TaskId, name: Option<Arc<str>>) {
        self.meet(task);
        if task.tid == task.pid {
            let process = self.processes.entry(task.pid).or_default();
            process.name.clone_from(&name);
            if let Some(program) = process.program {
                self.threads.rename_program(program, name.clone());
            }
        }
        let state = self.tasks.entry(task).or_default();
        if let Some(index) = state.index {
            self.threads.get_mut(index).name.clone_from(&name);
        }
        state.name = name;
    }

    fn exit(&mut self, task: TaskId) {
        self.meet(task);
        let process = self.processes.entry(task.pid).or_default();
        if !process.living_tids.remove(&task.tid) {
            return;
        }
        if process.living_tids.is_empty() {
            self.exited_processes.push_back(task.pid);
        }
        if self.exited_processes.len() > EXITED_PROCESSES
            && let Some(pid) = self.exited_processes.pop_front()
            && self.processes.get(&pid).is_none_or(|process| process.living_tids.is_empty())
        {
            self.spaces.remove(&pid);
        }
        self.remember_exited(task);
    }

    fn remember_exited(&mut self, task: TaskId) {
        self.exited_tasks.push_back(task);
        if self.exited_tasks.len() > EXITED_TASKS
            && let Some(oldest) = self.exited_tasks.pop_front()
        {
            self.forget(oldest);
        }
    }

    /// A resolved task stays, since a capture may send its totals at the very end.
    fn forget(&mut self, task: TaskId) {
        if let Some(process) = self.processes.get(&task.pid) {
            if process.living_tids.contains(&task.tid) {
                // Another task has taken its ids.
                return;
            }
            if process.living_tids.is_empty() && !process.was_resolved && process.generation == 0 {
                self.processes.remove(&task.pid);
            }
        }
        if self.tasks.get(&task).is_some_and(|state| state.index.is_none()) {
            self.tasks.remove(&task);
        }
    }

    fn resolve_task(&mut self, task: TaskId) -> ThreadIndex {
        if let Some(index) = self.tasks.get(&task).and_then(|state| state.index) {
            return index;
        }
        self.meet(task);
        let process = self.processes.entry(task.pid).or_default();
        process.was_resolved = true;
        if process.program.is_none() {
            process.program = Some(self.threads.add_program(process.name.clone()));
        }
        let state = self.tasks.entry(task).or_default();
        let thread = Thread {
            pid: Some(task.pid),
            tid: Some(task.tid),
            generation: process.generation,
            name: state.name.clone(),
            ..Thread::default()
        };
        *state.index.insert(self.threads.add(thread, process.program))
    }

    fn resolve_other(&mut self, owner: Owner) -> Resolved {
        let add = || Resolved { thread: self.threads.add(Thread::default(), None), pid: NO_PID };
        *self.others.entry(owner).or_insert_with(add)
    }

    /// How many tasks, processes and address spaces are remembered.
    #[cfg(test)]
    pub(crate) fn sizes(&self) -> [usize; 3] {
        [self.tasks.len(), self.processes.len(), self.spaces.len()]
    }
}

fn first_thread(task: TaskId) -> TaskId {
    TaskId { tid: task.pid, ..task }
}

/// Captures leave a name that they do not know empty.
fn text(name: &[u8]) -> Option<Arc<str>> {
    (!name.is_empty()).then(|| String::from_utf8_lossy(name).into())
}
