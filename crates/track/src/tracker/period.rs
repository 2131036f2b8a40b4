//! Drops the threads that a finished period has reported and that are gone.

use foldhash::HashSet;
use proftally_capture::{Owner, TaskId, ThreadId};

use super::Tracker;
use crate::ThreadIndex;
use crate::threads::ProgramIndex;

impl<Space> Tracker<Space> {
    /// A defined thread will not be resolved again. Its index lasts until the period's end.
    pub fn undefine(&mut self, id: ThreadId) {
        self.latest = None;
        self.others.remove(&Owner::Defined(id));
    }

    /// Drops the threads that have exited or were undefined, and returns each one's new index.
    /// One that `is_needed` stays for as long as its process does. Once the last process has
    /// ended, so has the recording, and its last moments keep what that process left.
    pub fn end_period(
        &mut self,
        is_needed: impl Fn(ThreadIndex) -> bool,
    ) -> Vec<Option<ThreadIndex>> {
        let is_kept = self.forget_ended_tasks(is_needed);
        self.forget_ended_processes();
        let (threads, programs) = self.threads.retain(&is_kept);
        self.renumber(|former| threads[former.0 as usize], &programs);
        threads
    }

    /// Returns for each thread whether it still runs, or `is_needed` and has a process that does.
    pub(super) fn forget_ended_tasks(
        &mut self,
        is_needed: impl Fn(ThreadIndex) -> bool,
    ) -> Vec<bool> {
        let mut is_kept = vec![false; self.threads.len()];
        for resolved in self.others.values() {
            is_kept[resolved.thread.0 as usize] = true;
        }
        // These keep their names, for a measure that comes late.
        let just_exited: HashSet<TaskId> = self.exited_tasks.iter().copied().collect();
        let is_over = self.processes.values().all(|process| process.living_tids.is_empty());
        self.tasks.retain(|task, state| {
            let living = self.processes.get(&task.pid).map(|process| &process.living_tids);
            let stays = living.is_some_and(|tids| {
                let lasts = is_over || !tids.is_empty();
                tids.contains(&task.tid) || lasts && state.index.is_some_and(&is_needed)
            });
            if stays && let Some(index) = state.index {
                is_kept[index.0 as usize] = true;
            }
            stays || just_exited.contains(task)
        });
        is_kept
    }

    pub(super) fn forget_ended_processes(&mut self) {
        let pids: HashSet<i32> = self.tasks.keys().map(|task| task.pid).collect();
        self.processes.retain(|pid, _| pids.contains(pid));
    }

    pub(super) fn renumber(
        &mut self,
        new_index: impl Fn(ThreadIndex) -> Option<ThreadIndex>,
        programs: &[Option<ProgramIndex>],
    ) {
        self.latest = None;
        for state in self.tasks.values_mut() {
            state.index = state.index.and_then(&new_index);
        }
        for process in self.processes.values_mut() {
            process.program = process.program.and_then(|former| programs[former.0 as usize]);
        }
        for resolved in self.others.values_mut() {
            resolved.thread = new_index(resolved.thread).expect("it was kept");
        }
    }
}
