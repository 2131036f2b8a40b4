//! Ends a period: drops all that only its snapshot needed, so that memory stays level.

use foldhash::HashSet;
use proftally_track::ThreadIndex;

use super::Pipeline;
use crate::CutStacks;
use crate::row::Row;

/// Tables with fewer items than this are not worth a sweep.
const SMALL_TABLES: usize = 1 << 14;

impl Pipeline<'_> {
    /// Has the next snapshot count only what comes from now on, with times that start at 0 again.
    /// Live and peak bytes and open waits are levels, and carry over until their process exits.
    pub fn end_period(&mut self) {
        self.clear_backlog();
        self.clock.end_period();
        self.unwinder.cut_stacks = CutStacks::default();
        self.unwinder.cut_hits = 0;
        let mut levels = self.tally.take_levels(&self.settings);
        let holders: HashSet<u32> = levels.iter().map(|row| row.key.thread).collect();
        let threads = self.tracker.end_period(|thread| holders.contains(&thread.0));
        levels.retain_mut(|row| {
            let Some(ThreadIndex(thread)) = threads[row.key.thread as usize] else { return false };
            row.key.thread = thread;
            true
        });
        // A sweep takes time for all that it keeps, so it waits until the tables have doubled.
        if self.size_of_tables() > SMALL_TABLES.max(2 * self.size_after_sweep) {
            self.sweep(&mut levels);
            self.size_after_sweep = self.size_of_tables();
        }
        self.tally.carry(levels);
        self.step_end = self.tally.end_of_step(0);
    }

    fn size_of_tables(&self) -> usize {
        self.locator.size() + self.labels.sets.len()
    }

    /// Drops the labels, stacks and locations that neither a definition nor one of `rows` uses.
    fn sweep(&mut self, rows: &mut [Row]) {
        self.labels.retain(rows.iter_mut().map(|row| &mut row.key.labels));
        let of_rows = rows.iter_mut().map(|row| &mut row.key.stack);
        self.locator.retain(of_rows.chain(self.labels.stacks_mut()));
    }
}
