//! A view of one row of a profile.

use std::sync::Arc;

use proftally_capture::Metric;

use crate::model::Row;
use crate::{LabelValue, Location, Profile, Thread};

/// The measures that share a series, a thread, a stack, a size and labels, added up.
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

    /// The size of each allocation.
    pub fn size(self) -> Option<u64> {
        self.row.key.size
    }

    /// Whose measures they are.
    pub fn thread(self) -> &'a Thread {
        &self.profile.threads[self.row.key.thread as usize]
    }

    /// The stack, innermost first.
    pub fn locations(self) -> impl DoubleEndedIterator<Item = &'a Location> + Clone {
        let locations = self.profile.stacks.locations(self.row.key.stack);
        locations.map(move |location| &self.profile.locations[location as usize])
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
