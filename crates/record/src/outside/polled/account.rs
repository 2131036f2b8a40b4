//! One thread's time, from readings of the scheduler's totals.
//!
//! The totals give the blocked time between two readings, but not the sleeps that it consists of.
//! It goes to the site of the next sleep that is found, or else to that of the last. A long sleep is
//! always found, so it says nothing of the short ones around it.

use std::mem;
use std::sync::Arc;

use proftally_capture::{TaskId, ThreadState};

use crate::outside::look::{Look, Seen, Sight};
use crate::outside::procfs::Schedstat;
use crate::outside::stopwatch::{Split, Stopwatch};
use crate::outside::{Output, Place, Site, Spent, share};

/// How long time waits for a site, or for the thread to block and make its totals exact.
const PATIENCE_NS: u64 = 100_000_000;
/// The same, while no short sleep has been found.
const FIRST_PATIENCE_NS: u64 = 1_000_000_000;
/// A sleep of this length is long. It stands only for those that are at least this part of it.
const LONG_SLEEP_NS: u64 = 4_000_000;
const SMALLEST_LIKE_PART: u64 = 4;
/// More than the totals of a running thread can lack.
const MOST_LEFT_NS: u64 = 20_000_000;

/// A look at a thread whose totals have changed.
pub(super) struct Reading {
    pub(super) look: Look,
    /// How often the thread has blocked and was preempted since the last reading.
    pub(super) sleeps: u64,
    pub(super) preemptions: u64,
    /// The last moment at which the totals were still the old ones.
    pub(super) unchanged_at: u64,
    pub(super) is_punctual: bool,
}

pub(super) struct Account {
    task: TaskId,
    stopwatch: Stopwatch,
    /// The time of the last reading, and where the thread slept then.
    read_at: u64,
    asleep: Option<Arc<Site>>,
    unplaced: Unplaced,
    /// That reading came at its random moment. A late one finds the thread where it made way for us.
    is_fair: bool,
    /// The site of the latest short sleep, and that of the latest long one with its length.
    short: Option<Arc<Site>>,
    long: Option<(Arc<Site>, u64)>,
}

/// Sleeps between readings, with their waits for a CPU.
#[derive(Default)]
struct Unplaced {
    since: Option<u64>,
    blocked: u64,
    runnable: u64,
    sleeps: u64,
}

impl Account {
    pub(super) fn new(task: TaskId, start: u64, totals: Schedstat) -> Self {
        Self {
            task,
            stopwatch: Stopwatch::new(start, totals),
            read_at: start,
            asleep: None,
            unplaced: Unplaced::default(),
            is_fair: false,
            short: None,
            long: None,
        }
    }

    /// The sites that were found so far mean nothing after an `exec`.
    pub(super) fn leave_program(&mut self, time: u64, out: &mut Output<'_>) {
        if self.asleep.is_some() {
            self.send_everything(time, false, out);
        }
        self.place_by_earlier_looks(out);
        (self.asleep, self.short, self.long) = (None, None, None);
    }

    /// Takes a better description of the present sleep.
    pub(super) fn rename(&mut self, site: Arc<Site>) {
        if self.asleep.is_some() && !site.resource.is_vague() {
            self.asleep = Some(site);
        }
    }

    /// The reading's times are since the recording's start.
    pub(super) fn follow(&mut self, reading: Reading, out: &mut Output<'_>) {
        let Reading { look, sleeps, preemptions, unchanged_at, is_punctual } = reading;
        let (time, mut start) = (look.time, self.stopwatch.until());
        let gains = look.schedstat.map(|totals| self.stopwatch.take_gains(totals, time));
        let mut gains = gains.unwrap_or_default();
        let before = self.asleep.take();
        // No more running is to come of a thread that has ended, unless it was awake and its last
        // totals could not be read.
        let is_over =
            matches!(look.seen, Seen::Gone) && (before.is_some() || look.schedstat.is_some());
        let found = if let Seen::Blocked(site) = look.seen { Some(site) } else { None };
        let now_asleep = found.clone().filter(|site| site.sight != Sight::Torn);

        // Each turn on a CPU is taken to have had an equal part of the waiting for one.
        let others = sleeps.saturating_sub(now_asleep.is_some().into());
        let turns = u64::from(before.is_some()) + others + preemptions;
        let after_others = share(gains.runnable, others, turns);
        if let Some(site) = &before {
            let runnable = share(gains.runnable, 1, turns);
            let left = self.stopwatch.left(time);
            // It woke at some moment between the last two looks.
            let halfway = unchanged_at.midpoint(time).saturating_sub(start + runnable);
            let certain = unchanged_at.saturating_sub(start + runnable).min(left);
            let limit = if now_asleep.is_some() { certain.midpoint(left) } else { left };
            let blocked = if is_over { left } else { halfway.min(limit) };
            self.stopwatch.skip(blocked);
            gains.runnable -= runnable;

            let (place, woken) = (Place::Site(site), start + blocked);
            let spent = Spent::whole(self.task, ThreadState::Blocked, start..woken, place);
            out.send(Spent { sleeps: 1, then_runnable: runnable, ..spent });
            start = woken + runnable;
            out.send(Spent::whole(self.task, ThreadState::Runnable, woken..start, place));
            if unchanged_at >= self.read_at + runnable + LONG_SLEEP_NS {
                self.long = Some((site.clone(), blocked));
            } else if time < self.read_at + PATIENCE_NS {
                self.short = Some(site.clone());
                if self.is_fair {
                    self.place(Some(site), self.read_at, out);
                }
            }
        }
        gains.runnable -= after_others;
        self.unplaced.runnable += after_others;
        self.unplaced.sleeps += others;
        if now_asleep.is_some() || is_over {
            let left = self.stopwatch.left(time);
            self.stopwatch.skip(left);
            // A thread that has not slept has ended that much earlier.
            gains.blocked = if is_over && self.unplaced.sleeps == 0 { 0 } else { left };
        }
        self.send(gains, start, time, out);

        if now_asleep.is_none() && self.short.is_none() {
            self.short = found;
        }
        if now_asleep.is_some() && self.unplaced.sleeps == 0 {
            self.place(now_asleep.as_ref(), time, out);
        }
        (self.read_at, self.asleep, self.is_fair) = (time, now_asleep, is_punctual);
    }

    /// Sends what has waited for too long.
    pub(super) fn send_overdue(&mut self, time: u64, out: &mut Output<'_>) {
        if self.asleep.is_none() && self.stopwatch.left(time) > MOST_LEFT_NS {
            self.send_rest(time, out);
        }
        let patience = if self.short.is_some() { PATIENCE_NS } else { FIRST_PATIENCE_NS };
        if self.unplaced.since.is_some_and(|since| time > since + patience) {
            self.place_by_earlier_looks(out);
        }
    }

    /// `is_open` says that the thread lives on.
    pub(super) fn send_everything(&mut self, time: u64, is_open: bool, out: &mut Output<'_>) {
        if self.asleep.is_none() {
            self.send_rest(time, out);
        }
        self.place_by_earlier_looks(out);
        if let Some(site) = &self.asleep {
            let during = self.stopwatch.until()..time;
            self.stopwatch.skip(self.stopwatch.left(time));
            let spent = Spent::whole(self.task, ThreadState::Blocked, during, Place::Site(site));
            out.send(Spent { is_open, sleeps: (!is_open).into(), ..spent });
        }
    }

    fn send_rest(&mut self, time: u64, out: &mut Output<'_>) {
        let start = self.stopwatch.until();
        let rest = self.stopwatch.take_rest(time, self.read_at, self.unplaced.sleeps > 0);
        self.send(rest, start, time, out);
    }

    /// The blocked part has yet to find its site.
    fn send(&mut self, split: Split, start: u64, time: u64, out: &mut Output<'_>) {
        let spent = Spent::whole(self.task, ThreadState::Running, start..time, Place::Unknown);
        out.send(Spent { weight: split.running, ..spent.clone() });
        out.send(Spent { weight: split.runnable, state: ThreadState::Runnable, ..spent });
        self.unplaced.blocked += split.blocked;
        if self.unplaced.blocked + self.unplaced.runnable > 0 {
            self.unplaced.since.get_or_insert(start);
        }
    }

    fn place_by_earlier_looks(&mut self, out: &mut Output<'_>) {
        let Unplaced { blocked, sleeps, .. } = self.unplaced;
        let is_alike = |length: u64| sleeps == 0 || blocked / sleeps >= length / SMALLEST_LIKE_PART;
        let long = self.long.as_ref().filter(|&&(_, length)| is_alike(length));
        let site = long.map(|(site, _)| site).or(self.short.as_ref()).cloned();
        self.place(site.as_ref(), self.stopwatch.until(), out);
    }

    fn place(&mut self, site: Option<&Arc<Site>>, time: u64, out: &mut Output<'_>) {
        let Unplaced { since, blocked, runnable, sleeps } = mem::take(&mut self.unplaced);
        let during = since.unwrap_or(time)..time;
        let spent = Spent::whole(self.task, ThreadState::Blocked, during, Place::at(site));
        out.send(Spent { weight: blocked, sleeps, then_runnable: runnable, ..spent.clone() });
        out.send(Spent { weight: runnable, state: ThreadState::Runnable, ..spent });
    }
}
