//! The tally stage: adds located measures up into rows.

mod levels;
mod rows;
mod scale;
mod steps;
mod stretch;

use std::collections::BTreeMap;
use std::sync::Arc;

use proftally_capture::{Measure, Metric, Series, SeriesId, WaitBucket};
use proftally_track::ThreadIndex;
pub use steps::Resolution;

use super::Settings;
use crate::row::{Key, Moment, Row};
use crate::values::Values;
use crate::{Error, Profile, Stack};
use rows::Rows;
use steps::TimeSteps;

/// What the earlier stages made of a measure.
#[derive(Clone, Copy)]
pub(super) struct Located {
    pub(super) thread: ThreadIndex,
    pub(super) labels: u32,
    pub(super) stack: Stack,
}

pub(super) struct Tally {
    /// Sorted by id. A row has its series' position here.
    series: Vec<SeriesTally>,
    rows: Rows,
    steps: TimeSteps,
    lost: BTreeMap<(SeriesId, ThreadIndex), u64>,
    moments: Option<Arc<Vec<Moment>>>,
    by_cpu: bool,
    /// See [`Settings::offset`].
    offset: u64,
}

struct SeriesTally {
    id: SeriesId,
    description: Option<Series>,
    total: Values,
}

impl Tally {
    pub(super) fn new(settings: &Settings<'_>) -> Self {
        Self {
            series: Vec::new(),
            rows: Rows::default(),
            steps: TimeSteps::new(settings),
            lost: BTreeMap::new(),
            moments: settings.timeline.then(Arc::default),
            by_cpu: settings.by_cpu,
            offset: settings.offset,
        }
    }

    pub(super) fn describe(&mut self, id: SeriesId, series: &Series) {
        let position = self.series_position(id);
        self.series[position as usize].description = Some(series.clone());
    }

    #[inline(always)]
    pub(super) fn add(&mut self, measure: &Measure<'_>, located: Located) {
        let time = measure.time.filter(|_| self.steps.keep_times());
        let time = time.map(|time| time.saturating_add(self.offset));
        if let Some(time) = time {
            if let Some(duration @ 1..) = measure.duration
                && let Some(end) = time.checked_add(duration)
            {
                return self.add_stretch(measure, located, time..end);
            }
            self.make_room_for(time);
        }
        let step = self.steps.position(time);
        self.add_in_step(measure, located, step);
    }

    /// Starts the steps anew for another window. Nothing with a time may have been added.
    pub(super) fn set_steps(&mut self, settings: &Settings<'_>) {
        self.steps = TimeSteps::new(settings);
    }

    /// When the step that holds `time` ends, if times are kept and it ever does.
    pub(super) fn end_of_step(&mut self, time: u64) -> Option<u64> {
        self.make_room_for(time);
        let end = self.steps.grid.step_around(time).end;
        (self.steps.keep_times() && end < u64::MAX).then_some(end)
    }

    #[inline(always)]
    fn add_in_step(&mut self, measure: &Measure<'_>, located: Located, step: u32) {
        let key = self.key(measure, located, step);
        let &Measure { count, weight, metrics, withdrawn, .. } = measure;
        if metrics.is_empty() && withdrawn.is_empty() && self.moments.is_none() {
            self.series[key.series as usize].total.add(count, weight, &[]);
            self.rows.add(key, count, weight);
        } else {
            self.add_with_details(key, measure);
        }
    }

    /// It is kept out of the loop over plain samples.
    #[inline(never)]
    fn add_with_details(&mut self, key: Key, measure: &Measure<'_>) {
        let &Measure { count, weight, metrics, withdrawn, .. } = measure;
        let total = &mut self.series[key.series as usize].total;
        total.add(count, weight, metrics);
        total.withdraw(withdrawn);
        let (row, values) = self.rows.get(key);
        values.add(count, weight, metrics);
        values.withdraw(withdrawn);
        // No timeline shows single allocations, of which there can be billions.
        if let (Some(moments), Some(time)) = (&mut self.moments, measure.time)
            && measure.size.is_none()
            && !only_updates(measure)
        {
            Arc::make_mut(moments).push(Moment {
                row,
                time: time.saturating_add(self.offset),
                weight,
            });
        }
    }

    pub(super) fn add_lost(&mut self, series: SeriesId, thread: ThreadIndex, count: u64) {
        let lost = self.lost.entry((series, thread)).or_default();
        *lost = lost.saturating_add(count);
    }

    /// The threads that have lost measures.
    pub(super) fn losers(&self) -> impl Iterator<Item = u32> {
        self.lost.keys().map(|&(_, ThreadIndex(thread))| thread)
    }

    /// Gives each of them another index of its own.
    pub(super) fn change_losers(&mut self, change: impl Fn(u32) -> u32) {
        for ((series, ThreadIndex(thread)), count) in std::mem::take(&mut self.lost) {
            self.add_lost(series, ThreadIndex(change(thread)), count);
        }
    }

    pub(super) fn rows(&mut self) -> Arc<Vec<Row>> {
        self.rows.share()
    }

    pub(super) fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// The sums over every series.
    pub(super) fn total(&self) -> Values {
        let mut total = Values::default();
        for series in &self.series {
            total.merge(&series.total);
        }
        total
    }

    /// Gives `profile`, which has its threads, the series, rows and losses up to now.
    pub(super) fn fill(&mut self, profile: &mut Profile) -> Result<(), Error> {
        if self.steps.are_too_many {
            return Err(Error::TooManySteps);
        }
        profile.set_rows(self.rows.share());
        profile.steps = self.steps.list();
        profile.grid = self.steps.grid.clone();
        profile.moments = self.moments.clone().unwrap_or_default();
        for SeriesTally { description, total, .. } in &self.series {
            let mut series = description.clone().expect("a source describes what it measures");
            if total.metric(Metric::CutStacks) > 0 && !series.metrics.contains(&Metric::CutStacks) {
                series.metrics.push(Metric::CutStacks);
            }
            profile.series.push(series);
        }
        for (&(id, thread), &count) in &self.lost {
            if let Ok(series) = self.series.binary_search_by_key(&id, |series| series.id) {
                profile.lost.insert((series as u32, thread.0), count);
            }
        }
        profile.check_overflow(self.series.iter().map(|series| &series.total))?;
        scale::scale_multiplexed(profile)
    }

    #[inline(always)]
    fn key(&mut self, measure: &Measure<'_>, located: Located, step: u32) -> Key {
        let longest = measure.metrics.iter().find(|(metric, _)| *metric == Metric::LongestWait);
        let cpu = if self.by_cpu { measure.cpu } else { None };
        Key {
            series: self.series_position(measure.series),
            thread: located.thread.0,
            labels: located.labels,
            step,
            stack: located.stack,
            size: measure.size.unwrap_or(0),
            has_size: measure.size.is_some(),
            cpu: cpu.and_then(|cpu| u16::try_from(cpu).ok()),
            state: measure.state,
            wait_bucket: WaitBucket::of(longest.map_or(0, |&(_, nanoseconds)| nanoseconds)),
        }
    }

    #[inline]
    pub(super) fn series_position(&mut self, id: SeriesId) -> u32 {
        // Most sources leave no gaps between their ids.
        if self.series.get(id.0 as usize).is_some_and(|series| series.id == id) {
            return id.0;
        }
        match self.series.binary_search_by_key(&id, |series| series.id) {
            Ok(position) => position as u32,
            Err(position) => self.insert_series(id, position as u32),
        }
    }

    #[cold]
    fn insert_series(&mut self, id: SeriesId, position: u32) -> u32 {
        if (position as usize) < self.series.len() {
            self.change_keys(|key| Key {
                series: if key.series >= position { key.series + 1 } else { key.series },
                ..key
            });
        }
        let series = SeriesTally { id, description: None, total: Values::default() };
        self.series.insert(position as usize, series);
        position
    }

    #[inline(always)]
    fn make_room_for(&mut self, time: u64) {
        if self.steps.are_too_narrow(time) {
            self.widen_steps(time);
        }
    }

    #[cold]
    fn widen_steps(&mut self, time: u64) {
        if let Some(steps) = self.steps.widen(time) {
            self.change_keys(|key| Key { step: steps[key.step as usize], ..key });
        }
    }

    #[cold]
    pub(super) fn change_keys(&mut self, change: impl Fn(Key) -> Key) {
        let positions = self.rows.change_keys(change);
        if let Some(moments) = &mut self.moments {
            for moment in Arc::make_mut(moments) {
                moment.row = positions[moment.row as usize];
            }
        }
    }
}

/// Whether a measure only corrects an earlier one, as when an open wait has lasted longer.
fn only_updates(measure: &Measure<'_>) -> bool {
    let is_update = !measure.withdrawn.is_empty() || !measure.metrics.is_empty();
    let starts_nothing =
        |&(metric, value): &(Metric, u64)| metric == Metric::OpenTime || value == 0;
    measure.count == 0 && is_update && measure.metrics.iter().all(starts_nothing)
}
