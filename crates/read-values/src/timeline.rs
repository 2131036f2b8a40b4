//! Counts by time step, for `--by time`.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use proftally_record::stretch_until;
use proftally_track::{Interval, MAX_STEPS, RoundWidth, shares};

use crate::count::Count;

/// Whose count of what it is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) is_sampled: bool,
    pub(crate) thread: usize,
    pub(crate) series: usize,
}

/// Steps widen as the run grows, unless their width is fixed.
pub(crate) struct Timeline {
    interval: Interval,
    /// The time before this is not kept.
    start: u64,
    width: RoundWidth,
    /// By the start of their step.
    counts: BTreeMap<(Place, u64), Count>,
    /// A recorder's readings since the last checkpoint, which is all that is known of their time.
    pending: Vec<(Place, Count)>,
    last_checkpoint: u64,
    /// A fixed width would make too many steps, which the report then refuses.
    is_too_long: bool,
}

impl Timeline {
    pub(crate) fn new(interval: Interval, start: u64) -> Self {
        Self {
            interval,
            start,
            width: width_for(interval, start..start.saturating_add(1)),
            counts: BTreeMap::new(),
            pending: Vec::new(),
            last_checkpoint: 0,
            is_too_long: false,
        }
    }

    pub(crate) fn add(&mut self, place: Place, time: Option<u64>, count: Count) {
        let Some(time) = time else { return self.pending.push((place, count)) };
        self.make_room_for(time);
        if !self.is_too_long {
            self.counts.entry((place, time - time % self.width.width)).or_default().add(count);
        }
    }

    /// When the present step of a recording ends.
    pub(crate) fn next_checkpoint(&self) -> u64 {
        (self.last_checkpoint / self.width.width + 1).saturating_mul(self.width.width)
    }

    /// Shares the pending readings out over the time since the last checkpoint.
    pub(crate) fn checkpoint(&mut self, time: u64) {
        let stretch = stretch_until(self.last_checkpoint, Some(self.next_checkpoint()), time);
        self.last_checkpoint = stretch.end;
        self.make_room_for(stretch.end.saturating_sub(1));
        let stretch = stretch.start.min(stretch.end.saturating_sub(1))..stretch.end.max(1);
        for (place, count) in mem::take(&mut self.pending) {
            let mut start = stretch.start;
            while start < stretch.end && !self.is_too_long {
                let end = ((start / self.width.width + 1) * self.width.width).min(stretch.end);
                self.add(place, Some(start), count.share(shares(&(start..end), &stretch)));
                start = end;
            }
        }
    }

    /// Has each count pass to another thread, and joins those that meet.
    pub(crate) fn change_threads(&mut self, change: impl Fn(usize, Count) -> (usize, Count)) {
        for ((place, start), count) in mem::take(&mut self.counts) {
            let (thread, count) = change(place.thread, count);
            self.counts.entry((Place { thread, ..place }, start)).or_default().add(count);
        }
        for (place, count) in &mut self.pending {
            (place.thread, *count) = change(place.thread, *count);
        }
    }

    /// The steps of one thread and series, by their start.
    pub(crate) fn of(&self, place: Place) -> impl Iterator<Item = (u64, Count)> {
        let own = self.counts.range((place, 0)..=(place, u64::MAX));
        own.map(|(&(_, start), &count)| (start, count))
    }

    fn make_room_for(&mut self, time: u64) {
        if time < self.width.until {
            return;
        }
        if let Interval::Fixed(_) = self.interval {
            self.is_too_long = true;
            return;
        }
        self.width = width_for(self.interval, self.start..time.saturating_add(1));
        for ((place, start), count) in mem::take(&mut self.counts) {
            self.counts.entry((place, start - start % self.width.width)).or_default().add(count);
        }
    }
}

/// The width to keep counts in for a run that has covered `span`.
pub(crate) fn width_for(interval: Interval, span: Range<u64>) -> RoundWidth {
    match interval {
        Interval::Round(narrowest) => RoundWidth::new(span, narrowest),
        Interval::Fixed(width) => {
            RoundWidth { width, until: span.start.saturating_add(width.saturating_mul(MAX_STEPS)) }
        }
    }
}
