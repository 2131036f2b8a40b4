//! Joins the profiles of several captures.

use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use proftally_capture::{Metric, Series};

use crate::model::{Key, LabelSet, Moment, Row};
use crate::values::Values;
use crate::{Error, Image, Location, Profile, Thread};

/// Joins profiles. Code is matched by image and offset; threads of two captures stay apart.
#[derive(Default)]
pub struct Merger {
    /// A lone profile is handed back as it came.
    first: Option<Profile>,
    inputs: u32,
    merged: Profile,
    rows: IndexMap<Key, Values, RandomState>,
    threads: IndexSet<Thread, RandomState>,
    images: IndexSet<Image, RandomState>,
    locations: IndexSet<Location, RandomState>,
    label_sets: IndexSet<LabelSet, RandomState>,
}

impl Merger {
    /// Adds a profile that has not been filtered.
    pub fn add(&mut self, profile: Profile) {
        if self.inputs == 0 && self.first.is_none() {
            self.first = Some(profile);
        } else {
            self.first.take().into_iter().chain([profile]).for_each(|it| self.absorb(it));
        }
    }

    /// The profile of them all.
    pub fn finish(self) -> Result<Profile, Error> {
        if let Some(only) = self.first {
            return Ok(only);
        }
        let merged = Profile {
            rows: self.rows.into_iter().map(|(key, values)| Row { key, values }).collect(),
            threads: self.threads.into_iter().collect(),
            images: self.images.into_iter().collect(),
            locations: self.locations.into_iter().collect(),
            label_sets: self.label_sets.into_iter().collect(),
            ..self.merged
        };
        merged.checked()
    }

    fn absorb(&mut self, other: Profile) {
        self.add_times(&other);
        self.merged.is_partial |= other.is_partial;
        let input = self.inputs;
        self.inputs += 1;
        let series = self.match_series(other.series);
        let threads = other.threads.into_iter().map(|thread| Thread { input, ..thread });
        let threads = intern(&mut self.threads, threads);
        let label_sets = intern(&mut self.label_sets, other.label_sets);
        let images = intern(&mut self.images, other.images);
        let moved = |it: Location| Location { image: it.image.map(|i| images[i as usize]), ..it };
        let locations = intern(&mut self.locations, other.locations.into_iter().map(moved));

        let mut stack: Vec<u32> = Vec::new();
        let mut rows: Vec<u32> = Vec::with_capacity(other.rows.len());
        for Row { key, values } in other.rows {
            stack.clear();
            stack.extend(other.stacks.locations(key.stack).map(|it| locations[it as usize]));
            let entry = self.rows.entry(Key {
                series: series[key.series as usize],
                thread: threads[key.thread as usize],
                labels: label_sets[key.labels as usize],
                stack: self.merged.stacks.intern(&stack),
                ..key
            });
            rows.push(entry.index() as u32);
            entry.or_default().merge(&values);
        }

        let merged = &mut self.merged;
        for ((old, thread), count) in other.lost {
            let key = (series[old as usize], threads[thread as usize]);
            let lost = merged.lost.entry(key).or_default();
            *lost = lost.saturating_add(count);
        }
        let reasons = other.why_unknown.into_iter();
        merged.why_unknown.extend(reasons.map(|(image, why)| (images[image as usize], why)));
        let moments = other.moments.into_iter();
        merged.moments.extend(moments.map(|it| Moment { row: rows[it.row as usize], ..it }));
    }

    /// Times add up, and one capture that has none makes the sum unknown.
    fn add_times(&mut self, other: &Profile) {
        let (merged, is_first) = (&mut self.merged, self.inputs == 0);
        let sum = |a: Option<u64>, b: Option<u64>| if is_first { b } else { a?.checked_add(b?) };
        merged.elapsed = sum(merged.elapsed, other.elapsed);
        merged.elapsed_in_window = sum(merged.elapsed_in_window, other.elapsed_in_window);
        merged.wall_start = merged.wall_start.into_iter().chain(other.wall_start).min();
    }

    /// Where each series goes. Two of one name in the same capture stay apart.
    fn match_series(&mut self, others: Vec<Series>) -> Vec<u32> {
        let known = &mut self.merged.series;
        let mut positions: Vec<u32> = Vec::new();
        for other in others {
            let twin = (0..).zip(known.iter_mut()).find(|(position, it)| {
                (&it.name, it.kind, it.unit, it.live_only)
                    == (&other.name, other.kind, other.unit, other.live_only)
                    && !positions.contains(position)
            });
            positions.push(match twin {
                Some((position, twin)) => {
                    keep_common(twin, &other);
                    position
                }
                None => {
                    known.push(other);
                    known.len() as u32 - 1
                }
            });
        }
        positions
    }
}

/// A merged series claims only what both parts do. Peaks happened at different moments.
fn keep_common(series: &mut Series, other: &Series) {
    let has_cuts = [&*series, other].iter().any(|it| it.metrics.contains(&Metric::CutStacks));
    let is_common = |metric: &Metric| other.metrics.contains(metric);
    series
        .metrics
        .retain(|it| is_common(it) && ![Metric::PeakBytes, Metric::CutStacks].contains(it));
    series.metrics.extend(has_cuts.then_some(Metric::CutStacks));
    series.period = series.period.filter(|_| series.period == other.period);
    series.frequency = series.frequency.filter(|_| series.frequency == other.frequency);
    series.has_times &= other.has_times;
    series.has_stacks &= other.has_stacks;
    series.estimated |= other.estimated;
    series.mean_sizes |= other.mean_sizes;
}

/// The position of each item in `set`.
fn intern<T: Hash + Eq>(
    set: &mut IndexSet<T, RandomState>,
    items: impl IntoIterator<Item = T>,
) -> Vec<u32> {
    items.into_iter().map(|item| set.insert_full(item).0 as u32).collect()
}
