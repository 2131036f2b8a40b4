//! Narrower profiles, which share the tables of the whole one and say what they left out.

use std::ops::Range;
use std::sync::Arc;

use crate::row::{Key, Moment};
use crate::{Error, NameTest, Profile, Thread};

impl Profile {
    /// The measures in these nanoseconds since the capture's start, and those that have no time.
    ///
    /// Both ends must be ends of time steps, as those of [`crate::Settings::window`] are.
    pub fn within(&self, window: &Range<u64>) -> Result<Self, Error> {
        let mut is_kept = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            let Some(step) = step else {
                is_kept.push(true);
                continue;
            };
            let is_inside = window.start <= step.start && step.end <= window.end;
            if !is_inside && step.start < window.end && window.start < step.end {
                return Err(Error::WindowInsideStep(step.clone()));
            }
            is_kept.push(is_inside);
        }
        let mut narrower = self.with_rows(|key| is_kept[key.step as usize]);
        narrower.carry_heap(self, window.start);
        for span in narrower.spans.iter_mut().flatten() {
            *span = span.start.max(window.start)..span.end.min(window.end);
        }
        Ok(narrower)
    }

    /// The threads that `test` accepts. Losses of no known thread stay.
    pub fn with_threads(&self, test: impl Fn(&Thread) -> bool) -> Self {
        let is_kept: Vec<bool> = self.threads.iter().map(test).collect();
        let mut narrower = self.with_rows(|key| is_kept[key.thread as usize]);
        narrower.lost.retain(|&(_, thread), _| {
            is_kept[thread as usize] || self.threads[thread as usize].tid.is_none()
        });
        narrower
    }

    /// The stacks that pass through a matching function, inlined or not.
    pub fn focused_on(&self, test: NameTest<'_>) -> Self {
        let passes_through = self.stack_test(test);
        self.with_rows(passes_through)
    }

    /// The stacks that pass through no matching function, inlined or not.
    pub fn ignoring(&self, test: NameTest<'_>) -> Self {
        let passes_through = self.stack_test(test);
        self.with_rows(|key| !passes_through(key))
    }

    /// The series at the positions that `test` accepts. They are numbered anew.
    pub fn with_series(&self, test: impl Fn(usize) -> bool) -> Self {
        let mut kept = Vec::new();
        let mut positions = vec![None; self.series.len()];
        for (position, series) in self.series.iter().enumerate() {
            if test(position) {
                positions[position] = Some(kept.len() as u32);
                kept.push(series.clone());
            }
        }
        let moved = |series: u32| positions[series as usize];
        let mut narrower = self.with_rows(|key| moved(key.series).is_some());
        if narrower.rows.iter().any(|row| moved(row.key.series) != Some(row.key.series)) {
            let mut rows = Arc::unwrap_or_clone(std::mem::take(&mut narrower.rows));
            for row in &mut rows {
                row.key.series = moved(row.key.series).unwrap_or_default();
            }
            narrower.set_rows(Arc::new(rows));
        }
        narrower.series = kept;
        narrower.standouts.retain_mut(|it| moved(it.series).map(|new| it.series = new).is_some());
        narrower.lost = (self.lost.iter())
            .filter_map(|(&(series, thread), &count)| Some(((moved(series)?, thread), count)))
            .collect();
        narrower.left_out = (self.left_out.iter())
            .filter_map(|(&series, &sums)| Some((moved(series)?, sums)))
            .collect();
        narrower
    }

    fn stack_test(&self, test: NameTest<'_>) -> impl Fn(&Key) -> bool {
        let mut matches = Vec::with_capacity(self.locations.len());
        for location in self.locations.iter() {
            matches.push(location.frames.iter().any(|frame| self.is_match(test, &frame.function)));
        }
        move |key| self.stacks.locations(key.stack).any(|location| matches[location as usize])
    }

    pub(super) fn with_rows(&self, test: impl Fn(&Key) -> bool) -> Self {
        let mut narrower = self.clone();
        if self.rows.iter().all(|row| test(&row.key)) {
            narrower.set_rows(Arc::clone(&self.rows));
            return narrower;
        }
        let mut rows = Vec::new();
        let mut positions = vec![None; self.rows.len()];
        for (row, position) in self.rows.iter().zip(&mut positions) {
            if test(&row.key) {
                *position = Some(rows.len() as u32);
                rows.push(row.clone());
            } else {
                let (count, weight) = narrower.left_out.entry(row.key.series).or_default();
                *count += row.values.count;
                *weight += row.values.weight;
            }
        }
        narrower.set_rows(Arc::new(rows));
        let moved =
            |moment: &Moment| Some(Moment { row: positions[moment.row as usize]?, ..*moment });
        narrower.moments = Arc::new(self.moments.iter().filter_map(moved).collect());
        narrower
    }
}
