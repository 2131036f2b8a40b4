//! The value that a tree, a comparison or a picture weighs by.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use proftally_capture::{Metric, Series, Unit};

use crate::row::{Key, Row};
use crate::values::Values;
use crate::{Entry, Profile, Selection};

/// One of a series' values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantity {
    /// The number of samples, allocations, waits or calls.
    Count,
    /// Their sum, in the series' unit.
    Weight,
    /// A further value, which must be one that adds up.
    Metric(Metric),
    /// The bytes that are not freed, in processes that still run.
    LiveBytes,
    /// Their blocks.
    LiveBlocks,
}

impl Quantity {
    /// What a series must list for it to be known.
    pub fn metric(self) -> Option<Metric> {
        match self {
            Self::Count | Self::Weight => None,
            Self::Metric(metric) => Some(metric),
            Self::LiveBytes => Some(Metric::LiveBytes),
            Self::LiveBlocks => Some(Metric::LiveObjects),
        }
    }

    /// Whether a series has it.
    pub fn is_known(self, series: &Series) -> bool {
        self.metric().is_none_or(|metric| series.metrics.contains(&metric))
    }

    /// Whether it describes a whole run, so that a part of the time has none of its own.
    pub fn is_of_whole_run(self) -> bool {
        matches!(self, Self::Metric(Metric::PeakBytes | Metric::LiveBytes | Metric::Temporary))
    }

    /// An entry's value. It is negative in a time step that took back more than it added.
    pub fn net(self, entry: Entry<'_>) -> i128 {
        let net = |metric| entry.row.values.net(metric);
        match self {
            Self::Count => entry.count().into(),
            Self::Weight => entry.weight().into(),
            Self::Metric(metric) => net(metric),
            Self::LiveBytes => net(Metric::LiveBytes) - net(Metric::ExitedBytes),
            Self::LiveBlocks => net(Metric::LiveObjects) - net(Metric::ExitedObjects),
        }
    }

    /// The sum over some entries, if their series has it.
    pub fn sum(self, selection: &Selection<'_>) -> Option<i128> {
        self.is_known(selection.series()).then(|| selection.entries().map(|it| self.net(it)).sum())
    }

    pub(crate) fn of(self, entry: Entry<'_>) -> u64 {
        u64::try_from(self.net(entry)).unwrap_or(0)
    }

    pub(crate) fn unit(self, series: &Series) -> Unit {
        match self.metric() {
            None if self == Self::Weight => series.unit,
            Some(Metric::PeakBytes | Metric::LiveBytes) => Unit::Bytes,
            Some(Metric::OpenTime | Metric::HoldTime) => Unit::Nanoseconds,
            _ => Unit::Count,
        }
    }
}

impl Profile {
    /// The same with its time steps joined, so that what one adds and another takes back cancels.
    pub fn without_steps(&self) -> Self {
        let mut joined: IndexMap<Key, Values, RandomState> = IndexMap::default();
        for Row { key, values } in self.rows.iter() {
            joined.entry(Key { step: 0, ..*key }).or_default().merge(values);
        }
        let mut profile = self.clone();
        let rows = joined.into_iter().map(|(key, values)| Row { key, values });
        profile.set_rows(Arc::new(rows.collect()));
        (profile.steps, profile.moments) = (vec![None], Arc::default());
        profile
    }

    /// The same without time steps, and with `quantity` as each entry's weight.
    pub fn weighed_by(&self, quantity: Quantity) -> Self {
        let mut profile = self.without_steps();
        let mut rows = profile.rows.to_vec();
        for row in &mut rows {
            row.values.weight = quantity.of(Entry::new(&profile, row));
        }
        profile.set_rows(Arc::new(rows));
        for series in &mut profile.series {
            series.unit = quantity.unit(series);
        }
        profile
    }
}
