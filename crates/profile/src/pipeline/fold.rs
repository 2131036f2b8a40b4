//! Adds up the threads that have ended, for a report that does not tell them apart.

use foldhash::{HashMap, HashSet};
use proftally_capture::Metric;
use proftally_track::{Folded, Folding, ThreadIndex};

use super::Pipeline;
use crate::row::{Key, Row};

/// So many of a stack's outermost frames reach past a runtime's, to where its thread began.
const FRAMES_OF_A_START: usize = 8;

impl Pipeline<'_> {
    /// Call it when a thread has ended.
    pub(super) fn fold_if_due(&mut self) {
        if let Some(folding) = self.settings.folding
            && self.folds.is_due(self.tracker.thread_count(), self.tally.row_count())
        {
            self.fold(folding);
            self.folds.restart(self.tracker.thread_count(), self.tally.row_count());
        }
    }

    fn fold(&mut self, folding: Folding) {
        let rows = self.tally.rows();
        let (named, starts) = (self.threads_to_be_named(&rows), self.starts(&rows));
        let kind = |ThreadIndex(thread)| (!named.contains(&thread)).then(|| starts.get(&thread));
        let threads = self.tracker.fold_ended(folding, kind);

        // By their former position, and whether they have lost their process.
        let mut labels: HashMap<(u32, bool), u32> = HashMap::default();
        let labels_of = |key: &Key| (key.labels, threads[key.thread as usize].mixes_processes);
        labels.extend(rows.iter().map(|row| (labels_of(&row.key), row.key.labels)));
        drop(rows);
        if let Some(detector) = &mut self.detector {
            detector.for_each_activity(&mut |it| _ = labels.insert((it.labels, false), it.labels));
        }
        let mixed = labels.iter_mut().filter(|((_, is_mixed), _)| *is_mixed);
        self.labels.fold_objects(mixed.map(|(_, position)| position));
        self.labels.retain(labels.values_mut());

        let new_thread = |thread: u32| {
            let Folded { index: ThreadIndex(index), .. } = threads[thread as usize];
            index
        };
        self.tally.change_losers(new_thread);
        self.tally.change_keys(|key| Key {
            thread: new_thread(key.thread),
            labels: labels[&labels_of(&key)],
            ..key
        });
        if let Some(detector) = &mut self.detector {
            detector.renumber(new_thread, |former| labels[&(former, false)]);
        }
    }

    /// The threads that a report may single out, or that a filter has to judge by themselves.
    fn threads_to_be_named(&mut self, rows: &[Row]) -> HashSet<u32> {
        let waiting = rows.iter().filter(|row| row.values.net(Metric::OpenWaits) != 0);
        let mut threads: HashSet<u32> = waiting.map(|row| row.key.thread).collect();
        threads.extend(self.tally.losers());
        if let Some(detector) = &mut self.detector {
            detector.for_each_activity(&mut |activity| _ = threads.insert(activity.thread));
        }
        threads
    }

    /// Wall-clock time is shown by where threads began, so those must not mix.
    fn starts(&self, rows: &[Row]) -> HashMap<u32, Vec<u32>> {
        let rank = |row: &Row| (row.values.net(Metric::CutStacks) == 0, row.values.weight);
        let mut typical: HashMap<u32, &Row> = HashMap::default();
        for row in rows.iter().filter(|row| row.key.state.is_some()) {
            if row.key.stack.leaf().is_some() {
                let best = typical.entry(row.key.thread).or_insert(row);
                if rank(row) > rank(best) {
                    *best = row;
                }
            }
        }
        let start_of = |row: &Row| {
            let callers = self.locator.stacks.callers(row.key.stack);
            callers.iter().rev().take(FRAMES_OF_A_START).copied().collect()
        };
        typical.into_iter().map(|(thread, row)| (thread, start_of(row))).collect()
    }
}
