//! How far a value has changed since the baseline, as far as the runs can tell.

use crate::compare::middle;

/// The normal deviate of a 95% interval.
const DEVIATE: f64 = 1.96;
/// With so many runs on each side, their ranks give an interval.
const ENOUGH_RUNS: usize = 4;
/// Nobody would run a command more often than this.
const MOST_RUNS: f64 = 1000.0;

/// A value in one run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub(super) value: f64,
    /// How far one run is taken to lie from a typical one, where the runs are too few to tell.
    pub(super) slack: f64,
}

/// A change in percent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Interval {
    pub(super) low: f64,
    /// That of the medians.
    pub(super) middle: f64,
    pub(super) high: f64,
    /// The runs themselves gave its width.
    pub(super) is_measured: bool,
}

impl Interval {
    /// The rank-sum interval of Moses, which a few disturbed runs do not widen. Neither side may
    /// be empty.
    pub(super) fn between(before: &[Reading], after: &[Reading]) -> Self {
        let middle = change(median_of(before), median_of(after));
        let pairs = (before.len() * after.len()) as f64;
        let runs = (before.len() + after.len()) as f64;
        let beyond = pairs / 2.0 - DEVIATE * (pairs * (runs + 1.0) / 12.0).sqrt() - 0.5;
        if beyond < 0.0 {
            let ([old_low, old_high], [new_low, new_high]) = (bounds(before), bounds(after));
            let (low, high) = (change(old_high, new_low), change(old_low, new_high));
            return Self { low, middle, high, is_measured: false };
        }
        let mut changes = Vec::new();
        for old in before {
            changes.extend(after.iter().map(|new| change(old.value, new.value)));
        }
        changes.sort_by(f64::total_cmp);
        let (low, high) = (changes[beyond as usize], changes[changes.len() - 1 - beyond as usize]);
        Self { low, middle, high, is_measured: true }
    }

    /// How many runs a side would put `limit` outside it, if they went as the `runs` so far did.
    pub(super) fn runs_to_decide(&self, limit: f64, runs: usize) -> Option<usize> {
        if !self.is_measured {
            return Some(ENOUGH_RUNS.max(runs + 1));
        }
        let reach = if limit < self.middle { self.low } else { self.high } - self.middle;
        // An interval narrows with the square root of the runs.
        let needed = (runs as f64 * (reach / (limit - self.middle)).powi(2)).ceil();
        (needed <= MOST_RUNS).then(|| (needed as usize).max(runs + 1))
    }
}

/// Growth from nothing is infinite.
pub(super) fn change(before: f64, after: f64) -> f64 {
    if after == before {
        0.0
    } else if before.is_infinite() {
        -100.0
    } else {
        100.0 * (after - before) / before.abs()
    }
}

pub(super) fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    middle(&values).map_or(0.0, |(low, high)| low.midpoint(*high))
}

pub(super) fn median_of(side: &[Reading]) -> f64 {
    median(side.iter().map(|reading| reading.value))
}

/// Where the typical run of a side lies, by its slack or by how far its runs disagree.
fn bounds(side: &[Reading]) -> [f64; 2] {
    let values = || side.iter().map(|reading| reading.value);
    let spread = values().fold(f64::MIN, f64::max) - values().fold(f64::MAX, f64::min);
    let slack = median(side.iter().map(|reading| reading.slack)) / (side.len() as f64).sqrt();
    let (middle, reach) = (median_of(side), slack.max(spread));
    [(middle - reach).max(middle.min(0.0)), middle + reach]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn side(values: impl IntoIterator<Item = f64>, slack: f64) -> Vec<Reading> {
        values.into_iter().map(|value| Reading { value, slack }).collect()
    }

    /// Tables of the Mann-Whitney test give 0, 2, 23 and 127 for these sizes, two-sided at 5%.
    #[test]
    fn the_ranks_are_those_of_the_published_tables() {
        for (runs, critical) in [(4, 0), (5, 2), (10, 23), (20, 127)] {
            let before = side((0..runs).map(|run| 1000.0 + f64::from(run)), 0.0);
            let after = side((0..runs).map(|run| 2000.0 + 100.0 * f64::from(run)), 0.0);
            let interval = Interval::between(&before, &after);
            let count = |test: &dyn Fn(f64) -> bool| {
                let pairs = before.iter().flat_map(|old| after.iter().map(move |new| (old, new)));
                pairs.filter(|(old, new)| test(change(old.value, new.value))).count()
            };
            assert_eq!(count(&|it| it < interval.low), critical);
            assert_eq!(count(&|it| it > interval.high), critical);
        }
    }

    #[test]
    fn single_runs_are_as_certain_as_their_slack() {
        let exact = Interval::between(&side([1000.0], 0.0), &side([1020.0], 0.0));
        assert_eq!((exact.low, exact.high), (2.0, 2.0));
        let noisy = Interval::between(&side([100.0], 20.0), &side([100.0], 20.0));
        assert_eq!((noisy.low.round(), noisy.high), (-33.0, 50.0));
        assert_eq!(Interval::between(&side([0.0], 0.0), &side([0.0], 0.0)).high, 0.0);
        assert_eq!(Interval::between(&side([0.0], 0.0), &side([1.0], 0.0)).low, f64::INFINITY);
    }

    #[test]
    fn half_the_width_takes_four_times_the_runs() {
        let interval = Interval { low: -10.0, middle: 0.0, high: 10.0, is_measured: true };
        assert_eq!(interval.runs_to_decide(5.0, 10), Some(40));
        assert_eq!(interval.runs_to_decide(0.0, 10), None);
    }
}
