//! Removes entries, and keeps account of what was removed.

use crate::model::Key;
use crate::{NameTest, Profile, Thread};

impl Profile {
    /// Keeps the measures inside [`crate::Settings::window`].
    pub fn keep_window(&mut self) {
        self.elapsed = self.elapsed_in_window;
        self.keep(|key| !key.outside_window);
    }

    /// Keeps the threads that `test` accepts. Losses of no known thread stay.
    pub fn keep_threads(&mut self, test: impl Fn(&Thread) -> bool) {
        let kept: Vec<bool> = self.threads.iter().map(test).collect();
        let is_known = |thread: u32| self.threads[thread as usize].tid.is_some();
        self.lost.retain(|&(_, thread), _| kept[thread as usize] || !is_known(thread));
        self.keep(|key| kept[key.thread as usize]);
    }

    /// Keeps the stacks that pass through a matching function, inlined or not.
    pub fn focus(&mut self, test: NameTest<'_>) {
        self.keep_stacks(test, true);
    }

    /// Drops the stacks that pass through a matching function, inlined or not.
    pub fn ignore(&mut self, test: NameTest<'_>) {
        self.keep_stacks(test, false);
    }

    /// Forgets the series that `test` refuses. The others' positions change.
    pub fn keep_series(&mut self, test: impl Fn(usize) -> bool) {
        let mut next = 0..;
        let moved: Vec<Option<u32>> =
            (0..self.series.len()).map(|old| test(old).then(|| next.next()).flatten()).collect();
        self.keep(|key| moved[key.series as usize].is_some());
        let moved = |series: u32| moved[series as usize];
        self.rows.iter_mut().for_each(|row| row.key.series = moved(row.key.series).unwrap_or(0));
        self.lost = self.lost.iter().filter_map(|(k, &n)| Some(((moved(k.0)?, k.1), n))).collect();
        self.left_out = self.left_out.iter().filter_map(|(&k, &n)| Some((moved(k)?, n))).collect();
        let mut old = 0..;
        self.series.retain(|_| old.next().and_then(moved).is_some());
    }

    fn keep_stacks(&mut self, test: NameTest<'_>, wanted: bool) {
        let locations = self.locations.iter();
        let matches: Vec<bool> =
            locations.map(|it| it.frames.iter().any(|frame| test(&frame.function))).collect();
        let stacks = std::mem::take(&mut self.stacks);
        self.keep(|key| stacks.locations(key.stack).any(|it| matches[it as usize]) == wanted);
        self.stacks = stacks;
    }

    fn keep(&mut self, test: impl Fn(&Key) -> bool) {
        let mut next = 0..;
        let mut moved: Vec<Option<u32>> = Vec::with_capacity(self.rows.len());
        self.rows.retain(|row| {
            let is_kept = test(&row.key);
            moved.push(is_kept.then(|| next.next()).flatten());
            if !is_kept {
                let (count, weight) = self.left_out.entry(row.key.series).or_default();
                *count += row.values.count;
                *weight += row.values.weight;
            }
            is_kept
        });
        self.moments.retain_mut(|it| moved[it.row as usize].map(|row| it.row = row).is_some());
    }
}
