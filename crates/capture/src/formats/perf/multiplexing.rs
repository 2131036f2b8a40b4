//! Sampled events that shared a hardware counter, in files whose readings have times.

use super::attr::{TYPE_HARDWARE, TYPE_HW_CACHE};
use super::events::Event;
use super::session::Session;
use crate::{Multiplexing, Series, SeriesId};

/// How long each sampled event was enabled and running, by series.
#[derive(Default)]
pub(super) struct RunningTimes(Vec<(u64, u64)>);

impl RunningTimes {
    #[inline]
    pub(super) fn add(&mut self, series: SeriesId, enabled: Option<u64>, running: Option<u64>) {
        let (Some(enabled), Some(running)) = (enabled, running) else { return };
        let index = series.0 as usize;
        if index >= self.0.len() {
            self.0.resize(index + 1, (0, 0));
        }
        let sums = &mut self.0[index];
        *sums = (sums.0.saturating_add(enabled), sums.1.saturating_add(running));
    }
}

impl Session<'_> {
    /// Sends again each series whose share of a counter has changed.
    pub(super) fn announce_multiplexing(&mut self) {
        for index in 0..self.events.all.len() {
            let multiplexing = self.multiplexing(&self.events.all[index]);
            let event = &mut self.events.all[index];
            if event.multiplexing != multiplexing {
                event.multiplexing = multiplexing;
                self.sink.series(event.series, &event.describe());
            }
        }
    }

    pub(super) fn multiplexing_warnings(&self) -> Vec<String> {
        let multiplexed = self.events.all.iter().filter(|event| event.multiplexing.is_some());
        Multiplexing::warnings(&multiplexed.map(Event::describe).collect::<Vec<Series>>())
    }

    fn multiplexing(&self, event: &Event) -> Option<Multiplexing> {
        let names_core_type = matches!(event.attr.kind, TYPE_HARDWARE | TYPE_HW_CACHE)
            && event.attr.config >> 32 != 0;
        // Such an event is also enabled while its thread is on the other type of core, so perf's
        // times cannot tell whether it shared a counter.
        let is_for_some_cores = event.follows_tasks && (self.is_hybrid || names_core_type);
        let times_tell = self.is_ours || event.attr.can_be_multiplexed() && !is_for_some_cores;
        if !times_tell || !event.is_sampled() {
            return None;
        }
        let &(enabled, running) = self.counters.running_times.0.get(event.series.0 as usize)?;
        Multiplexing::new(enabled, running)
    }
}
