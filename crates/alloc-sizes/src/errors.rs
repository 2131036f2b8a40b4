//! How far the numbers of a sampled recording may be from the true ones.
//!
//! A block is picked with a known chance, whatever happens to the others. So the variance of a row
//! follows from its sizes and its estimates, and needs nothing more in a saved profile.

use proftally_capture::{Metric, Series};
use proftally_profile::{Entry, Selection};
use proftally_table::{Cell, Column, Content, Summary};

/// The standard errors that hold the true value in 95 runs of 100.
const USUAL: f64 = 1.96;
/// A peak is the largest of the many estimates in a run, so chance moves it further, and upwards.
const OF_PEAK: f64 = 5.0;

/// What a column estimates.
#[derive(Clone, Copy)]
enum Estimate {
    Bytes,
    Calls,
    Peak,
    Live,
}

/// The columns that have an error, and whether text has room for it.
const COLUMNS: [(&str, Estimate, bool); 4] = [
    ("total_alloc", Estimate::Bytes, true),
    ("n_allocs", Estimate::Calls, false),
    ("peak_bytes", Estimate::Peak, false),
    ("leaked_bytes", Estimate::Live, true),
];

/// Puts a column of errors after each column that has them.
#[derive(Default)]
pub(crate) struct ErrorColumns(Vec<(usize, Estimate)>);

impl ErrorColumns {
    pub(crate) fn add_to(columns: &mut Vec<Column>) -> Self {
        let mut errors = Self::default();
        for (name, estimate, is_in_text) in COLUMNS {
            let Some(position) = columns.iter().position(|column| column.name() == name) else {
                continue;
            };
            let column = Column::statistic(&format!("{name}_error"), columns[position].content());
            let column = if is_in_text { column.headed("±") } else { column.not_in_text() };
            columns.insert(position + 1, column);
            errors.0.push((position + 1, estimate));
        }
        errors
    }

    /// Completes the cells of a row. `has_one_size` says that no other size could be in it.
    pub(crate) fn fill(&self, cells: &mut Vec<Cell>, row: &Selection<'_>, has_one_size: bool) {
        let sampling = Sampling::of(row.series());
        for &(position, estimate) in &self.0 {
            let error = sampling.and_then(|sampling| sampling.error(estimate, row, has_one_size));
            cells.insert(position, error.into());
        }
    }
}

/// Adds the interval and the errors of the totals to a summary, and returns a line for text.
pub(crate) fn summarize(all: &Selection<'_>, summary: &mut Summary) -> Option<String> {
    let sampling = Sampling::of(all.series())?;
    let error = sampling.error(Estimate::Bytes, all, false);
    summary.set("sample_bytes", sampling.interval);
    summary.set("total_alloc_error", error);
    summary.set("n_allocs_error", sampling.error(Estimate::Calls, all, false));
    let [interval, error] = [Some(sampling.interval), error].map(|it| Content::Bytes.show(it));
    Some(format!(
        "one sample in {interval}; the total is ± {error}, and each ± holds in 95 of 100 runs"
    ))
}

/// The error of each column's total. Any number of small blocks can pass between two samples, so
/// nothing bounds the counts.
pub(crate) fn of_totals(all: &Selection<'_>, columns: &[Column]) -> Vec<(String, f64)> {
    let Some(sampling) = Sampling::of(all.series()) else { return Vec::new() };
    let error = |column: &Column| {
        let estimate = match column.name() {
            "total_alloc" => Estimate::Bytes,
            "peak_bytes" => Estimate::Peak,
            "leaked_bytes" | "live_bytes" | "growth_bytes" => Estimate::Live,
            _ => return None,
        };
        Some(sampling.error(estimate, all, false)?.max(sampling.error_of_bytes(0.0)) as f64)
    };
    columns.iter().map(|it| (it.name().to_owned(), error(it).unwrap_or(f64::INFINITY))).collect()
}

/// The sampling of one series.
#[derive(Clone, Copy)]
pub(crate) struct Sampling {
    /// The mean bytes from one sample to the next.
    interval: u64,
}

impl Sampling {
    /// There is none for exact data, for other tools' samples, and for a merge of different rates.
    pub(crate) fn of(series: &Series) -> Option<Self> {
        series
            .period
            .filter(|&bytes| series.estimated && bytes > 0)
            .map(|interval| Self { interval })
    }

    /// The error of a row's estimate. `has_one_size` says that no other size could be in the row.
    fn error(self, estimate: Estimate, row: &Selection<'_>, has_one_size: bool) -> Option<u64> {
        let net = |metric| row.series().metrics.contains(&metric).then_some(metric);
        let (metric, deviations) = match estimate {
            Estimate::Calls => return Some(self.error_of_calls(row)),
            Estimate::Bytes => (None, USUAL),
            Estimate::Peak => (Some(net(Metric::PeakBytes)?), OF_PEAK),
            Estimate::Live => (Some(net(Metric::LiveBytes)?), USUAL),
        };
        let (mut variance, mut step) = (0.0, 0.0);
        for entry in row.entries().filter(|&entry| !is_mapping(entry)) {
            let bytes = metric.map_or(entry.weight().into(), |metric| entry.net_metric(metric));
            let unpicked = self.unpicked_bytes(entry);
            variance += bytes as f64 * unpicked;
            // Small blocks may be in the row though none of them was picked.
            step = if has_one_size { unpicked } else { self.interval as f64 };
        }
        Some(score_bound(variance, step, deviations))
    }

    fn error_of_calls(self, row: &Selection<'_>) -> u64 {
        let (mut variance, mut step) = (0.0, 0.0_f64);
        for entry in row.entries().filter(|&entry| !is_mapping(entry)) {
            let unpicked = self.unpicked_blocks(entry);
            let of_sampling = entry.count() as f64 * unpicked;
            // The recorder rounds each count up or down at random.
            variance += of_sampling + of_sampling.min(0.25);
            step = step.max(unpicked);
        }
        score_bound(variance, step, USUAL)
    }

    /// How many blocks of this size are passed over for each that is picked.
    fn unpicked_blocks(self, entry: Entry<'_>) -> f64 {
        let taken = entry.size().unwrap_or(0) as f64 + 1.0;
        1.0 / (taken / self.interval as f64).exp_m1()
    }

    /// The error of an estimate of bytes that has this variance.
    pub(crate) fn error_of_bytes(self, variance: f64) -> u64 {
        score_bound(variance, self.interval as f64, USUAL)
    }

    /// The error of an estimate of `bytes`, whatever the sizes of its blocks.
    pub(crate) fn error_of_any_blocks(self, bytes: u64) -> u64 {
        self.error_of_bytes(bytes as f64 * self.interval as f64)
    }

    pub(crate) fn unpicked_bytes(self, entry: Entry<'_>) -> f64 {
        entry.size().unwrap_or(0) as f64 * self.unpicked_blocks(entry)
    }
}

/// Mappings are never sampled.
pub(crate) fn is_mapping(entry: Entry<'_>) -> bool {
    entry.text("allocator").is_some_and(|allocator| &**allocator == "mmap")
}

/// The upper half of a score interval, where each sample adds about `step`. Unlike a multiple of
/// the standard error, it holds for a row with few samples or none.
fn score_bound(variance: f64, step: f64, deviations: f64) -> u64 {
    let shift = deviations * deviations * step / 2.0;
    (shift + (deviations * deviations * variance.max(0.0) + shift * shift).sqrt()).round() as u64
}
