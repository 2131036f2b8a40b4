//! Follows threads through fork, rename and exec.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use proftally_capture::{self as capture, Outcome, Owner, Task, TaskId, ThreadId};

use super::text::Texts;
use crate::{Profile, Thread};

#[derive(Default)]
pub(super) struct Threads {
    /// Each thread, and the first thread of its process, which will give the process its name.
    all: Vec<(Thread, Option<u32>)>,
    /// An ended task stays here, since the kernel still samples it while it exits.
    current: HashMap<Owner, u32>,
    /// The latest answer. Measures come in bursts from one thread.
    latest: Option<(Owner, (u32, i32))>,
    texts: Texts,
}

impl Threads {
    /// The owner's position among the threads, and the pid of its address space.
    #[inline]
    pub(super) fn resolve(&mut self, owner: Owner) -> (u32, i32) {
        match self.latest {
            Some((latest, answer)) if latest == owner => answer,
            _ => self.look_up(owner),
        }
    }

    fn look_up(&mut self, owner: Owner) -> (u32, i32) {
        let index = match (self.current.get(&owner), owner) {
            (Some(&index), _) => index,
            (None, Owner::Task(task)) => {
                self.start(task, (task.pid == 0).then(|| "swapper".into()))
            }
            (None, _) => self.add(owner, Thread::default(), None),
        };
        self.latest.insert((owner, (index, self.all[index as usize].0.pid.unwrap_or(-1)))).1
    }

    pub(super) fn follow(&mut self, event: &Task<'_>) {
        match *event {
            Task::Start { task, parent } => {
                let parent = self.resolve(Owner::Task(parent)).0;
                self.start(task, self.all[parent as usize].0.name.clone());
            }
            Task::Name(task, name) => {
                let index = self.resolve(Owner::Task(task)).0;
                self.all[index as usize].0.name = self.texts.known(name);
            }
            // What the process did until now belongs to its former program.
            Task::Exec(task, name) => {
                let name = self.texts.known(name);
                self.start(task, name);
            }
            _ => {}
        }
    }

    pub(super) fn define(&mut self, id: ThreadId, thread: &capture::Thread<'_>) {
        let thread = Thread {
            pid: thread.pid,
            tid: thread.tid,
            name: self.texts.known(thread.name),
            process: self.texts.known(thread.process),
            origin: self.texts.known(thread.origin),
            input: 0,
        };
        self.add(Owner::Defined(id), thread, None);
    }

    pub(super) fn finish(self, profile: &Profile, outcome: &Outcome) -> Vec<Thread> {
        let origin = origin(profile, outcome);
        let finish = |(thread, first): &(Thread, Option<u32>)| {
            let mut thread = thread.clone();
            if let Some(first) = first {
                thread.process = self.all[*first as usize].0.name.clone();
            }
            if thread.origin.is_none() && thread.pid.or(thread.tid).is_some() {
                thread.origin = Some(Arc::clone(&origin));
            }
            thread
        };
        self.all.iter().map(finish).collect()
    }

    fn start(&mut self, task: TaskId, name: Option<Arc<str>>) -> u32 {
        let first = match task.tid == task.pid {
            true => self.all.len() as u32,
            false => self.resolve(Owner::Task(TaskId { tid: task.pid, ..task })).0,
        };
        let thread = Thread { pid: Some(task.pid), tid: Some(task.tid), name, ..Thread::default() };
        self.add(Owner::Task(task), thread, Some(first))
    }

    fn add(&mut self, owner: Owner, thread: Thread, first: Option<u32>) -> u32 {
        let index = self.all.len() as u32;
        self.all.push((thread, first));
        self.current.insert(owner, index);
        self.latest = None;
        index
    }
}

/// A name for the recording that comes from its content, so that merge order cannot change it.
fn origin(profile: &Profile, outcome: &Outcome) -> Arc<str> {
    let mut hasher = DefaultHasher::new();
    (outcome.clock_start, outcome.wall_start, outcome.elapsed).hash(&mut hasher);
    let totals = profile.entries().fold((0_u64, 0_u64), |(count, weight), entry| {
        (count.wrapping_add(entry.count()), weight.wrapping_add(entry.weight()))
    });
    totals.hash(&mut hasher);
    format!("{:016x}", hasher.finish()).into()
}
