//! Hands the records of threads that are gone back to their program, for its next threads.

use std::mem;
use std::sync::atomic::Ordering::Acquire;

use proftally_capture::{Definition, Task, TaskId};
use proftally_preload::layout::{Entry, Id, Row, Tally, Thread};

use super::Replay;

/// A program with no more threads than this keeps all their records. A thread that was handed back
/// keeps the name that its process had then.
const FEW_THREADS: usize = 256;

impl Replay<'_> {
    /// Call it before [`Self::for_changed_rows`], with the same `values`. A row stays, and its
    /// thread with it, until it has been sent with values that `are_final`.
    pub(crate) fn hand_back_rows<T: Tally, const N: usize>(
        &mut self,
        values: impl Fn(&Row<T>) -> [u64; N],
        are_final: impl Fn([u64; N]) -> bool,
    ) {
        if self.is_last || self.sent.gone_threads.is_empty() {
            return;
        }
        let mut sent_rows = self.sent.rows.as_chunks_mut().0.iter_mut();
        let mut staying = Vec::new();
        for row in self.program.entries::<Row<T>>() {
            let sent = sent_rows.next();
            if !self.sent.gone_threads.contains(&row.thread) {
                continue;
            }
            match sent {
                Some(sent) if *sent == values(row) && are_final(*sent) => {
                    *sent = [0; N];
                    self.program.hand_back(row);
                }
                _ => staying.push(row.thread),
            }
        }
        for thread in staying {
            self.sent.gone_threads.remove(&thread);
        }
    }

    /// Call it last, with the threads that other records than rows still refer to. It returns the
    /// ids that will pass to new threads.
    pub(crate) fn hand_back_threads(&mut self, needed: impl IntoIterator<Item = Id>) -> Vec<Id> {
        if self.is_last || self.program.entries_after::<Thread>(FEW_THREADS).next().is_none() {
            return Vec::new();
        }
        // Only those that were gone before this reading began have had all their records read.
        let mut unused = mem::take(&mut self.sent.gone_threads);
        for id in needed.into_iter().chain(self.sent.first_thread) {
            unused.remove(&id);
        }
        for thread in self.program.entries::<Thread>() {
            if unused.contains(&thread.id()) {
                self.forget_thread(thread);
                self.program.hand_back(thread);
            } else if thread.has_ended.load(Acquire) == Thread::IS_GONE {
                self.sent.gone_threads.insert(thread.id());
            }
        }
        unused.into_iter().collect()
    }

    fn forget_thread(&mut self, thread: &Entry<Thread>) {
        if let Some(sent) = self.sent.threads.remove(&thread.id()) {
            self.sink.forget(Definition::Thread(sent.id));
        }
        let tid = thread.tid as i32;
        if self.sent.tasks.get(&tid).is_some_and(|&(latest, _)| latest == thread.id()) {
            self.sent.tasks.remove(&tid);
            if self.is_selected() {
                self.sink.task(&Task::End(TaskId { pid: self.pid, tid }));
            }
        }
    }
}
