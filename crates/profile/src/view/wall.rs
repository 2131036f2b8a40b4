//! Wall-clock time, in which each measure says what its thread was doing.

use proftally_capture::{Kind, Series, ThreadState, Unit};

use crate::{Profile, Selection};

/// Whether a series is of wall-clock time. Other profilers' have no states.
pub fn is_wall_clock(series: &Series) -> bool {
    series.name == "wall" && series.kind == Kind::Samples && series.unit == Unit::Nanoseconds
}

impl Selection<'_> {
    /// Whether it is wall-clock time with states. A measure is then a sample or a whole wait, so
    /// only weights compare, and counts do not.
    pub fn has_states(&self) -> bool {
        is_wall_clock(self.series()) && self.entries().all(|entry| entry.state().is_some())
    }
}

impl Profile {
    /// The measures whose state `test` accepts.
    pub fn with_states(&self, test: impl Fn(ThreadState) -> bool) -> Self {
        self.with_rows(|key| key.state.is_some_and(&test))
    }
}
