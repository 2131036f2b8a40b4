//! What one row held over time, and how it grew.

use std::ops::Range;

use proftally_profile::export::Quantity;
use proftally_profile::{Entry, Selection};
use proftally_track::Steps;

use super::line::Line;
use crate::errors::{self, Sampling};

/// A trend must be this many times what chance explains.
const DEVIATIONS: f64 = 3.0;
/// Fewer readings show no trend, and none of them can be spared.
const FEWEST_READINGS: usize = 6;
/// A row rose once if it gained at most one part in so many at other times.
const BESIDE_A_STEP: i128 = 20;
/// A final fall is a cleanup if it frees one part in so many of the heap,
const LEAST_CLEANUP: i128 = 10;
/// and takes at most one part in so many of the run.
const LONGEST_CLEANUP: usize = 4;

/// Where a row's live bytes are heading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trend {
    Rising,
    /// It rises, but at under half its earlier pace, as a cache does that is nearly full.
    Slowing,
    /// It gained nearly all at one moment, as something does that is set up at its first use.
    Stepped,
    Level,
    Falling,
}

impl Trend {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Rising => "rising",
            Self::Slowing => "slowing",
            Self::Stepped => "stepped",
            Self::Level => "level",
            Self::Falling => "falling",
        }
    }
}

/// How a row fared in a stretch of time.
pub(super) struct Growth {
    pub(super) live_bytes: i128,
    pub(super) live_blocks: i128,
    pub(super) growth_bytes: i128,
    pub(super) per_second: Option<i128>,
    /// How far sampling may have moved that, in 95 of 100 runs.
    pub(super) error: Option<u64>,
    pub(super) trend: Option<Trend>,
}

/// The end of a run in which the heap only falls. A program that ends frees what it has gathered,
/// which says nothing of how it ran.
#[derive(Clone, Copy)]
pub(super) struct Cleanup {
    /// The steps before it.
    after_steps: usize,
    pub(super) nanoseconds: u64,
    pub(super) freed_bytes: i128,
}

/// What a row holds at one moment. It is also what a step adds to that.
#[derive(Clone, Copy, Default)]
struct Level {
    bytes: i128,
    blocks: i128,
    /// How the live bytes would vary if each block were there by chance.
    held: Variance,
    /// The same for all that was allocated or freed up to then.
    moved: Variance,
}

/// In square bytes.
#[derive(Clone, Copy, Default)]
struct Variance {
    /// From which blocks there are, and from which of them were picked.
    all: f64,
    of_sampling: f64,
}

/// A row's level at the start, and at the end of each step.
pub(super) struct History<'a> {
    steps: &'a Steps,
    /// By the number of steps that have passed. The first has 0, and a level holds until the next.
    levels: Vec<(usize, Level)>,
    sampling: Option<Sampling>,
    is_estimate: bool,
}

impl<'a> History<'a> {
    /// Entries without a time were live before the start.
    pub(super) fn of(row: &Selection<'_>, steps: &'a Steps) -> Self {
        let sampling = Sampling::of(row.series());
        let passed = |entry: Entry<'_>| entry.time_step().map_or(0, |it| steps.position(&it) + 1);
        let mut entries: Vec<_> = row.entries().map(|entry| (passed(entry), entry)).collect();
        entries.sort_by_key(|&(passed, _)| passed);
        let (mut levels, mut level) = (vec![(0, Level::default())], Level::default());
        for (passed, entry) in entries {
            level.add(entry, sampling);
            match levels.last_mut() {
                Some(last) if last.0 == passed => last.1 = level,
                _ => levels.push((passed, level)),
            }
        }
        Self { steps, levels, sampling, is_estimate: row.series().estimated }
    }

    /// Ask it of the whole heap.
    pub(super) fn cleanup(&self) -> Option<Cleanup> {
        let (last, bytes) = (self.steps.count() as usize, |passed| self.level(passed).bytes);
        let mut start = last;
        for passed in (0..last).rev().take_while(|&passed| bytes(passed) >= bytes(passed + 1)) {
            if bytes(passed) > bytes(start) {
                start = passed;
            }
        }
        let freed_bytes = bytes(start) - bytes(last);
        let is_cleanup = freed_bytes > bytes(start) / LEAST_CLEANUP
            && last - start <= last / LONGEST_CLEANUP
            && start >= 2 * FEWEST_READINGS;
        // The last reading before the fall may already lack a part.
        is_cleanup.then(|| Cleanup {
            after_steps: start - 1,
            nanoseconds: self.time_after(last) - self.time_after(start - 1),
            freed_bytes,
        })
    }

    /// The slope and the trend leave the cleanup out.
    pub(super) fn growth(&self, time: &Range<u64>, cleanup: Option<Cleanup>) -> Growth {
        let [first, last] = [time.start, time.end].map(|time| self.steps_until(time));
        let (before, after) = (self.level(first), self.level(last));
        let end = cleanup.map_or(last, |cleanup| cleanup.after_steps);
        let mut half = first + (end - first) / 2..end;
        // The last step is short, and may hold a cleanup that is too small to be noticed.
        if end as u64 == self.steps.count() && half.len() >= FEWEST_READINGS {
            half.end -= 1;
        }
        let readings: Vec<(u64, i128)> = (half.start..=half.end)
            .map(|passed| (self.time_after(passed), self.level(passed).bytes))
            .collect();
        let (line, chance) = (Line::fit(&readings), self.variance_of_change(&half));
        Growth {
            live_bytes: after.bytes,
            live_blocks: after.blocks,
            growth_bytes: after.bytes - before.bytes,
            per_second: line.map(|line| line.slope.round() as i128),
            error: line.zip(self.sampling).map(|(line, sampling)| {
                // The line through a random walk varies by 6/5 of what its ends do.
                let bytes = sampling.error_of_bytes(1.2 * chance.of_sampling);
                (bytes as f64 / line.seconds).round() as u64
            }),
            trend: match line.and_then(|line| self.trend(line, &readings, chance.all.sqrt())) {
                Some(Trend::Rising | Trend::Slowing) if self.rose_once(first..half.end) => {
                    Some(Trend::Stepped)
                }
                trend => trend,
            },
        }
    }

    /// One burst can reach into a second step.
    fn rose_once(&self, steps: Range<usize>) -> bool {
        let gain = |passed| (self.level(passed + 1).bytes - self.level(passed).bytes).max(0);
        let gains: Vec<i128> = steps.map(gain).collect();
        let all: i128 = gains.iter().sum();
        gains.windows(2).any(|pair| all - pair[0] - pair[1] <= all / BESIDE_A_STEP)
    }

    fn trend(&self, line: Line, readings: &[(u64, i128)], chance: f64) -> Option<Trend> {
        if readings.len() < FEWEST_READINGS {
            return None;
        }
        let noise = DEVIATIONS * chance.max(line.scatter);
        let middle = readings.len() / 2;
        let (earlier, later) = (Line::fit(&readings[..=middle])?, Line::fit(&readings[middle..])?);
        let shortfall = (earlier.slope / 2.0 - later.slope) * later.seconds;
        Some(if line.rise() > noise {
            if shortfall > chance { Trend::Slowing } else { Trend::Rising }
        } else if !self.is_estimate && only_rises(readings) {
            Trend::Rising
        } else if line.rise() < -noise {
            Trend::Falling
        } else {
            Trend::Level
        })
    }

    /// Chance moves a level by no more than the blocks that came and went, nor than those at both
    /// ends.
    fn variance_of_change(&self, steps: &Range<usize>) -> Variance {
        let (before, after) = (self.level(steps.start), self.level(steps.end));
        let least = |part: fn(Variance) -> f64| {
            let of_ends = part(before.held).abs() + part(after.held).abs();
            of_ends.min(part(after.moved) - part(before.moved))
        };
        Variance { all: least(|it| it.all), of_sampling: least(|it| it.of_sampling) }
    }

    fn level(&self, passed: usize) -> Level {
        self.levels[self.levels.partition_point(|&(since, _)| since <= passed) - 1].1
    }

    /// How many steps have ended by `time`, to the nearest.
    fn steps_until(&self, time: u64) -> usize {
        let Steps { span, width, .. } = self.steps;
        if time <= span.start {
            0
        } else if time >= span.end {
            self.steps.count() as usize
        } else {
            (time.saturating_add(width / 2) / width - span.start / width) as usize
        }
    }

    fn time_after(&self, passed: usize) -> u64 {
        let Steps { span, width, .. } = self.steps;
        let end = (span.start / width + passed as u64).saturating_mul(*width);
        end.min(span.end).max(span.start)
    }
}

/// This finds a few large blocks, such as a vector that doubles. The first and the last reading
/// may have caught a block that is always replaced at once.
fn only_rises(readings: &[(u64, i128)]) -> bool {
    readings.is_sorted_by_key(|&(_, bytes)| bytes) && readings[1].1 < readings[readings.len() - 2].1
}

impl Level {
    fn add(&mut self, entry: Entry<'_>, sampling: Option<Sampling>) {
        let change = Quantity::LiveBytes.net(entry);
        self.bytes += change;
        self.blocks += Quantity::LiveBlocks.net(entry);
        let sampling = sampling.filter(|_| !errors::is_mapping(entry));
        let unpicked = sampling.map_or(0.0, |sampling| sampling.unpicked_bytes(entry));
        let each = entry.size().unwrap_or(0) as f64 + unpicked;
        let allocated_and_freed = (2 * i128::from(entry.weight()) - change).abs();
        for (variance, bytes) in [(&mut self.held, change), (&mut self.moved, allocated_and_freed)]
        {
            variance.all += bytes as f64 * each;
            variance.of_sampling += bytes as f64 * unpicked;
        }
    }
}
