//! Turns a capture's times into those of the monotonic clock, which jitdumps use.

use proftally_capture::Measure;
use proftally_symbols::During;

#[derive(Default)]
pub(super) struct Clock {
    /// Time 0 of the capture or of the present period. `None` if it is on another clock.
    pub(super) start: Option<u64>,
    pub(super) latest_checkpoint: u64,
}

impl Clock {
    /// A period ends at a checkpoint, and the next starts there.
    pub(super) fn end_period(&mut self) {
        let length = std::mem::take(&mut self.latest_checkpoint);
        self.start = self.start.map(|start| start.saturating_add(length));
    }

    /// When the measure's stack was taken.
    pub(super) fn time_of(&self, measure: &Measure<'_>) -> During {
        let (Some(start), Some(time)) = (self.start, measure.time) else { return During::ALWAYS };
        let first = start.saturating_add(time);
        During { first, last: first.saturating_add(measure.duration.unwrap_or(0)) }
    }
}
