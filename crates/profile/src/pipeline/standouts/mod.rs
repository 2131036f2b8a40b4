//! Finds the moments of a run that stand out, such as one stall in five minutes.
//!
//! A chart cannot show them, since its rows are far wider than a stall. So each thread's measures
//! are joined into *visits*: stretches of time that it spent in one call, in one wait, or running
//! without a wait. Each place keeps only its few longest visits, and a visit stands out if it is
//! far longer than the rest there. Memory follows neither the length of the run nor its number of
//! threads.

mod judge;
mod places;
mod queue;
#[cfg(test)]
mod tests;
mod trail;

use foldhash::HashMap;
use proftally_capture::{Kind, Measure, Metric, Series, SeriesId, ThreadState, Unit};

use super::locate::Locator;
use super::tally::Located;
use crate::is_wall_clock;
use crate::standout::{Activity, Standout};
use places::{PlaceId, Places, Visit};
use queue::Queue;
use trail::{Event, Trail};

const MILLISECOND: u64 = 1_000_000;
/// With more threads than this, the half that were silent longest start afresh.
const MOST_TRAILS: usize = 4096;

#[derive(Clone, Default)]
pub(super) struct Detector {
    methods: Vec<(SeriesId, Method)>,
    queue: Queue,
    trails: HashMap<(SeriesId, u32), Trail>,
    places: Places,
    /// The end of the latest measure.
    end: u64,
}

/// How the measures of a series tell time.
#[derive(Clone, Copy)]
enum Method {
    /// They cover each thread's whole life.
    WallClock,
    /// They are samples of a running thread. Each stands for this long, or else for its weight.
    Samples(Option<u64>),
    /// Each is a wait that lasted for its weight.
    Waits,
}

impl Method {
    fn of(series: &Series) -> Option<Self> {
        // Measures that were added up in time steps no longer say what followed what.
        if series.time_resolution.is_some() {
            return None;
        }
        Some(match series.kind {
            Kind::Samples if is_wall_clock(series) => Self::WallClock,
            Kind::Samples if series.unit == Unit::Nanoseconds => Self::Samples(None),
            Kind::Samples => Self::Samples(Some(1_000_000_000_u64.checked_div(series.frequency?)?)),
            Kind::Waits => Self::Waits,
            _ => return None,
        })
    }
}

impl Detector {
    pub(super) fn describe(&mut self, id: SeriesId, series: &Series) {
        self.methods.retain(|&(known, _)| known != id);
        self.methods.extend(Method::of(series).map(|method| (id, method)));
    }

    #[inline(never)]
    pub(super) fn add(&mut self, measure: &Measure<'_>, located: Located, locator: &Locator) {
        let series = measure.series;
        let method = self.methods.iter().find(|&&(known, _)| known == series);
        let (Some(&(_, method)), 1..) = (method, measure.weight) else { return };
        let Located { thread, labels, stack } = located;
        let metric = |wanted| measure.metrics.iter().find(|it| it.0 == wanted).map(|it| it.1);
        let place_of_waits = || PlaceId::root(series).child(stack.bits());
        if matches!(method, Method::Waits) && (measure.count != 1 || measure.time.is_none()) {
            // Waits that were added up have no times, but they still say what is usual.
            let mean = measure.weight / measure.count.max(1);
            self.places.allow(place_of_waits(), metric(Metric::LongestWait).unwrap_or(mean));
            return;
        }
        let Some(start) = measure.time else { return };
        let activity = Activity { thread: thread.0, labels, stack, state: measure.state };
        let length = match method {
            Method::Samples(Some(period)) => period,
            _ => measure.weight,
        };
        let end = start.saturating_add(measure.duration.unwrap_or(length));
        self.end = self.end.max(end);
        let is_cut = metric(Metric::CutStacks).is_some();
        let is_sum = length < end - start;
        let event = Event { start, end, length, activity, is_cut, is_sum };
        match method {
            Method::Waits => {
                self.places.visit(place_of_waits(), Visit::alone(series, &event), || activity);
            }
            Method::Samples(_) => self.follow(series, &event, locator),
            Method::WallClock => {
                self.queue.push(series, event);
                while let Some((series, event)) = self.queue.pop_settled() {
                    self.follow(series, &event, locator);
                }
            }
        }
    }

    /// What stood out, in the order of time. `position` finds a series in the profile.
    pub(super) fn standouts(
        mut self,
        elapsed: Option<u64>,
        locator: &Locator,
        mut position: impl FnMut(SeriesId) -> u32,
    ) -> Vec<Standout> {
        while let Some((series, event)) = self.queue.pop() {
            self.follow(series, &event, locator);
        }
        self.forget_silent_threads(0);
        let mut found = judge::long_visits(&self.places, self.end.max(elapsed.unwrap_or(0)));
        for standout in &mut found {
            standout.series = position(SeriesId(standout.series));
        }
        found.sort_unstable_by_key(Standout::order);
        found
    }

    /// Visits every activity that is kept, and so every index of a thread or of labels.
    pub(super) fn for_each_activity(&mut self, visit: &mut dyn FnMut(&mut Activity)) {
        self.queue.activities().for_each(&mut *visit);
        self.places.activities().for_each(&mut *visit);
        self.trails.values_mut().flat_map(Trail::activities).for_each(visit);
    }

    /// Follows a change of the indexes of threads and of labels.
    pub(super) fn renumber(&mut self, thread: impl Fn(u32) -> u32, labels: impl Fn(u32) -> u32) {
        self.for_each_activity(&mut |activity| {
            (activity.thread, activity.labels) = (thread(activity.thread), labels(activity.labels));
        });
        let trails = std::mem::take(&mut self.trails).into_iter();
        self.trails = trails.map(|((series, former), it)| ((series, thread(former)), it)).collect();
    }

    fn follow(&mut self, series: SeriesId, event: &Event, locator: &Locator) {
        if self.trails.len() > MOST_TRAILS {
            self.forget_silent_threads(MOST_TRAILS / 2);
        }
        let Activity { thread, state, .. } = event.activity;
        let trail = self.trails.entry((series, thread)).or_insert_with(|| Trail::new(series));
        match state {
            None => trail.sample(event, locator, &mut self.places),
            Some(ThreadState::Running) => trail.run(event, locator, &mut self.places),
            Some(ThreadState::Runnable) => trail.wait_for_cpu(event, &mut self.places),
            Some(_) => trail.wait(event, locator, &mut self.places),
        }
    }

    /// Ends the visits of all but the `kept` threads that were heard of last.
    #[cold]
    fn forget_silent_threads(&mut self, kept: usize) {
        let mut by_end: Vec<_> = self.trails.iter().map(|(&key, it)| (it.end(), key)).collect();
        by_end.sort_unstable();
        for (_, key) in &by_end[..by_end.len() - kept] {
            if let Some(mut trail) = self.trails.remove(key) {
                trail.finish(&mut self.places);
            }
        }
    }
}
