//! Shares a measure that covers a stretch of time out among its time steps.

use std::ops::Range;
use std::sync::Arc;

use proftally_capture::{Measure, Metric};
use proftally_track::shares;

use super::{Located, Tally};

impl Tally {
    /// `stretch` is the measure's time, on the profile's axis.
    #[inline(never)]
    pub(super) fn add_stretch(
        &mut self,
        measure: &Measure<'_>,
        located: Located,
        stretch: Range<u64>,
    ) {
        let series = self.series_position(measure.series) as usize;
        let description = self.series[series].description.as_ref();
        if description.is_some_and(|series| series.time_resolution.is_some()) {
            // Nothing tells when within a saved step something happened, so the step stays whole.
            self.steps.stop_widening();
            let step = self.steps.position_of(stretch);
            return self.add_in_step(measure, located, step);
        }
        let window_end = self.steps.grid.window.as_ref().map_or(0, |window| window.end);
        if stretch.contains(&window_end) {
            self.make_room_for(window_end.saturating_sub(1));
        }
        self.make_room_for(stretch.end.saturating_sub(1));

        let mut start = stretch.start;
        let moments_before = self.moments.as_ref().map(|moments| moments.len());
        while start < stretch.end && !self.steps.are_too_many {
            let part = start..self.steps.grid.step_around(start).end.min(stretch.end);
            let step = self.steps.position(Some(start));
            start = part.end;
            if part == stretch {
                return self.add_in_step(measure, located, step);
            }
            self.add_share(measure, located, step, shares(&part, &stretch));
        }
        // A timeline shows the measure once.
        if let (Some(moments), Some(first)) = (&mut self.moments, moments_before) {
            let moments = Arc::make_mut(moments);
            moments.truncate(first + 1);
            if let Some(moment) = moments.get_mut(first) {
                moment.weight = measure.weight;
            }
        }
    }

    fn add_share(
        &mut self,
        whole: &Measure<'_>,
        located: Located,
        step: u32,
        share: impl Fn(u64) -> u64,
    ) {
        // Blocks stay whole.
        let share_of_bytes = |bytes: u64| match whole.size {
            Some(size @ 1..) if bytes.is_multiple_of(size) => share(bytes / size) * size,
            _ => share(bytes),
        };
        let shares_of = |metrics: &[(Metric, u64)]| -> Vec<(Metric, u64)> {
            let share_of = |&(metric, value): &(Metric, u64)| match metric {
                Metric::LongestWait => (metric, value),
                Metric::LiveBytes | Metric::ExitedBytes | Metric::PeakBytes => {
                    (metric, share_of_bytes(value))
                }
                _ => (metric, share(value)),
            };
            metrics.iter().map(share_of).filter(|&(_, value)| value > 0).collect()
        };
        let (metrics, withdrawn) = (shares_of(whole.metrics), shares_of(whole.withdrawn));
        let mut part = *whole;
        (part.count, part.weight) = (share(whole.count), share_of_bytes(whole.weight));
        (part.metrics, part.withdrawn) = (&metrics, &withdrawn);
        if part.count > 0 || part.weight > 0 || !metrics.is_empty() || !withdrawn.is_empty() {
            self.add_in_step(&part, located, step);
        }
    }
}
