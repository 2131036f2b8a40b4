//! A profile's times: what they cover, and the steps that a report or a saved file has them in.

use std::ops::Range;
use std::sync::Arc;

use proftally_capture::Metric;
use proftally_track::{Interval, MAX_STEPS, Steps};

use crate::row::{Key, Row};
use crate::{Error, Profile};

impl Profile {
    /// The time from the first capture's start to the last one's end.
    pub fn span(&self) -> Range<u64> {
        let known = || self.spans.iter().flatten().filter(|span| !span.is_empty());
        let steps = || self.used_steps();
        let start = known().map(|span| span.start).min();
        let start = start.or_else(|| steps().map(|step| step.start).min()).unwrap_or(0);
        // A measure can lie at the very end, and a damaged capture may not know its end.
        let last_start = steps().map(|step| step.start.saturating_add(1)).max();
        start..known().map(|span| span.end).chain(last_start).max().unwrap_or(start)
    }

    /// The window that the pipeline kept apart.
    pub fn window(&self) -> Option<Range<u64>> {
        self.grid.window.clone()
    }

    /// The widest step that a capture's times were already rounded to.
    pub fn time_resolution(&self) -> Option<u64> {
        self.series.iter().filter_map(|series| series.time_resolution).max()
    }

    /// Whether some of its steps come from a saved profile, and cannot be divided.
    pub fn has_saved_steps(&self) -> bool {
        self.grid.has_saved_steps
    }

    /// The steps of [`crate::Settings::interval`], if that was set.
    pub fn rows_of_time(&self) -> Result<Option<Steps>, Error> {
        let span = self.span();
        let steps = match self.grid.interval {
            None => return Ok(None),
            Some(Interval::Fixed(width)) => Steps { span, width, limit: u64::MAX },
            Some(Interval::Round(_)) => {
                let kept = self.grid.width.unwrap_or(1) * self.grid.parts;
                let unit = match self.time_resolution() {
                    Some(resolution) if !kept.is_multiple_of(resolution) => resolution,
                    _ => kept,
                };
                Steps::round(span, unit)
            }
        };
        if steps.count() > MAX_STEPS {
            return Err(Error::TooManySteps);
        }
        Ok(Some(steps))
    }

    /// The narrowest steps that its times can be told in.
    pub fn finest_steps(&self) -> Steps {
        let (kept, resolution) = (self.grid.width.unwrap_or(1), self.time_resolution());
        let width = match resolution {
            Some(resolution) if self.grid.has_saved_steps || kept < resolution => resolution,
            _ => kept,
        };
        let span = self.span();
        // A saved file may claim any resolution.
        let narrowest = span.end.saturating_sub(span.start) / (2 * MAX_STEPS) + 1;
        Steps { span, width: width.max(narrowest), limit: u64::MAX }
    }

    /// The same entries, each in the one of `steps` that holds the middle of its own.
    pub fn in_steps(&self, steps: &Steps) -> Self {
        let mut profile = self.clone();
        for step in profile.steps.iter_mut().flatten() {
            *step = steps.holding(step);
        }
        profile.grid.row_width = Some(steps.width);
        profile
    }

    /// Whether [`Self::in_steps`] would move over a tenth of some step's time into a neighbour.
    pub fn straddles(&self, steps: &Steps) -> bool {
        self.used_steps().any(|own| {
            let row = steps.holding(own);
            let overhang = own.end.min(steps.span.end).saturating_sub(row.end);
            row.start.saturating_sub(own.start).max(overhang) > steps.width / 10
        })
    }

    /// The least window that holds `window` and cuts through no step.
    pub fn whole_steps_around(&self, window: &Range<u64>) -> Range<u64> {
        let mut steps: Vec<&Range<u64>> = self.steps.iter().flatten().collect();
        let mut wider = window.clone();
        // The steps of several captures can overlap, so one that is taken in may cut another.
        steps.sort_unstable_by_key(|step| step.start);
        for step in &steps {
            if step.start < wider.end {
                wider.end = wider.end.max(step.end);
            }
        }
        for step in steps.iter().rev() {
            if step.end > wider.start {
                wider.start = wider.start.min(step.start);
            }
        }
        wider
    }

    /// Takes a capture that has no times as one time step, which lasts from its start to its end.
    pub fn as_one_step(mut self) -> Self {
        let [Some(span)] = &self.spans[..] else { return self };
        if self.series.iter().any(|series| series.has_times) {
            return self;
        }
        // Periods that were meant to be equal differ by the recorder's delays.
        let length = (span.end - span.start).max(1);
        let last_digit = 10_u64.pow(length.ilog10().saturating_sub(1));
        let resolution = length.saturating_add(last_digit / 2) / last_digit * last_digit;
        self.steps.fill(Some(span.clone()));
        self.grid.has_saved_steps = true;
        for series in &mut self.series {
            (series.has_times, series.time_resolution) = (true, Some(resolution));
        }
        self
    }

    /// Adds what was live in `whole` before `start` as entries without a time, and drops the
    /// values that describe only a whole run.
    pub(super) fn carry_heap(&mut self, whole: &Self, start: u64) {
        for series in &mut self.series {
            series.metrics.retain(|it| !matches!(it, Metric::PeakBytes | Metric::Temporary));
        }
        let untimed = self.steps.len() as u32;
        let mut carried = Vec::new();
        for Row { key, values } in whole.rows.iter() {
            if whole.steps[key.step as usize].as_ref().is_some_and(|step| step.end <= start)
                && let Some(values) = values.live_heap()
            {
                carried.push(Row { key: Key { step: untimed, ..*key }, values });
            }
        }
        if !carried.is_empty() {
            self.steps.push(None);
            let mut rows = Arc::unwrap_or_clone(std::mem::take(&mut self.rows));
            rows.append(&mut carried);
            self.set_rows(Arc::new(rows));
        }
    }

    fn used_steps(&self) -> impl Iterator<Item = &Range<u64>> {
        let mut is_used = vec![false; self.steps.len()];
        for row in self.rows.iter() {
            is_used[row.key.step as usize] = true;
        }
        self.steps.iter().zip(is_used).filter_map(|(step, used)| step.as_ref().filter(|_| used))
    }
}
