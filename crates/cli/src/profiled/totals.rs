//! What a report says of a whole series.

use proftally_capture::{Kind, Metric, Series, Unit};
use proftally_profile::{Profile, Selection};
use proftally_table::{Column, Content, Summary, counted};

/// Accounts for everything in a series: what is in the rows, what was dropped, and what filters
/// left out.
#[non_exhaustive]
pub struct Totals<'a> {
    /// The entries that the rows share out.
    pub selection: Selection<'a>,
    /// Their count.
    pub count: u64,
    /// Their weight.
    pub weight: u64,
    /// How many the recorder dropped.
    pub lost: u64,
    filtered_count: u64,
    filtered_weight: u64,
}

impl<'a> Totals<'a> {
    /// The totals of each series, the busiest first.
    pub fn of(profile: &'a Profile) -> Vec<Self> {
        let totals = |series: usize| {
            let selection = profile.select(series);
            let (count, weight) = (selection.count(), selection.weight());
            let lost = profile.lost(series, |_| true);
            let (filtered_count, filtered_weight) = profile.left_out(series);
            Self { selection, count, weight, lost, filtered_count, filtered_weight }
        };
        let mut all: Vec<Self> = (0..profile.series().len()).map(totals).collect();
        all.sort_by_key(|totals| std::cmp::Reverse(totals.count));
        all
    }

    /// The series.
    pub fn series(&self) -> &'a Series {
        self.selection.series()
    }

    /// The weight that was dropped. Samples weigh about the same, but of the rest nothing is known.
    pub fn lost_weight(&self) -> u64 {
        match self.weight.checked_div(self.count) {
            Some(mean) if self.series().kind == Kind::Samples => self.lost.saturating_mul(mean),
            _ if self.lost > 0 => u64::MAX,
            _ => 0,
        }
    }

    /// The count, unless the capture has only weights.
    pub fn known_count(&self) -> Option<u64> {
        (!self.series().lacks_counts).then_some(self.count)
    }

    /// The share of the weight that the filters kept.
    pub fn kept_percent(&self) -> f64 {
        let whole = self.weight as f64 + self.filtered_weight as f64;
        100.0 * self.weight as f64 / whole.max(1.0)
    }

    /// How its weights read.
    pub fn unit(&self) -> Content {
        match self.series().unit {
            Unit::Nanoseconds => Content::Nanoseconds,
            Unit::Bytes => Content::Bytes,
            _ => Content::Count,
        }
    }

    /// A column of its weights, which text calls by their unit.
    pub(super) fn weight_column(&self, name: &str) -> Column {
        Column::value(name, self.unit()).headed(match self.series().unit {
            Unit::Nanoseconds => "time",
            Unit::Bytes => "bytes",
            _ => name,
        })
    }

    /// The end of a headline: what is in no row. `noun` is one of what the series counts.
    pub fn remarks(&self, noun: &str) -> String {
        let mut remarks = String::new();
        if self.series().estimated && !self.series().lacks_counts {
            remarks += " (estimated)";
        }
        if self.lost > 0 {
            remarks += &format!("; {} dropped", Content::Count.show(self.lost));
        }
        if let Some(cut @ 1..) = self.selection.metric(Metric::CutStacks) {
            remarks += &format!("; {} cut short", counted(cut, "stack"));
        }
        if self.filtered_count > 0 || self.filtered_weight > 0 {
            let count = counted(self.filtered_count, noun);
            let weight = self.unit().show(self.filtered_weight);
            remarks += &format!("\nfilters left out {count} ({weight}); shares are of the rest");
        }
        remarks
    }

    /// The same for JSON, with the count and the weight under the names of their columns.
    pub fn summary(&self, count: &str, weight: &str) -> Summary {
        let mut summary = Summary::default();
        summary.set(count, self.count);
        summary.set(weight, self.weight);
        summary.set(&format!("filtered_{count}"), self.filtered_count);
        summary.set(&format!("filtered_{weight}"), self.filtered_weight);
        summary.set("lost", self.lost);
        summary.set("cut_stacks", self.selection.metric(Metric::CutStacks));
        summary.set("estimated", self.series().estimated);
        summary
    }
}
