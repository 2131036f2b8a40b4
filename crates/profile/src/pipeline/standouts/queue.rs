//! Puts wall-clock measures in the order of time.
//!
//! A recorder learns of a wait only when it ends, and adds short ones up for a while.

use std::collections::BTreeMap;

use proftally_capture::SeriesId;

use super::MILLISECOND;
use super::trail::Event;
use crate::standout::Activity;

/// No measure comes this much later than one that its thread made after it.
const DELAY: u64 = 1500 * MILLISECOND;
/// A stream that is denser than this, or whose clock stands still, is not kept waiting.
const MOST_EVENTS: usize = 1 << 17;
/// A sum of short measures is spread over its time in parts about this far apart.
const SPACING: u64 = 5 * MILLISECOND;
const MOST_PARTS: u64 = 32;

#[derive(Clone, Default)]
pub(super) struct Queue {
    /// By start, and then by arrival.
    events: BTreeMap<(u64, u64), (SeriesId, Event)>,
    arrivals: u64,
    latest_start: u64,
}

impl Queue {
    pub(super) fn push(&mut self, series: SeriesId, event: Event) {
        self.latest_start = self.latest_start.max(event.start);
        let duration = event.end - event.start;
        let is_sum = event.is_sum;
        let parts = if is_sum { duration.div_ceil(SPACING).min(MOST_PARTS) } else { 1 };
        let length = event.length / parts;
        for part in 0..parts {
            let start = event.start + duration / parts * part;
            let end = if is_sum { start + length } else { event.end };
            self.events
                .insert((start, self.arrivals), (series, Event { start, end, length, ..event }));
            self.arrivals += 1;
        }
    }

    /// The earliest event, if nothing can still come before it.
    pub(super) fn pop_settled(&mut self) -> Option<(SeriesId, Event)> {
        let (&(start, _), _) = self.events.first_key_value()?;
        let is_settled = self.latest_start.saturating_sub(start) > DELAY;
        if is_settled || self.events.len() > MOST_EVENTS { self.pop() } else { None }
    }

    pub(super) fn activities(&mut self) -> impl Iterator<Item = &mut Activity> {
        self.events.values_mut().map(|(_, event)| &mut event.activity)
    }

    pub(super) fn pop(&mut self) -> Option<(SeriesId, Event)> {
        self.events.pop_first().map(|(_, event)| event)
    }
}
