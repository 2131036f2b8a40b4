//! What stood out in a run.

use std::ops::Range;

use proftally_capture::ThreadState;

use crate::row::Key;
use crate::{Entry, Profile, Stack};

/// A thread stayed at one place far longer than threads do otherwise.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Standout {
    pub(crate) series: u32,
    pub(crate) activity: Activity,
    /// Nanoseconds since the capture's start.
    pub span: Range<u64>,
    /// The thread's nanoseconds there.
    pub amount: u64,
    /// The most of that among the rest of the run.
    pub usual: u64,
    /// How many threads were held up there together.
    pub threads: u32,
    /// It broke into a routine. One that did not may still explain another at the same time.
    pub interrupts: bool,
}

/// What a thread does. `thread` and `labels` index the profile's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Activity {
    pub(crate) thread: u32,
    pub(crate) labels: u32,
    pub(crate) stack: Stack,
    pub(crate) state: Option<ThreadState>,
}

impl Standout {
    /// Whether a row holds its main activity.
    pub(crate) fn is_in(&self, key: &Key) -> bool {
        let &Key { thread, labels, stack, state, .. } = key;
        key.series == self.series && self.activity == Activity { thread, labels, stack, state }
    }

    /// By time, and then by all the rest, so that the order of finding leaves no trace.
    pub(crate) fn order(&self) -> impl Ord + use<> {
        let Activity { thread, labels, stack, state } = self.activity;
        let activity = (self.series, thread, labels, stack.bits(), state);
        let sizes = (self.amount, self.usual, self.threads);
        (self.span.start, self.span.end, activity, sizes, self.interrupts)
    }
}

impl Profile {
    /// What stood out, in the order of time, if [`crate::Settings::standouts`] was set. Each comes
    /// with an entry that has its thread and what that mostly did, and is left out with that entry.
    pub fn standouts(&self) -> Vec<(&Standout, Entry<'_>)> {
        let rows = self.rows_of_standouts();
        let found = self.standouts.iter().zip(rows);
        found.filter_map(|(it, row)| Some((it, Entry::new(self, &self.rows[row?])))).collect()
    }

    /// For each standout, the position of a row that holds its main activity.
    pub(crate) fn rows_of_standouts(&self) -> Vec<Option<usize>> {
        let mut by_stack: foldhash::HashMap<Stack, Vec<usize>> = Default::default();
        for (index, standout) in self.standouts.iter().enumerate() {
            by_stack.entry(standout.activity.stack).or_default().push(index);
        }
        let mut rows = vec![None; self.standouts.len()];
        if by_stack.is_empty() {
            return rows;
        }
        for (position, row) in self.rows.iter().enumerate() {
            for &index in by_stack.get(&row.key.stack).into_iter().flatten() {
                if self.standouts[index].is_in(&row.key) && !row.values.was_emptied() {
                    rows[index] = Some(position);
                }
            }
        }
        rows
    }
}

/// The activity that has the most weight. Samples differ in their innermost address, so those with
/// the same callers count together, and the heaviest of them stands for all.
pub(crate) fn heaviest(
    activities: impl Iterator<Item = (Activity, u64)> + Clone,
) -> Option<Activity> {
    let weight_of = |test: &dyn Fn(&Activity) -> bool| {
        let alike = activities.clone().filter(|(other, _)| test(other));
        alike.fold(0_u64, |sum, (_, weight)| sum.saturating_add(weight))
    };
    let rank = |activity: &Activity| {
        let with_callers = weight_of(&|other| {
            other.state == activity.state && other.stack.has_callers_of(activity.stack)
        });
        (with_callers, weight_of(&|other| other == activity))
    };
    activities.clone().map(|(activity, _)| activity).max_by_key(rank)
}
