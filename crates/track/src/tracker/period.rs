//! Drops the threads that a finished period has reported and that are gone.

use foldhash::HashSet;
use proftally_capture::{Owner, TaskId, ThreadId};

use super::Tracker;
use crate::ThreadIndex;

impl<Space> Tracker<Space> {
    /// A defined thread will not be resolved again. Its index lasts until the period's end.
    pub fn undefine(&mut self, id: ThreadId) {
        self.latest = None;
        self.others.remove(&Owner::Defined(id));
    }

    /// Drops the threads that have exited or were undefined, and returns each one's new index.
    /// One that `is_needed` stays for as long as its process does.
    pub fn end_period(
        &mut self,
        is_needed: impl Fn(ThreadIndex) -> bool,
    ) -> Vec<Option<ThreadIndex>> {
        self.latest = None;
        let mut is_kept = vec![false; self.threads.len()];
        for resolved in self.others.values() {
            is_kept[resolved.thread.0 as usize] = true;
        }
        // These keep their names, for a measure that comes late.
        let just_exited: HashSet<TaskId> = self.exited_tasks.iter().copied().collect();
        self.tasks.retain(|task, state| {
            let living = self.processes.get(&task.pid).map(|process| &process.living_tids);
            let stays = living.is_some_and(|tids| {
                tids.contains(&task.tid) || !tids.is_empty() && state.index.is_some_and(&is_needed)
            });
            if stays && let Some(index) = state.index {
                is_kept[index.0 as usize] = true;
            }
            stays || just_exited.contains(task)
        });
        let pids: HashSet<i32> = self.tasks.keys().map(|task| task.pid).collect();
        self.processes.retain(|pid, _| pids.contains(pid));

        let (threads, programs) = self.threads.retain(&is_kept);
        for state in self.tasks.values_mut() {
            state.index = state.index.and_then(|old| threads[old.0 as usize]);
        }
        for process in self.processes.values_mut() {
            process.program = process.program.and_then(|old| programs[old.0 as usize]);
        }
        for resolved in self.others.values_mut() {
            resolved.thread = threads[resolved.thread.0 as usize].expect("it was kept");
        }
        threads
    }
}
