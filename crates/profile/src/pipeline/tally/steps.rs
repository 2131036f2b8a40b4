//! Divides a capture's time into steps, which widen as it grows.

use std::ops::Range;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use proftally_track::{Interval, MAX_STEPS, RoundWidth};

use crate::Settings;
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

#[derive(Clone, Copy)]
enum Widening {
    Never,
    Doubling { max_steps: u64 },
    Round { narrowest: u64 },
}

pub(super) struct TimeSteps {
    pub(super) grid: TimeGrid,
    widening: Widening,
    /// The times that the present width is too narrow for.
    too_late: Range<u64>,
    steps: IndexSet<TimeStep, RandomState>,
    /// Measures come in time order, so most fall into the step of the one before.
    latest: (Range<u64>, u32),
    /// There would have been more than [`MAX_STEPS`], so times are no longer kept.
    pub(super) are_too_many: bool,
}

impl TimeSteps {
    pub(super) fn new(settings: &Settings<'_>) -> Self {
        let parts = if settings.halves_steps { 2 } else { 1 };
        let (width, widening) = match (settings.interval, settings.resolution) {
            (Some(Interval::Fixed(width)), _) => (Some(width / parts), Widening::Never),
            (Some(Interval::Round(narrowest)), _) => (None, Widening::Round { narrowest }),
            (None, Some(Resolution { width, max_steps })) => {
                (Some(width), Widening::Doubling { max_steps: max_steps.max(2).into() })
            }
            (None, None) => (None, Widening::Never),
        };
        let grid = TimeGrid {
            width: width.map(|width| width.max(1)),
            window: settings.window.clone(),
            interval: settings.interval,
            parts,
            has_saved_steps: false,
            row_width: None,
        };
        let mut steps = Self {
            grid,
            widening,
            too_late: 0..0,
            steps: IndexSet::from_iter([None]),
            latest: (0..0, UNTIMED),
            are_too_many: false,
        };
        steps.fit(0);
        steps
    }

    #[inline]
    pub(super) fn keep_times(&self) -> bool {
        (self.grid.width.is_some() || self.grid.window.is_some()) && !self.are_too_many
    }

    /// Whether steps must [widen](Self::widen) before they hold `time`.
    #[inline]
    pub(super) fn are_too_narrow(&self, time: u64) -> bool {
        self.too_late.contains(&time)
    }

    /// Widens the steps until `time` fits. If that changed them, it returns the new position of
    /// each former step.
    pub(super) fn widen(&mut self, time: u64) -> Option<Vec<u32>> {
        let former_width = self.grid.width;
        self.fit(time);
        if self.grid.width == former_width {
            return None;
        }
        let former = std::mem::replace(&mut self.steps, IndexSet::from_iter([None]));
        self.latest = (0..0, UNTIMED);
        Some(former.into_iter().map(|step| self.position(step.map(|step| step.start))).collect())
    }

    fn fit(&mut self, time: u64) {
        match (self.widening, &mut self.grid.width) {
            (Widening::Doubling { max_steps }, Some(width)) => {
                while time / *width >= max_steps {
                    *width *= 2;
                }
                self.too_late = width.saturating_mul(max_steps)..u64::MAX;
            }
            (Widening::Round { narrowest }, width) => {
                let window = self.grid.window.clone().unwrap_or(0..u64::MAX);
                let round = RoundWidth::new(window.start..time.saturating_add(1), narrowest);
                *width = Some(round.width / self.grid.parts);
                self.too_late = round.until.max(time.saturating_add(1))..window.end;
            }
            _ => {}
        }
    }

    /// Keeps the present width for good, since steps come ready-made.
    pub(super) fn stop_widening(&mut self) {
        (self.widening, self.too_late) = (Widening::Never, 0..0);
        self.grid.has_saved_steps = true;
    }

    #[inline]
    pub(super) fn position(&mut self, time: Option<u64>) -> u32 {
        let Some(time) = time.filter(|_| self.keep_times()) else { return UNTIMED };
        if !self.latest.0.contains(&time) {
            let step = self.grid.step_around(time);
            self.latest = (step.clone(), self.position_of(step));
        }
        self.latest.1
    }

    /// The position of exactly this step.
    pub(super) fn position_of(&mut self, step: Range<u64>) -> u32 {
        self.are_too_many |= self.steps.len() as u64 > MAX_STEPS * self.grid.parts;
        self.steps.insert_full(Some(step)).0 as u32
    }

    pub(super) fn list(&self) -> Vec<TimeStep> {
        self.steps.iter().cloned().collect()
    }
}
