//! `--value`: the column that ranks the rows, and that trees and comparisons weigh by.

use anyhow::bail;
use clap::ValueEnum;
use proftally_capture::Metric;
use proftally_profile::export::Quantity;
use proftally_profile::{Profile, Selection};

use crate::waits::{blocked_if_known, is_blocking};

/// The aliases are the spellings of `pprof-write`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub(crate) enum Value {
    #[value(alias = "count")]
    Waits,
    #[value(alias = "weight")]
    WaitNs,
    BlockedNs,
    Holds,
    #[value(alias = "hold-time")]
    HoldNs,
}

impl Value {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Waits => "waits",
            Self::WaitNs => "wait_ns",
            Self::BlockedNs => "blocked_ns",
            Self::Holds => "holds",
            Self::HoldNs => "hold_ns",
        }
    }

    pub(crate) fn quantity(self) -> Quantity {
        match self {
            Self::Waits => Quantity::Count,
            Self::WaitNs | Self::BlockedNs => Quantity::Weight,
            Self::Holds => Quantity::Metric(Metric::Holds),
            Self::HoldNs => Quantity::Metric(Metric::HoldTime),
        }
    }

    pub(crate) fn needs_holds(self) -> bool {
        matches!(self, Self::Holds | Self::HoldNs)
    }

    /// The entries that have a part in it.
    pub(crate) fn entries_of<'a>(self, selection: &Selection<'a>) -> Selection<'a> {
        selection.filter(|entry| self != Self::BlockedNs || is_blocking(entry))
    }

    pub(crate) fn sum(self, selection: &Selection<'_>) -> u64 {
        let sum = self.quantity().sum(&self.entries_of(selection));
        sum.and_then(|sum| sum.try_into().ok()).unwrap_or(0)
    }

    /// Refuses a capture that does not have it.
    pub(crate) fn check(self, profile: &Profile) -> anyhow::Result<()> {
        for (position, series) in profile.series().iter().enumerate() {
            let lacks_kinds =
                self == Self::BlockedNs && blocked_if_known(&profile.select(position)).is_none();
            if lacks_kinds || !self.quantity().is_known(series) {
                bail!("{} is not known for these waits", self.name());
            }
        }
        Ok(())
    }
}
