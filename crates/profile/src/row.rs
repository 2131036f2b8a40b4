//! A row of a profile: what its measures share, and their sums.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use proftally_capture::{ThreadState, WaitBucket};
use proftally_track::Interval;

use crate::stacks::Stack;
use crate::values::Values;

#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub(crate) key: Key,
    pub(crate) values: Values,
}

/// What measures must share to be added up. `series`, `thread`, `labels` and `step` index the
/// profile's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    pub(crate) series: u32,
    pub(crate) thread: u32,
    pub(crate) labels: u32,
    pub(crate) step: u32,
    pub(crate) stack: Stack,
    /// It is 0 unless `has_size`. An `Option` would make every row 8 bytes larger.
    pub(crate) size: u64,
    pub(crate) has_size: bool,
    pub(crate) cpu: Option<u16>,
    pub(crate) state: Option<ThreadState>,
    /// The bucket of the longest wait, which keeps percentiles close.
    pub(crate) wait_bucket: WaitBucket,
}

impl Key {
    /// The size of each allocation.
    pub(crate) fn size(&self) -> Option<u64> {
        self.has_size.then_some(self.size)
    }
}

/// A key is hashed for every record, so it goes in as two wide words rather than field by field.
impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let wide = |high: u64, low: u64| u128::from(high) << 64 | u128::from(low);
        let cpu_and_bucket =
            u32::from(self.cpu.unwrap_or(0)) << 16 | u32::from(self.wait_bucket.number());
        let series_and_step = self.series ^ self.step.rotate_left(16);
        hasher.write_u128(wide(pair(self.thread, self.labels), self.stack.bits()));
        hasher.write_u128(wide(pair(series_and_step, cpu_and_bucket), self.size));
    }
}

/// Nanoseconds since the capture's start. It is `None` for measures whose time is not kept.
pub(crate) type TimeStep = Option<Range<u64>>;

/// Where time steps begin and end.
#[derive(Clone, Debug, Default)]
pub(crate) struct TimeGrid {
    /// Steps end at the multiples of this many nanoseconds.
    pub(crate) width: Option<u64>,
    /// Steps also end at both ends of this window, so that it can be cut out exactly.
    pub(crate) window: Option<Range<u64>>,
    /// The rows that the steps are kept for.
    pub(crate) interval: Option<Interval>,
    /// The narrowest such row has this many steps.
    pub(crate) parts: u64,
    /// Some steps came ready-made from a saved profile.
    pub(crate) has_saved_steps: bool,
    /// The steps have become the rows of this width, which a saved profile keeps.
    pub(crate) row_width: Option<u64>,
}

impl TimeGrid {
    pub(crate) fn step_around(&self, time: u64) -> Range<u64> {
        let mut step = 0..u64::MAX;
        // A round width is chosen for the window, and may be far too fine for the rest.
        let is_outside = self.window.as_ref().is_some_and(|window| !window.contains(&time));
        let is_round = matches!(self.interval, Some(Interval::Round(_)));
        if let Some(width) = self.width.filter(|_| !(is_round && is_outside)) {
            step.start = time - time % width;
            step.end = step.start.saturating_add(width);
        }
        for edge in self.window.iter().flat_map(|window| [window.start, window.end]) {
            if edge <= time {
                step.start = step.start.max(edge);
            } else {
                step.end = step.end.min(edge);
            }
        }
        step
    }
}

/// One measure, kept for a timeline.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub(crate) row: u32,
    pub(crate) time: u64,
    pub(crate) weight: u64,
}
