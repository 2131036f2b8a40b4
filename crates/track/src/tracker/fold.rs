//! Joins threads that have ended, so that memory stays level under a server that starts many.

use std::hash::Hash;

use foldhash::HashMap;

use super::Tracker;
use crate::{Thread, ThreadIndex};

/// A run with no more threads than this has all of them apart, and a longer one its first.
const THREADS_APART: usize = 1024;

/// What a report tells threads apart by, if not by their ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Folding {
    /// Their processes. Otherwise only the names of those that have ended matter.
    pub by_process: bool,
    /// Their whole names. Otherwise the numbers in them do not matter.
    pub by_name: bool,
}

/// Says when to fold. That takes time for all that is kept, so it waits until that has grown.
#[derive(Debug, Default)]
pub struct FoldSchedule {
    threads: usize,
    rows: usize,
}

impl FoldSchedule {
    /// Whether it is time, with so many threads and rows.
    pub fn is_due(&self, threads: usize, rows: usize) -> bool {
        threads >= self.threads.max(THREADS_APART) + THREADS_APART
            && threads + rows >= (self.threads + self.rows) / 2 * 3
    }

    /// A fold has left so many.
    pub fn restart(&mut self, threads: usize, rows: usize) {
        *self = Self { threads, rows };
    }
}

/// What a fold made of a thread.
#[derive(Clone, Copy, Debug)]
pub struct Folded {
    /// Its new index, or that of the thread which stands for it.
    pub index: ThreadIndex,
    /// That one can stand for threads of other processes too.
    pub mixes_processes: bool,
}

impl<Space> Tracker<Space> {
    /// How many threads [`Self::threads`] has.
    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    /// Has the first of like threads that have ended stand for the [others](Thread::others). They
    /// must also be of one `kind`, and one without any stays apart. The result is by former index.
    pub fn fold_ended<Kind: Hash + Eq>(
        &mut self,
        folding: Folding,
        kind: impl Fn(ThreadIndex) -> Option<Kind>,
    ) -> Vec<Folded> {
        let mut is_kept = self.forget_ended_tasks(|_| false);
        if !folding.by_process {
            self.forget_ended_processes();
        }
        let mut firsts = HashMap::default();
        let mut folded = Vec::new();
        for (position, thread) in self.threads.list().enumerate() {
            let index = ThreadIndex(position as u32);
            let may_fold = position >= THREADS_APART && !is_kept[position];
            let Some(kind) = kind(index).filter(|_| may_fold) else {
                folded.push(Folded { index, mixes_processes: false });
                continue;
            };
            let mixes_processes = !folding.by_process && !self.runs(thread.pid);
            let process = (!mixes_processes).then_some((thread.pid, thread.generation));
            let key = (kind, process, role(&thread), name(&thread, folding), thread.process);
            folded.push(Folded { index: *firsts.entry(key).or_insert(index), mixes_processes });
        }

        for (position, &Folded { index, .. }) in folded.iter().enumerate() {
            is_kept[position] = index.0 as usize == position;
            if !is_kept[position] {
                let others = self.threads.get_mut(ThreadIndex(position as u32)).others;
                self.threads.get_mut(index).others += 1 + others;
            }
        }
        let (kept, programs) = self.threads.retain(&is_kept);
        for thread in &mut folded {
            thread.index = kept[thread.index.0 as usize].expect("it was kept");
        }
        self.renumber(|former| Some(folded[former.0 as usize].index), &programs);
        folded
    }

    fn runs(&self, pid: Option<i32>) -> bool {
        let process = pid.and_then(|pid| self.processes.get(&pid));
        process.is_some_and(|process| !process.living_tids.is_empty())
    }
}

/// Whether it has an id, whether it is its process's first, and whether it has a name of its own.
fn role(thread: &Thread) -> [bool; 3] {
    [thread.tid.is_some(), thread.tid == thread.pid, thread.name != thread.process]
}

fn name(thread: &Thread, folding: Folding) -> Option<String> {
    let matters = |c: &char| folding.by_name || !c.is_ascii_digit();
    Some(thread.name.as_deref()?.chars().filter(matters).collect())
}
