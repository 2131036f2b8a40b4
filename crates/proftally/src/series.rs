//! One measured quantity, or a part of it.

use std::fmt;

use proftally_capture as capture;
use proftally_profile::{self as profile, Grouper, Grouping, Selection};

use crate::{Entry, Group, Key};

/// The unit of weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// Events, such as cycles or page faults.
    Count,
    /// Time.
    Nanoseconds,
    /// Memory.
    Bytes,
}

/// The entries of one measured quantity, or some of them.
#[derive(Clone)]
pub struct Series<'a> {
    profile: &'a profile::Profile,
    selection: Selection<'a>,
}

impl<'a> Series<'a> {
    pub(crate) fn new(profile: &'a profile::Profile, selection: Selection<'a>) -> Self {
        Self { profile, selection }
    }

    /// perf's name for the event, or `allocations`, or `waits`.
    pub fn name(&self) -> &'a str {
        &self.selection.series().name
    }

    /// The unit of its weights.
    pub fn unit(&self) -> Unit {
        match self.selection.series().unit {
            capture::Unit::Nanoseconds => Unit::Nanoseconds,
            capture::Unit::Bytes => Unit::Bytes,
            _ => Unit::Count,
        }
    }

    /// How many samples, allocations or waits its entries hold.
    pub fn count(&self) -> u64 {
        self.selection.count()
    }

    /// Their sum.
    pub fn weight(&self) -> u64 {
        self.selection.weight()
    }

    /// Its entries.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> {
        self.selection.entries().map(|entry| Entry::new(self.profile, entry))
    }

    /// The entries that `test` accepts.
    pub fn filter(&self, test: impl Fn(Entry<'a>) -> bool) -> Self {
        let selection = self.selection.filter(|entry| test(Entry::new(self.profile, entry)));
        Self::new(self.profile, selection)
    }

    /// A group for each combination of these keys, heaviest first. Each entry is in one group.
    pub fn group_by(&self, keys: &[Key]) -> impl ExactSizeIterator<Item = Group<'a>> + use<'a> {
        let fields: Vec<_> = keys.iter().map(|key| key.field()).collect();
        let groups = Grouper::new(self.profile, Grouping::by(&fields)).group(&self.selection);
        let profile = self.profile;
        groups.into_iter().map(move |group| Group::new(profile, group))
    }
}

impl fmt::Debug for Series<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Series");
        fields.field("name", &self.name()).field("count", &self.count()).finish_non_exhaustive()
    }
}
