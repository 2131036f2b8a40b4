//! Joins the profiles of several captures.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use proftally_capture::{Metric, Series};

use crate::row::{Key, Moment, Row, TimeStep};
use crate::stacks::StackInterner;
use crate::values::{LEVELS, Values};
use crate::{Error, Image, LabelSet, Location, Profile, Thread};

/// The position that all periods have among the inputs. A thread goes on from one to the next, and
/// its origin still tells the recordings apart.
const PERIODS: u32 = u32::MAX;

/// Joins profiles. Code is matched by image and offset; threads of two captures stay apart.
#[derive(Default)]
pub struct Merger {
    /// A lone profile is handed back as it came.
    first: Option<Profile>,
    inputs: u32,
    merged: Profile,
    /// Two inputs are periods of one recording.
    has_sequels: bool,
    rows: IndexMap<Key, Values, RandomState>,
    threads: IndexSet<Thread, RandomState>,
    images: IndexSet<Image, RandomState>,
    locations: IndexSet<Location, RandomState>,
    label_sets: IndexSet<LabelSet, RandomState>,
    steps: IndexSet<TimeStep, RandomState>,
    stacks: StackInterner,
}

impl Merger {
    /// Adds a profile that has not been filtered.
    pub fn add(&mut self, profile: Profile) {
        if self.inputs == 0 && self.first.is_none() {
            self.first = Some(profile);
            return;
        }
        if let Some(first) = self.first.take() {
            self.absorb(first);
        }
        self.absorb(profile);
    }

    /// The profile of them all.
    pub fn finish(mut self) -> Result<Profile, Error> {
        if let Some(only) = self.first {
            return Ok(only);
        }
        let mut merged = self.merged;
        if self.has_sequels {
            for series in &mut merged.series {
                series.metrics.retain(|metric| !LEVELS.contains(metric));
            }
            self.rows.values_mut().for_each(Values::drop_levels);
        }
        let rows = self.rows.into_iter().map(|(key, values)| Row { key, values });
        merged.set_rows(Arc::new(rows.collect()));
        merged.threads = Arc::new(self.threads.into_iter().collect());
        merged.images = self.images.into_iter().collect();
        merged.locations = Arc::new(self.locations.into_iter().collect());
        merged.stacks = self.stacks.stacks();
        merged.label_sets = Arc::new(self.label_sets.into_iter().collect());
        merged.steps = self.steps.into_iter().collect();
        if merged.grid.width.is_some() && merged.grid.interval.is_none() {
            // The steps of a long capture have widened further than those of a short one.
            for step in merged.steps.iter_mut().flatten() {
                *step = merged.grid.step_around(step.start);
            }
        }
        merged.check_overflow(&merged.totals())?;
        Ok(merged)
    }

    fn absorb(&mut self, other: Profile) {
        let input = if other.periods_of.is_empty() { self.inputs } else { PERIODS };
        for recording in other.periods_of {
            self.has_sequels |= !self.merged.periods_of.insert(recording);
        }
        self.inputs += 1;
        let series = self.match_series(other.series);
        let threads = Arc::unwrap_or_clone(other.threads);
        let threads =
            intern(&mut self.threads, threads.into_iter().map(|thread| Thread { input, ..thread }));
        let label_sets = intern(&mut self.label_sets, Arc::unwrap_or_clone(other.label_sets));
        let steps = intern(&mut self.steps, other.steps);
        let images = intern(&mut self.images, other.images);
        let mut locations = Arc::unwrap_or_clone(other.locations);
        for location in &mut locations {
            location.image = location.image.map(|image| images[image as usize]);
        }
        let locations = intern(&mut self.locations, locations);

        let mut stack: Vec<u32> = Vec::new();
        let mut rows: Vec<u32> = Vec::with_capacity(other.rows.len());
        for Row { key, values } in other.rows.iter() {
            stack.clear();
            stack.extend(other.stacks.locations(key.stack).map(|old| locations[old as usize]));
            let entry = self.rows.entry(Key {
                series: series[key.series as usize],
                thread: threads[key.thread as usize],
                labels: label_sets[key.labels as usize],
                step: steps[key.step as usize],
                stack: self.stacks.intern(&stack),
                ..*key
            });
            rows.push(entry.index() as u32);
            entry.or_default().merge(values);
        }

        let merged = &mut self.merged;
        let has_saved_steps = merged.grid.has_saved_steps || other.grid.has_saved_steps;
        if merged.spans.is_empty() || other.grid.width > merged.grid.width {
            merged.grid = other.grid;
        }
        merged.grid.has_saved_steps = has_saved_steps;
        merged.blocked_elsewhere = match (merged.blocked_elsewhere, other.blocked_elsewhere) {
            (_, first) if self.inputs == 1 => first,
            (Some(earlier), Some(blocked)) => Some(earlier.saturating_add(blocked)),
            _ => None,
        };
        merged.is_partial |= other.is_partial;
        merged.spans.extend(other.spans);
        merged.wall_start = merged.wall_start.into_iter().chain(other.wall_start).min();
        for ((old, thread), count) in other.lost {
            let key = (series[old as usize], threads[thread as usize]);
            let lost = merged.lost.entry(key).or_default();
            *lost = lost.saturating_add(count);
        }
        for (image, why) in other.why_unknown {
            merged.why_unknown.insert(images[image as usize], why);
        }
        let moments =
            other.moments.iter().map(|old| Moment { row: rows[old.row as usize], ..*old });
        Arc::make_mut(&mut merged.moments).extend(moments);
    }

    /// Where each series goes. Two of one name in the same capture stay apart.
    fn match_series(&mut self, others: Vec<Series>) -> Vec<u32> {
        let identity =
            |series: &Series| (series.name.clone(), series.kind, series.unit, series.live_only);
        let known = &mut self.merged.series;
        // The positions that are still free for each identity, the first one last.
        let mut free: HashMap<_, Vec<usize>> = HashMap::default();
        for (position, series) in known.iter().enumerate().rev() {
            free.entry(identity(series)).or_default().push(position);
        }
        let mut positions = Vec::new();
        for other in others {
            if let Some(position) = free.get_mut(&identity(&other)).and_then(Vec::pop) {
                keep_common(&mut known[position], &other);
                positions.push(position as u32);
            } else {
                positions.push(known.len() as u32);
                known.push(other);
            }
        }
        positions
    }
}

/// A merged series claims only what both parts do. Peaks happened at different moments.
fn keep_common(series: &mut Series, other: &Series) {
    let has_cuts =
        series.metrics.contains(&Metric::CutStacks) || other.metrics.contains(&Metric::CutStacks);
    series.metrics.retain(|metric| {
        other.metrics.contains(metric) && !matches!(metric, Metric::PeakBytes | Metric::CutStacks)
    });
    if has_cuts {
        series.metrics.push(Metric::CutStacks);
    }
    series.period = series.period.filter(|_| series.period == other.period);
    series.frequency = series.frequency.filter(|_| series.frequency == other.frequency);
    series.has_times &= other.has_times;
    series.time_resolution = series.time_resolution.max(other.time_resolution);
    series.has_stacks &= other.has_stacks;
    series.estimated |= other.estimated;
    series.is_exhaustive &= other.is_exhaustive;
    series.lacks_counts |= other.lacks_counts;
    series.mean_sizes |= other.mean_sizes;
}

/// The position of each item in `set`.
fn intern<T: Hash + Eq>(
    set: &mut IndexSet<T, RandomState>,
    items: impl IntoIterator<Item = T>,
) -> Vec<u32> {
    items.into_iter().map(|item| set.insert_full(item).0 as u32).collect()
}
