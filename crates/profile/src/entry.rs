//! A view of one row of a profile.

use std::ops::Range;
use std::sync::Arc;

use proftally_capture::{LockKind, Metric, ThreadState};

use crate::row::Row;
use crate::{LabelValue, Location, Profile, Stack, Thread, WaitFacts};

/// The measures that share a series, a thread, a stack, a size, labels and a time step, added up.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    profile: &'a Profile,
    pub(crate) row: &'a Row,
}

impl<'a> Entry<'a> {
    pub(crate) fn new(profile: &'a Profile, row: &'a Row) -> Self {
        Self { profile, row }
    }

    /// The position of its series in [`Profile::series`].
    pub fn series(self) -> usize {
        self.row.key.series as usize
    }

    /// How many measures there were.
    pub fn count(self) -> u64 {
        self.row.values.count
    }

    /// Their sum, in the series' unit.
    pub fn weight(self) -> u64 {
        self.row.values.weight
    }

    /// A further value. It means nothing unless the series lists it.
    pub fn metric(self, metric: Metric) -> u64 {
        self.row.values.metric(metric)
    }

    /// The same, which is negative in a time step that took back more than it added.
    pub fn net_metric(self, metric: Metric) -> i128 {
        self.row.values.net(metric)
    }

    /// The size of each allocation.
    pub fn size(self) -> Option<u64> {
        self.row.key.size()
    }

    /// Their time step, in nanoseconds since the capture's start, if times were kept.
    pub fn time_step(self) -> Option<Range<u64>> {
        self.profile.steps[self.row.key.step as usize].clone()
    }

    /// Their CPU, if CPUs were kept.
    pub fn cpu(self) -> Option<u32> {
        self.row.key.cpu.map(u32::from)
    }

    /// What the thread was doing, if the capture says so.
    pub fn state(self) -> Option<ThreadState> {
        self.row.key.state
    }

    /// Whose measures they are.
    pub fn thread(self) -> &'a Thread {
        &self.profile.threads[self.row.key.thread as usize]
    }

    /// Its stack, to compare with others or to look up in the profile.
    pub fn stack(self) -> Stack {
        self.row.key.stack
    }

    /// The stack's locations, innermost first.
    pub fn locations(self) -> impl DoubleEndedIterator<Item = &'a Location> + Clone {
        self.profile.locations(self.stack())
    }

    /// The same from the innermost interpreted frame on, if there is one.
    pub fn locations_from_interpreted(&self) -> impl Iterator<Item = &'a Location> + use<'a> {
        let (profile, stack) = (self.profile, self.stack());
        profile.locations(stack).skip(profile.depth_below_interpreted(stack).unwrap_or(0))
    }

    /// A number that it shares only with entries that have the same labels and wait facts.
    pub fn label_set(self) -> u32 {
        self.row.key.labels
    }

    /// What the recorder saw of these waits.
    pub fn wait_facts(self) -> Option<&'a WaitFacts> {
        self.profile.wait_facts.get(&self.row.key.labels)
    }

    /// Whether it waits for a lock, and so has work to do. On anything else it may just be idle.
    pub fn is_blocking(self) -> bool {
        let locks = [LockKind::Mutex, LockKind::RwLock, LockKind::Spinlock];
        self.text("kind").is_some_and(|kind| locks.iter().any(|it| it.name() == &**kind))
    }

    /// Every label, sorted by key.
    pub fn labels(self) -> impl Iterator<Item = (&'a str, &'a LabelValue)> {
        let labels = &self.profile.label_sets[self.row.key.labels as usize];
        labels.iter().map(|(key, value)| (&**key, value))
    }

    /// The text of a label.
    pub fn text(self, key: &str) -> Option<&'a Arc<str>> {
        self.labels().find_map(|label| match label {
            (known, LabelValue::Text(text)) if known == key => Some(text),
            _ => None,
        })
    }

    /// The number of a label.
    pub fn number(self, key: &str) -> Option<i64> {
        self.labels().find_map(|label| match label {
            (known, &LabelValue::Number(number, _)) if known == key => Some(number),
            _ => None,
        })
    }
}
