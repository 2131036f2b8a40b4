//! Allocations added up by thread and size, so that the commonest report takes a single pass.

use foldhash::HashMap;

use crate::TaskId;

#[derive(Default)]
pub(super) struct Sizes {
    threads: Vec<ThreadSizes>,
    places: HashMap<TaskId, usize>,
    /// The thread that allocated last.
    current: usize,
}

pub(super) struct ThreadSizes {
    pub(super) task: TaskId,
    /// The times of its first and last allocation.
    pub(super) first: u64,
    pub(super) last: u64,
    counts: HashMap<u64, u64>,
}

impl Sizes {
    #[inline(always)]
    pub(super) fn add(&mut self, task: TaskId, size: u64, time: u64) {
        if self.threads.get(self.current).is_none_or(|thread| thread.task != task) {
            self.switch_to(task);
        }
        let thread = &mut self.threads[self.current];
        (thread.first, thread.last) = (thread.first.min(time), thread.last.max(time));
        *thread.counts.entry(size).or_default() += 1;
    }

    fn switch_to(&mut self, task: TaskId) {
        self.current = *self.places.entry(task).or_insert_with(|| {
            let counts = HashMap::default();
            self.threads.push(ThreadSizes { task, first: u64::MAX, last: 0, counts });
            self.threads.len() - 1
        });
    }

    /// In the order of their first allocations.
    pub(super) fn into_threads(mut self) -> Vec<ThreadSizes> {
        self.threads.sort_by_key(|thread| thread.first);
        self.threads
    }
}

impl ThreadSizes {
    /// Sizes and their counts, ascending.
    pub(super) fn sorted(&self) -> Vec<(u64, u64)> {
        let mut counts: Vec<_> = self.counts.iter().map(|(&size, &count)| (size, count)).collect();
        counts.sort_unstable();
        counts
    }
}
