//! Divides a span of time into the steps that a report has rows for. All times are nanoseconds.

use std::ops::Range;

/// No report is divided into more steps.
pub const MAX_STEPS: u64 = 1_000_000;
/// The most steps of a default width. Round widths lie close enough that there are at least 30.
const MOST_ROUND_STEPS: u64 = 100;

const SECOND: u64 = 1_000_000_000;
const DAY: u64 = 86_400 * SECOND;
/// The round widths from a second to half a day, in seconds.
const CLOCK_WIDTHS: [u64; 15] =
    [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10_800, 21_600, 43_200];

/// How wide steps are to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interval {
    /// This wide.
    Fixed(u64),
    /// Of a round width that suits the span, but no narrower than this.
    Round(u64),
}

/// Steps that end at the multiples of a width.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Steps {
    /// The time that they cover. The last step may reach beyond it.
    pub span: Range<u64>,
    /// Their width, which is not 0.
    pub width: u64,
    /// No step reaches beyond this time.
    pub limit: u64,
}

impl Steps {
    /// At most 100 steps that are each a whole number of `unit`s, and round if that allows it.
    pub fn round(span: Range<u64>, unit: u64) -> Self {
        let unit = unit.max(1);
        let steps = |width| Self { span: span.clone(), width, limit: u64::MAX };
        let fits = |&width: &u64| steps(width).count() <= MOST_ROUND_STEPS;
        let length = span.end.saturating_sub(span.start);
        let fewest_units = (length / unit / MOST_ROUND_STEPS).max(1);
        let multiples = (fewest_units..).map(|units| units.saturating_mul(unit));
        let narrowest = multiples.into_iter().find(fits).unwrap_or(u64::MAX);
        let round = round_widths().filter(|width| width.is_multiple_of(unit)).find(fits);
        let has_enough = |&width: &u64| steps(width).count() >= 30;
        steps(round.filter(has_enough).unwrap_or(narrowest))
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        if self.span.is_empty() {
            return 0;
        }
        self.span.end.div_ceil(self.width) - self.span.start / self.width
    }

    /// The step that holds `time`, or the nearest one.
    pub fn around(&self, time: u64) -> Range<u64> {
        let time = time.min(self.span.end.saturating_sub(1)).max(self.span.start);
        let start = time - time % self.width;
        start.max(self.span.start)..start.saturating_add(self.width).min(self.limit)
    }

    /// The step that holds the middle of `stretch`.
    pub fn holding(&self, stretch: &Range<u64>) -> Range<u64> {
        let end = stretch.end.min(self.span.end).max(stretch.start);
        self.around(stretch.start.midpoint(end))
    }

    /// The position of that step among them all.
    pub fn position(&self, stretch: &Range<u64>) -> usize {
        (self.holding(stretch).start / self.width - self.span.start / self.width) as usize
    }

    /// Where each starts, and where the last one ends.
    pub fn bounds(&self) -> Vec<u64> {
        self.iter().map(|step| step.start).chain(self.iter().last().map(|step| step.end)).collect()
    }

    /// All of them, in order.
    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        let first = self.span.start / self.width;
        (first..first + self.count()).map(|number| self.around(number * self.width))
    }
}

/// The width to add measures up in while it is not yet known how long a run will be. Whichever
/// round width it ends with is a multiple of every earlier one.
#[derive(Clone, Copy, Debug)]
pub struct RoundWidth {
    /// The width for now.
    pub width: u64,
    /// From this time on, [`Self::new`] may give a wider one.
    pub until: u64,
}

impl RoundWidth {
    /// The width for a run that has covered `span`, whose rows are at least `narrowest` wide.
    pub fn new(span: Range<u64>, narrowest: u64) -> Self {
        let until = |width: u64| (span.start / width + MOST_ROUND_STEPS).saturating_mul(width);
        let mut widths = round_widths().filter(|&width| width >= narrowest);
        let row_width = widths.find(|&width| until(width) >= span.end).unwrap_or(DAY);
        let divides_the_rest = |&width: &u64| {
            round_widths().all(|other| other < row_width || other.is_multiple_of(width))
        };
        let width = round_widths().filter(divides_the_rest).last().unwrap_or(1);
        Self { width, until: until(row_width) }
    }
}

/// From a microsecond up.
fn round_widths() -> impl Iterator<Item = u64> {
    let fractions = (3..9).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    let days = (0..18).map(|doublings| DAY << doublings);
    fractions.chain(CLOCK_WIDTHS.map(|seconds| seconds * SECOND)).chain(days)
}

/// Gives the share of a value that falls on `part` of `whole`. The shares of parts that make up
/// the whole add up to the value exactly.
pub fn shares(part: &Range<u64>, whole: &Range<u64>) -> impl Fn(u64) -> u64 + use<> {
    let [start, end, length] =
        [part.start, part.end, whole.end].map(|time| u128::from(time - whole.start));
    move |value| {
        let before = |time: u128| (u128::from(value) * time + length / 2) / length;
        (before(end) - before(start)) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_run_ends_with_30_to_100_round_steps_made_of_every_earlier_width() {
        for start in [0, 1_234_567_891] {
            let mut earlier = Vec::new();
            let mut length = 100_000;
            while length < 400 * DAY {
                let span = start..start + length;
                earlier.push(RoundWidth::new(span.clone(), 1).width);
                let steps = Steps::round(span, earlier[earlier.len() - 1]);
                assert!((30..=100).contains(&steps.count()), "{steps:?}");
                assert!(round_widths().any(|width| width == steps.width), "{steps:?}");
                assert!(earlier.iter().all(|&width| steps.width.is_multiple_of(width)));
                length += length / 37;
            }
        }
    }

    #[test]
    fn steps_of_an_odd_unit_are_multiples_of_it() {
        assert_eq!(Steps::round(0..3 * SECOND, 700_000_000).width, 700_000_000);
        assert_eq!(Steps::round(0..100 * SECOND, 700_000_000).width, 1_400_000_000);
    }

    #[test]
    fn the_first_and_last_step_end_with_a_window() {
        let steps = Steps { span: 15..33, width: 10, limit: 35 };
        assert_eq!(steps.iter().collect::<Vec<_>>(), [15..20, 20..30, 30..35]);
    }

    #[test]
    fn shares_add_up_and_a_single_count_goes_to_the_middle() {
        let of = |value| [5..10, 10..20, 20..22].map(|part| shares(&part, &(5..22))(value));
        assert_eq!([of(17), of(1), of(3)], [[5, 10, 2], [0, 1, 0], [1, 2, 0]]);
        assert_eq!(of(u64::MAX).iter().sum::<u64>(), u64::MAX);
    }
}
