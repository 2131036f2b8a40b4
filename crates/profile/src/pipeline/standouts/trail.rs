//! Joins the measures of one thread into visits.

use std::collections::VecDeque;

use proftally_capture::SeriesId;

use super::MILLISECOND;
use super::places::{PlaceId, Places, SHORTEST_KEPT, Setting, Visit};
use crate::pipeline::locate::Locator;
use crate::standout::{self, Activity};

/// The latest measures of a visit say what the thread did in it.
const RECENT_EVENTS: usize = 64;
/// The frames of a stack that are followed, from the outermost in.
const DEEPEST: usize = 256;
/// Addresses this close count as one loop, which tells leaf functions apart before they have names.
const LOOP_BYTES: u64 = 256;
/// A thread that is sampled only while it runs may pause this long before it counts as asleep.
const LONGEST_PAUSE: u64 = 40 * MILLISECOND;
/// A call with this many waits may be many calls, between which the thread was not sampled.
const MANY_WAITS: u64 = 3;

/// Steps to places that are no call. Those of calls are locations, which have 32 bits.
const OWN_CODE: u64 = 1 << 32;
const ONE_WAIT: u64 = 2 << 32;
const RUN_AFTER: u64 = 3 << 32;
const WAIT_FOR_CPU: u64 = 4 << 32;
const LOOP: u64 = 1 << 63;

/// A measure, in the terms of the detector.
#[derive(Clone, Copy)]
pub(super) struct Event {
    pub(super) start: u64,
    pub(super) end: u64,
    /// The thread's time that it stands for.
    pub(super) length: u64,
    pub(super) activity: Activity,
    /// Its stack lacks the outermost frames.
    pub(super) is_cut: bool,
    /// It stands for many short measures, whose own times are not known.
    pub(super) is_sum: bool,
}

/// A call that the thread has not been seen to leave.
#[derive(Clone, Copy)]
struct Call {
    step: u64,
    place: PlaceId,
    start: u64,
    /// [`Trail::placed_time`] at its start.
    placed_before: u64,
    /// [`Trail::waits`] at its start.
    waits_before: u64,
    /// The caller's step before this one, and how long the thread had been in the caller.
    previous: Option<(u64, u64)>,
}

/// One wait, or the time from one wait to the next.
#[derive(Clone, Copy)]
struct Stretch {
    place: PlaceId,
    start: u64,
    end: u64,
    length: u64,
    /// What a wait is for. A run has none.
    wait: Option<Activity>,
}

#[derive(Clone)]
pub(super) struct Trail {
    series: SeriesId,
    /// The outermost first.
    calls: Vec<Call>,
    /// The length of all events that had a place, and the end of the latest.
    placed_time: u64,
    placed_end: u64,
    /// The address at which the innermost loop was entered.
    loop_start: u64,
    stretch: Option<Stretch>,
    /// How many waits have begun, with a sum as several.
    waits: u64,
    /// The end of the latest event that has its own times.
    known_until: u64,
    /// How much longer a sampled thread may pause.
    slack: u64,
    recent: VecDeque<Event>,
    /// The steps of the event in hand.
    steps: Vec<u64>,
}

impl Trail {
    pub(super) fn new(series: SeriesId) -> Self {
        Self {
            series,
            calls: Vec::new(),
            placed_time: 0,
            placed_end: 0,
            loop_start: 0,
            stretch: None,
            waits: 0,
            known_until: 0,
            slack: 0,
            recent: VecDeque::new(),
            steps: Vec::new(),
        }
    }

    /// The end of the latest event.
    pub(super) fn end(&self) -> u64 {
        self.recent.back().map_or(0, |event| event.end)
    }

    /// A sample of a thread whose waits are not recorded. They show only as pauses, and so does a
    /// busy machine, so the thread counts as asleep once it runs for under a third of the time.
    pub(super) fn sample(&mut self, event: &Event, locator: &Locator, places: &mut Places) {
        let pause = event.start.saturating_sub(self.end());
        if pause > self.slack {
            self.leave_calls(0, None, places);
        }
        let earned = event.length.saturating_mul(2);
        self.slack = self.slack.saturating_sub(pause).saturating_add(earned).min(LONGEST_PAUSE);
        self.follow_running(event, locator, places);
        self.remember(event);
    }

    /// Time on a CPU.
    pub(super) fn run(&mut self, event: &Event, locator: &Locator, places: &mut Places) {
        match &mut self.stretch {
            Some(run) if run.wait.is_none() => run.extend(event),
            // Unsampled running time is sent at the end of a time step, even in the midst of a wait.
            Some(wait) if event.end <= wait.end => return,
            // Runs compare with those after the same wait, whichever thread of a pool has them.
            stretch => {
                let before = stretch.map_or(PlaceId::root(self.series), |wait| wait.place);
                self.begin_stretch(before.child(RUN_AFTER), None, event, places);
            }
        }
        self.follow_running(event, locator, places);
        self.remember(event);
    }

    /// A wait, or a further part of one.
    pub(super) fn wait(&mut self, event: &Event, locator: &Locator, places: &mut Places) {
        // A sum is spread evenly, also over time in which the thread did something else.
        if event.is_sum && event.start < self.known_until {
            return;
        }
        let activity = event.activity;
        let place = PlaceId::root(self.series).child(ONE_WAIT).child(activity.stack.bits());
        let new_waits = match &mut self.stretch {
            _ if event.is_sum => {
                self.end_stretch(places);
                places.turn(place, event.start);
                MANY_WAITS
            }
            Some(wait) if wait.wait == Some(activity) && event.start <= wait.end => {
                wait.extend(event);
                0
            }
            _ => {
                self.begin_stretch(place, Some(activity), event, places);
                1
            }
        };
        self.list_callers(event, locator);
        self.steps.push(ONE_WAIT);
        self.follow(event, places);
        self.waits += new_waits;
        self.remember(event);
    }

    /// Time in the run queue. The thread stays where it is.
    pub(super) fn wait_for_cpu(&mut self, event: &Event, places: &mut Places) {
        let place = PlaceId::root(self.series).child(WAIT_FOR_CPU);
        places.turn(place, event.start);
        let visit = Visit { setting: Setting::Within(place), ..Visit::alone(self.series, event) };
        places.visit(place, visit, || event.activity);
        self.note_own_times(event);
    }

    /// Ends every visit.
    pub(super) fn finish(&mut self, places: &mut Places) {
        self.leave_calls(0, None, places);
        self.end_stretch(places);
    }

    pub(super) fn activities(&mut self) -> impl Iterator<Item = &mut Activity> {
        let wait = self.stretch.as_mut().and_then(|stretch| stretch.wait.as_mut());
        self.recent.iter_mut().map(|event| &mut event.activity).chain(wait)
    }

    fn begin_stretch(
        &mut self,
        place: PlaceId,
        wait: Option<Activity>,
        event: &Event,
        places: &mut Places,
    ) {
        self.end_stretch(places);
        places.turn(place, event.start);
        let &Event { start, end, length, .. } = event;
        self.stretch = Some(Stretch { place, start, end, length, wait });
    }

    fn end_stretch(&mut self, places: &mut Places) {
        let Some(Stretch { place, start, end, length, wait }) = self.stretch.take() else { return };
        let setting = Setting::Within(place);
        let visit =
            Visit { series: self.series, span: start..end, length, setting, may_be_many: false };
        places.visit(place, visit, || wait.unwrap_or_else(|| self.main_activity(start)));
    }

    /// A sample without a whole stack does not show that the thread left any call.
    fn follow_running(&mut self, event: &Event, locator: &Locator, places: &mut Places) {
        let Some(leaf) = event.activity.stack.leaf().filter(|_| !event.is_cut) else { return };
        let address = locator.locations.offset(leaf);
        if address.abs_diff(self.loop_start) >= LOOP_BYTES {
            self.loop_start = address;
        }
        self.list_callers(event, locator);
        self.steps.extend([OWN_CODE, LOOP | (self.loop_start / LOOP_BYTES)]);
        self.follow(event, places);
    }

    fn list_callers(&mut self, event: &Event, locator: &Locator) {
        let callers = locator.stacks.callers(event.activity.stack);
        self.steps.clear();
        self.steps.extend(callers.iter().rev().take(DEEPEST).map(|&it| u64::from(it)));
    }

    /// Leaves the calls that are not among [`Self::steps`], and enters the new ones.
    fn follow(&mut self, event: &Event, places: &mut Places) {
        let pairs = self.calls.iter().zip(&self.steps);
        let shared = pairs.take_while(|&(call, &step)| call.step == step).count();
        if let Some(&next) = self.steps.get(shared) {
            let left = self.calls.get(shared);
            let entered = self.calls[..shared].last().map_or(0, |caller| caller.placed_before);
            let mut previous = left.map(|call| (call.step, self.placed_time - entered));
            self.leave_calls(shared, Some(next), places);
            let mut place = self.innermost_place();
            places.turn(place, event.start);
            for &step in &self.steps[shared..] {
                place = place.child(step);
                let (start, placed_before) = (event.start, self.placed_time);
                self.calls.push(Call {
                    step,
                    place,
                    start,
                    placed_before,
                    waits_before: self.waits,
                    previous: previous.take(),
                });
            }
        }
        self.placed_time = self.placed_time.saturating_add(event.length);
        self.placed_end = event.end;
    }

    /// Leaves all but the outermost `kept` calls. The last of those goes on to the step `next`.
    fn leave_calls(&mut self, kept: usize, next: Option<u64>, places: &mut Places) {
        while self.calls.len() > kept
            && let Some(call) = self.calls.pop()
        {
            let length = self.placed_time - call.placed_before;
            if length < SHORTEST_KEPT {
                continue;
            }
            let goes_back = self.calls.len() == kept
                && call
                    .previous
                    .is_some_and(|(step, before)| Some(step) == next && before > length);
            let setting = if goes_back {
                Setting::Interruption
            } else {
                Setting::Within(self.innermost_place())
            };
            let span = call.start..self.placed_end;
            let may_be_many = self.waits - call.waits_before >= MANY_WAITS;
            let visit = Visit { series: self.series, span, length, setting, may_be_many };
            places.visit(call.place, visit, || self.main_activity(call.start));
        }
    }

    fn innermost_place(&self) -> PlaceId {
        self.calls.last().map_or(PlaceId::root(self.series), |call| call.place)
    }

    fn note_own_times(&mut self, event: &Event) {
        if !event.is_sum {
            self.known_until = self.known_until.max(event.end);
        }
    }

    fn remember(&mut self, event: &Event) {
        self.note_own_times(event);
        if let Some(last) = self.recent.back_mut()
            && last.activity == event.activity
            && event.start <= last.end
        {
            (last.end, last.length) = (event.end, last.length.saturating_add(event.length));
            return;
        }
        if self.recent.len() == RECENT_EVENTS {
            self.recent.pop_front();
        }
        self.recent.push_back(*event);
    }

    /// What the thread mostly did in a visit that began at `start`.
    fn main_activity(&self, start: u64) -> Activity {
        let latest = self.recent.back().expect("a visit holds an event");
        let within = self.recent.iter().filter(|event| event.end > start);
        standout::heaviest(within.map(|event| (event.activity, event.length)))
            .unwrap_or(latest.activity)
    }
}

impl Stretch {
    fn extend(&mut self, event: &Event) {
        self.end = event.end;
        self.length = self.length.saturating_add(event.length);
    }
}
