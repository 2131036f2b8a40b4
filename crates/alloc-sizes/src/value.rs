//! `--value`: the column that trees and comparisons weigh by.

use anyhow::bail;
use clap::ValueEnum;
use proftally_capture::Metric;
use proftally_profile::Profile;
use proftally_profile::export::Quantity;
use proftally_table::{Column, Content};

/// The aliases are the spellings of `pprof-write`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub(crate) enum Value {
    #[value(alias = "weight")]
    TotalAlloc,
    #[value(alias = "count")]
    NAllocs,
    NReallocs,
    #[value(alias = "live-bytes")]
    LiveBytes,
    #[value(alias = "live-blocks")]
    LiveBlocks,
    #[value(alias = "peak-bytes")]
    PeakBytes,
    #[value(alias = "leaked-bytes")]
    LeakedBytes,
    #[value(alias = "temporary")]
    NTemporary,
}

impl Value {
    /// The value whose column has this name.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::value_variants().iter().copied().find(|value| value.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        self.facts().0
    }

    pub(crate) fn column(self) -> Column {
        let (name, heading, content, _) = self.facts();
        Column::value(name, content).headed(heading)
    }

    pub(crate) fn quantity(self) -> Quantity {
        self.facts().3
    }

    pub(crate) fn needs_frees(self) -> bool {
        !matches!(self, Self::TotalAlloc | Self::NAllocs | Self::NReallocs)
    }

    /// Whether it says what the heap holds at a moment, whenever that was allocated.
    pub(crate) fn is_live(self) -> bool {
        matches!(self, Self::LiveBytes | Self::LiveBlocks)
    }

    /// Refuses a capture that does not have it.
    pub(crate) fn check(self, profile: &Profile) -> anyhow::Result<()> {
        if profile.series().iter().any(|series| !self.quantity().is_known(series)) {
            bail!(
                "{} is not known: the capture does not keep it, or several were merged",
                self.name()
            );
        }
        Ok(())
    }

    fn facts(self) -> (&'static str, &'static str, Content, Quantity) {
        use Content::{Bytes, Count};
        let of = Quantity::Metric;
        match self {
            Self::TotalAlloc => ("total_alloc", "bytes", Bytes, Quantity::Weight),
            Self::NAllocs => ("n_allocs", "calls", Count, Quantity::Count),
            Self::NReallocs => ("n_reallocs", "reallocs", Count, of(Metric::Reallocs)),
            Self::LiveBytes => ("live_bytes", "live", Bytes, Quantity::LiveBytes),
            Self::LiveBlocks => ("live_blocks", "blocks", Count, Quantity::LiveBlocks),
            Self::PeakBytes => ("peak_bytes", "peak", Bytes, of(Metric::PeakBytes)),
            Self::LeakedBytes => ("leaked_bytes", "unfreed", Bytes, of(Metric::LiveBytes)),
            Self::NTemporary => ("n_temporary", "temporary", Count, of(Metric::Temporary)),
        }
    }
}
