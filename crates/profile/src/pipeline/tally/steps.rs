//! Divides a capture's time into steps, which widen as it grows.

use std::ops::Range;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::row::{TimeGrid, TimeStep};

/// The position of the step of measures whose time is not kept.
const UNTIMED: u32 = 0;

/// How finely rows keep the time of their measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resolution {
    /// The width of a step at first, in nanoseconds.
    pub width: u64,
    /// The width doubles whenever the capture would need more steps than this.
    pub max_steps: u32,
}

pub(super) struct TimeSteps {
    pub(super) grid: TimeGrid,
    max_steps: u32,
    steps: IndexSet<TimeStep, RandomState>,
    /// Measures come in time order, so most fall into the step of the one before.
    latest: (Range<u64>, u32),
}

impl TimeSteps {
    pub(super) fn new(resolution: Option<Resolution>, window: Option<Range<u64>>) -> Self {
        Self {
            grid: TimeGrid { width: resolution.map(|resolution| resolution.width.max(1)), window },
            max_steps: resolution.map_or(0, |resolution| resolution.max_steps).max(2),
            steps: IndexSet::from_iter([None]),
            latest: (0..0, UNTIMED),
        }
    }

    /// Whether steps must [widen](Self::widen) before they hold `time`.
    #[inline]
    pub(super) fn are_too_narrow(&self, time: u64) -> bool {
        self.grid
            .width
            .is_some_and(|width| u128::from(time) >= u128::from(width) * u128::from(self.max_steps))
    }

    /// Doubles the width until `time` fits, and returns the new position of each former step.
    pub(super) fn widen(&mut self, time: u64) -> Vec<u32> {
        while self.are_too_narrow(time)
            && let Some(width) = &mut self.grid.width
        {
            *width *= 2;
        }
        let former = std::mem::replace(&mut self.steps, IndexSet::from_iter([None]));
        self.latest = (0..0, UNTIMED);
        former.into_iter().map(|step| self.position(step.map(|step| step.start))).collect()
    }

    #[inline]
    pub(super) fn position(&mut self, time: Option<u64>) -> u32 {
        let keeps_times = self.grid.width.is_some() || self.grid.window.is_some();
        let Some(time) = time.filter(|_| keeps_times) else { return UNTIMED };
        if !self.latest.0.contains(&time) {
            let step = self.grid.step_around(time);
            self.latest = (step.clone(), self.steps.insert_full(Some(step)).0 as u32);
        }
        self.latest.1
    }

    pub(super) fn list(&self) -> Vec<TimeStep> {
        self.steps.iter().cloned().collect()
    }
}
