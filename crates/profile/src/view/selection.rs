//! Some entries of one series, and their sums.

use std::collections::BTreeMap;

use proftally_capture::{Metric, Series, WaitBucket};

use crate::values::{Values, combine};
use crate::{Entry, Profile};

/// Some entries of one series.
#[derive(Clone)]
pub struct Selection<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) series: usize,
    pub(crate) rows: Vec<u32>,
}

impl Profile {
    /// All the entries of a series.
    pub fn select(&self, series: usize) -> Selection<'_> {
        Selection { profile: self, series, rows: self.rows_of_series(series).to_vec() }
    }
}

impl<'a> Selection<'a> {
    /// The series.
    pub fn series(&self) -> &'a Series {
        &self.profile.series[self.series]
    }

    /// The position of the series in [`Profile::series`].
    pub fn position(&self) -> usize {
        self.series
    }

    /// The entries.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> {
        self.rows.iter().map(|&row| self.entry(row))
    }

    /// The entries that `test` accepts.
    pub fn filter(&self, test: impl Fn(Entry<'a>) -> bool) -> Self {
        let rows = self.rows.iter().copied().filter(|&row| test(self.entry(row))).collect();
        Self { rows, ..*self }
    }

    /// The same entries in a profile that is this one's with other stacks.
    pub fn as_in(&self, profile: &'a Profile) -> Self {
        Self { profile, ..self.clone() }
    }

    /// Shares the entries out among `count` selections. `position` says which gets one, if any does.
    pub fn split(&self, count: usize, position: impl Fn(Entry<'a>) -> Option<usize>) -> Vec<Self> {
        let mut parts = vec![Self { rows: Vec::new(), ..*self }; count];
        for &row in &self.rows {
            if let Some(position) = position(self.entry(row)) {
                parts[position].rows.push(row);
            }
        }
        parts
    }

    /// The number of measures.
    pub fn count(&self) -> u64 {
        self.entries().map(Entry::count).sum()
    }

    /// Their sum, in the series' unit.
    pub fn weight(&self) -> u64 {
        self.entries().map(Entry::weight).sum()
    }

    /// A further value, if the series has it.
    pub fn metric(&self, metric: Metric) -> Option<u64> {
        Some(u64::try_from(self.net_metric(metric)?).unwrap_or(0))
    }

    /// The same, which is negative in time steps that took back more than they added.
    pub fn net_metric(&self, metric: Metric) -> Option<i128> {
        if !self.series().metrics.contains(&metric) {
            return None;
        }
        let mut total = 0;
        for entry in self.entries() {
            total = combine(metric, total, entry.row.values.net(metric));
        }
        Some(total)
    }

    /// The shortest wait that `percent` of the finished waits do not exceed.
    ///
    /// Waits are kept in buckets a 32nd of a doubling wide. The result is exact for a bucket's
    /// longest wait, and otherwise the mean of its other waits.
    pub fn wait_percentile(&self, percent: u8) -> Option<u64> {
        if !self.series().metrics.contains(&Metric::LongestWait) {
            return None;
        }
        let mut buckets: BTreeMap<WaitBucket, Values> = BTreeMap::new();
        for entry in self.entries().filter(|entry| entry.count() > 0) {
            buckets.entry(entry.row.key.wait_bucket).or_default().merge(&entry.row.values);
        }
        let mut rank = (u128::from(self.count()) * u128::from(percent)).div_ceil(100).max(1) as u64;
        for bucket in buckets.values() {
            let longest = bucket.metric(Metric::LongestWait);
            match rank.checked_sub(bucket.count) {
                None => return Some(bucket.weight.saturating_sub(longest) / (bucket.count - 1)),
                Some(0) => return Some(longest),
                Some(rest) => rank = rest,
            }
        }
        None
    }

    pub(crate) fn entry(&self, row: u32) -> Entry<'a> {
        Entry::new(self.profile, &self.profile.rows[row as usize])
    }
}
