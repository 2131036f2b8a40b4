//! A first pass over the samples' values, for what only all of them together can tell.

use prost::Message;

use super::columns::Columns;
use super::tables::Tables;
use crate::{Error, Unit};

/// Any profile may have this many measures: values of a series in a sample that are not 0.
const ALLOWED_MEASURES: u64 = 100_000;
/// What each sample adds to that. Agents write up to about ten.
const ALLOWED_PER_SAMPLE: u64 = 32;
/// No profiler samples faster. Agents write a period of 1, or their rate, where they have none.
const SHORTEST_PERIOD_NS: u64 = 10_000;

/// A sample without its stack and labels.
#[derive(Clone, PartialEq, Message)]
struct Values {
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
}

/// What was seen of one series.
#[derive(Clone, Copy, Default)]
pub(super) struct Findings {
    has_negative_totals: bool,
    has_negative_metrics: bool,
    /// Some weight is too small to be even one sample of the period.
    has_weight_below_period: bool,
    /// Some weight is no multiple of the period.
    has_uneven_weight: bool,
}

/// The findings for each series. It stops quietly at a malformed sample, as the second pass does.
pub(super) fn take(tables: &Tables<'_>, series: &[&Columns]) -> Result<Vec<Findings>, Error> {
    let mut all = vec![Findings::default(); series.len()];
    let mut measures_left = ALLOWED_MEASURES + ALLOWED_PER_SAMPLE * tables.sample_count;
    let mut values = Values::default();
    for (_, bytes) in tables.samples() {
        values.clear();
        if values.merge(bytes).is_err() || values.value.len() != tables.sample_types.len() {
            break;
        }
        for (findings, columns) in all.iter_mut().zip(series) {
            if findings.add(columns, &values.value) {
                measures_left = measures_left.checked_sub(1).ok_or_else(too_many_measures)?;
            }
        }
    }
    Ok(all)
}

fn too_many_measures() -> Error {
    Error::Invalid(format!(
        "it has too many sample types: on average its samples pass the limit of \
         {ALLOWED_PER_SAMPLE} values that are not 0"
    ))
}

impl Findings {
    /// Looks at a sample's values, and tells whether the series has any.
    fn add(&mut self, columns: &Columns, values: &[i64]) -> bool {
        let mut has_values = false;
        for pair in &columns.pairs {
            let (count, weight) = (pair.count.map_or(0, |it| values[it]), values[pair.weight]);
            has_values |= count != 0 || weight != 0;
            self.has_negative_totals |= count < 0 || weight < 0;
            if let (None, Some(period), 1..) = (pair.count, columns.series.period, weight) {
                let weight = (weight as u64).saturating_mul(pair.scale);
                self.has_weight_below_period |= weight < period.div_ceil(2);
                self.has_uneven_weight |= !weight.is_multiple_of(period);
            }
        }
        self.has_negative_metrics |= columns.metrics.iter().any(|&(_, column)| values[column] < 0);
        has_values
    }

    /// Whether a count or a weight is negative, so that the series cannot be added up.
    pub(super) fn is_negative(self) -> bool {
        self.has_negative_totals
    }

    /// Takes from the series what the samples do not bear out, and returns the warning for it.
    pub(super) fn correct(self, columns: &mut Columns) -> Option<String> {
        let series = &mut columns.series;
        if self.has_negative_metrics {
            columns.metrics.clear();
            series.metrics.clear();
            let warning = "its in-use values are changes over a time and some are negative, \
                           so only what was allocated is reported";
            return Some(warning.into());
        }
        let period = series.period.filter(|_| columns.pairs[0].count.is_none())?;
        let shortest = if series.unit == Unit::Nanoseconds { SHORTEST_PERIOD_NS } else { 2 };
        if period < shortest || self.has_weight_below_period {
            series.period = None;
        } else if self.has_uneven_weight {
            series.estimated = true;
            let name = &series.name;
            return Some(format!("{name} has no counts, so they are its totals over its period"));
        }
        None
    }
}
