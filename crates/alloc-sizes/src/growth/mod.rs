//! `--growth`: what each row holds, and how fast that still rises.

mod attached;
mod history;
mod line;
mod verdict;

use std::cmp::Reverse;

use anyhow::bail;
use proftally_cli::profiled::Keys;
use proftally_profile::export::Quantity;
use proftally_profile::{Field, Grouper, Grouping, NameTest, Profile, Selection};
use proftally_table::{Cell, Column, Content, Summary};
use proftally_track::Steps;

use history::{Cleanup, Growth, History, Trend};
pub(crate) use verdict::advice_on_unfreed;

pub(crate) const LIVE_BYTES: &str = "live_bytes";

/// Which of the columns that depend on the data and the form a report has.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) has_error: bool,
    pub(crate) has_trend: bool,
}

impl Layout {
    /// Puts the columns of growth between the keys and the other values.
    pub(crate) fn put_among(self, columns: Vec<Column>) -> Vec<Column> {
        let (mut all, values): (Vec<_>, Vec<_>) = columns.into_iter().partition(Column::is_key);
        all.extend(self.columns());
        for column in values {
            // Names need the room.
            let minor = ["total_alloc", "total_alloc_error", "n_allocs", "n_reallocs"];
            all.push(if minor.contains(&column.name()) { column.not_in_text() } else { column });
        }
        all
    }

    fn columns(self) -> Vec<Column> {
        let rate = Column::value("growth_per_second", Content::Bytes).headed("per second");
        let rate = rate.with_bar();
        let mut columns = vec![rate];
        if self.has_error {
            columns.push(Column::statistic("growth_per_second_error", Content::Bytes).headed("±"));
        }
        if self.has_trend {
            columns.push(Column::statistic("trend", Content::Text));
        }
        columns.extend([
            Column::value("growth_bytes", Content::Bytes).headed("growth"),
            Column::value(LIVE_BYTES, Content::Bytes).headed("live"),
            Column::value("live_blocks", Content::Count).headed("blocks"),
        ]);
        columns
    }

    pub(crate) fn cells(self, row: &Row<'_>) -> Vec<Cell> {
        let Growth { live_bytes, live_blocks, growth_bytes, per_second, error, trend } = row.growth;
        let mut cells = vec![per_second.into()];
        if self.has_error {
            cells.push(error.into());
        }
        if self.has_trend {
            cells.push(trend.map(Trend::name).into());
        }
        cells.extend([growth_bytes, live_bytes, live_blocks].map(Cell::from));
        cells
    }
}

/// One row of the report.
pub(crate) struct Row<'a> {
    pub(crate) keys: Vec<Cell>,
    /// What it allocated and freed in its time.
    pub(crate) own: Selection<'a>,
    growth: Growth,
}

/// The heap of one run over its time.
pub(crate) struct Heap<'a> {
    keys: &'a Keys,
    steps: Steps,
    total: Growth,
    cleanup: Option<Cleanup>,
    /// The part of that which is frees of blocks from before attaching.
    from_before: Growth,
    /// Those of the whole time, the fastest growing first. Their keys lack the time.
    rows: Vec<Row<'a>>,
}

/// Refuses a capture that does not tell what was freed.
pub(crate) fn check(profile: &Profile) -> anyhow::Result<()> {
    if profile.series().iter().any(|series| !Quantity::LiveBytes.is_known(series)) {
        bail!(
            "--growth needs the frees of one run, which this does not keep; record with --growth, \
             or compare two periods with --baseline"
        );
    }
    Ok(())
}

impl<'a> Heap<'a> {
    pub(crate) fn new(
        profile: &'a Profile,
        all: &Selection<'a>,
        keys: &'a Keys,
        skip: NameTest<'a>,
    ) -> Self {
        let steps = profile.finest_steps();
        let whole = History::of(all, &steps);
        let cleanup = whole.cleanup();
        let total = whole.growth(&steps.span, cleanup);
        let growth = |row: &Selection<'_>| History::of(row, &steps).growth(&steps.span, cleanup);
        let mut grouping = Grouping::by(keys.fields());
        grouping.fields.retain(|field| !matches!(field, Field::Start | Field::End));
        grouping.skip = Some(skip);
        let mut rows = Vec::new();
        for group in Grouper::new(profile, grouping).ranked(all) {
            rows.push(Row { keys: keys.cells(&group), growth: growth(&group.own), own: group.own });
        }
        // Of equal slopes, what filled early and then stayed comes last.
        rows.sort_by_key(|row| (Reverse(row.growth.per_second), row.growth.live_bytes));
        let from_before = growth(&all.filter(attached::is_from_before));
        Self { keys, total, cleanup, from_before, steps, rows }
    }

    /// Passes each row on. With `steps`, it gives one for each step in which it holds or does anything.
    pub(crate) fn for_each_row(&self, steps: Option<&Steps>, mut take: impl FnMut(&Row<'a>)) {
        let position = self.keys.fields().iter().position(|&field| field == Field::Start);
        let (Some(steps), Some(position)) = (steps, position) else {
            return self.rows.iter().for_each(take);
        };
        for whole in &self.rows {
            let history = History::of(&whole.own, &self.steps);
            let parts = whole.own.split(steps.count() as usize, |entry| {
                entry.time_step().map(|time| steps.position(&time))
            });
            for (step, own) in steps.iter().zip(parts) {
                let growth = history.growth(&step, None);
                if growth.live_blocks != 0 || whole.keys.is_empty() || own.entries().count() > 0 {
                    let mut keys = whole.keys.clone();
                    keys.splice(position..position, [step.start.into(), step.end.into()]);
                    take(&Row { keys, own, growth });
                }
            }
        }
    }

    pub(crate) fn summarize(&self, summary: &mut Summary) {
        summary.set(LIVE_BYTES, self.total.live_bytes);
        summary.set("live_blocks", self.total.live_blocks);
        summary.set("growth_bytes", self.total.growth_bytes);
        summary.set("growth_per_second", self.total.per_second);
    }
}
