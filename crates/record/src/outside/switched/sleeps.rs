//! Finds a site for each of a thread's sleeps, of which most are too short to be seen.
//!
//! A sleep that was not seen goes to the sites of the most similar ones that were. Comparing like
//! with like makes the result independent of which sleeps our ticks tend to hit: on a busy CPU we
//! get our turn just when the program blocks, however briefly.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use proftally_capture::{TaskId, ThreadState};

use crate::outside::{Output, Place, Site, Spent, share};

/// A longer sleep that was seen is sent by itself, with its own times.
const LONG_SLEEP_NS: u64 = 10_000_000;
/// At most this much unsampled running time is taken for that of one sleep's system call.
const CALL_COST_NS: u64 = 50_000;
/// How long sleeps wait for a similar one to be seen.
const PATIENCE_NS: u64 = 1_000_000_000;
/// So many sites are remembered from earlier rounds.
const REMEMBERED: usize = 24;
/// In terms of [`Class::distance`]: what a remembered site is worse than a fresh one, and beyond
/// what two sleeps have nothing to do with each other.
const STALENESS: u32 = 3;
const FARTHEST: u32 = 10;
/// While their patience lasts, sleeps accept no example that is further off than this.
const NEAR: u32 = 2;
/// A look can take longer than a sleep below this class, of about 250 µs.
const ELUSIVE: u32 = 36;

pub(super) struct Sleep {
    pub(super) during: Range<u64>,
    /// The part at its end in which the thread waited for a CPU.
    pub(super) runnable: u64,
    /// How long the thread had run before it.
    pub(super) run_length: u64,
    pub(super) site: Option<Arc<Site>>,
}

/// What the switch records tell of a sleep.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    /// The blocked time, in half doublings.
    length: u32,
    /// The running time before it: below 32 µs, 256 µs, 2 ms, or more.
    run: u32,
}

/// Sleeps that are added up.
#[derive(Clone)]
struct Sum {
    during: Range<u64>,
    blocked: u64,
    runnable: u64,
    count: u64,
}

struct Example {
    class: Class,
    site: Arc<Site>,
    /// What is to be sent for the site.
    sum: Option<Sum>,
    is_fresh: bool,
}

pub(super) struct Sleeps {
    task: TaskId,
    sleeping: ThreadState,
    /// The oldest first.
    examples: Vec<Example>,
    unseen: BTreeMap<Class, Sum>,
    /// The call of the latest sleep that ended while we looked.
    glimpse: Option<Arc<Site>>,
    /// How many sleeps were added since the last sending.
    added: u64,
    /// Running time that lies within recent sleeps.
    switching: u64,
}

impl Sleeps {
    pub(super) fn new(task: TaskId, sleeping: ThreadState) -> Self {
        let (examples, unseen) = Default::default();
        Self { task, sleeping, examples, unseen, glimpse: None, added: 0, switching: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unseen.is_empty() && self.added == 0
    }

    pub(super) fn cost_of_calls(&self) -> u64 {
        self.added * CALL_COST_NS
    }

    pub(super) fn include_switching(&mut self, time: u64) {
        self.switching += time;
    }

    pub(super) fn glimpsed(&mut self, site: Arc<Site>) {
        self.glimpse = Some(site);
    }

    pub(super) fn add(&mut self, sleep: Sleep, out: &mut Output<'_>) {
        let Sleep { during, runnable, run_length, site } = sleep;
        let blocked = during.end - during.start - runnable;
        let class = Class::of(blocked, run_length);
        let sum = Sum { during, blocked, runnable, count: 1 };
        let is_long = blocked >= LONG_SLEEP_NS;
        self.added += 1;
        match site {
            Some(site) if is_long => {
                let (place, Range { start, end }) = (Place::Site(&site), sum.during);
                let woken = end - runnable;
                let spent = Spent::whole(self.task, self.sleeping, start..woken, place);
                out.send(Spent { sleeps: 1, then_runnable: runnable, ..spent });
                out.send(Spent::whole(self.task, ThreadState::Runnable, woken..end, place));
                let sum = Sum { during: end..end, blocked: 0, runnable: 0, count: 0 };
                self.examples.push(Example { class, site, sum: Some(sum), is_fresh: true });
            }
            Some(site) => {
                self.examples.push(Example { class, site, sum: Some(sum), is_fresh: true });
            }
            None => {
                self.unseen.entry(class).and_modify(|all| all.add(&sum)).or_insert(sum);
            }
        }
    }

    /// `in_calls` is running time for the sites to share. Unless it `is_final`, sleeps that
    /// resemble no example are kept for a while.
    pub(super) fn send(&mut self, time: u64, in_calls: u64, is_final: bool, out: &mut Output<'_>) {
        let mut unplaced = Vec::new();
        for (class, sum) in std::mem::take(&mut self.unseen) {
            let is_due = is_final || time > sum.during.start + PATIENCE_NS;
            if self.share_among_similar(class, &sum, NEAR) {
                continue;
            }
            if !is_due {
                self.unseen.insert(class, sum);
            } else if !self.share_among_similar(class, &sum, FARTHEST) {
                unplaced
                    .push((self.glimpse.as_ref().filter(|_| class.length < ELUSIVE).cloned(), sum));
            }
        }

        let placed = self.examples.iter_mut().filter_map(|example| {
            example.is_fresh = false;
            Some((Some(example.site.clone()), example.sum.take()?))
        });
        let sums: Vec<(Option<Arc<Site>>, Sum)> = placed.chain(unplaced).collect();
        let mut calls: u64 = sums.iter().map(|(_, sum)| sum.count.max(1)).sum();
        let mut in_calls = in_calls;
        for (site, sum) in sums {
            let running = share(in_calls, sum.count.max(1), calls);
            let most = (sum.count * CALL_COST_NS).min(sum.blocked / 2);
            let switching = share(self.switching, sum.count.max(1), calls).min(most);
            self.switching -= switching;
            (in_calls, calls) = (in_calls - running, calls - sum.count.max(1));
            let spent =
                Spent::whole(self.task, self.sleeping, sum.during, Place::at(site.as_ref()));
            let (sleeps, then_runnable) = (sum.count, sum.runnable);
            out.send(Spent {
                weight: sum.blocked - switching,
                sleeps,
                then_runnable,
                ..spent.clone()
            });
            out.send(Spent { weight: sum.runnable, state: ThreadState::Runnable, ..spent.clone() });
            out.send(Spent { weight: running + switching, state: ThreadState::Running, ..spent });
        }
        let rest = time.saturating_sub(in_calls)..time;
        let spent = Spent::whole(self.task, ThreadState::Running, rest, Place::Unknown);
        out.send(Spent { weight: in_calls, ..spent });
        // What is left over belongs to the sleeps that are kept, if to any.
        let kept: u64 = self.unseen.values().map(|sum| sum.count).sum();
        self.switching = self.switching.min(kept * CALL_COST_NS);
        self.added = 0;
        self.forget_old_examples();
    }

    /// Returns false if no example is within `reach`.
    fn share_among_similar(&mut self, class: Class, sum: &Sum, reach: u32) -> bool {
        let distance = |example: &Example| {
            let staleness = if example.is_fresh { 0 } else { STALENESS };
            let distance = class.distance(example.class);
            (distance <= reach).then_some(distance + staleness)
        };
        let least = self.examples.iter().filter_map(distance).min();
        if least.is_none() {
            return false;
        }
        let mut takers = self.examples.iter().filter(|example| distance(example) == least).count();
        let mut rest = sum.clone();
        for example in self.examples.iter_mut().filter(|example| distance(example) == least) {
            let part = rest.split_off(takers as u64);
            takers -= 1;
            match &mut example.sum {
                Some(own) => own.add(&part),
                None => example.sum = Some(part),
            }
        }
        true
    }

    /// Keeps the latest of each class.
    fn forget_old_examples(&mut self) {
        let mut kept: Vec<Example> = Vec::new();
        for example in self.examples.drain(..).rev() {
            if kept.len() < REMEMBERED && kept.iter().all(|other| other.class != example.class) {
                kept.push(example);
            }
        }
        self.examples.extend(kept.into_iter().rev());
    }
}

impl Class {
    fn of(blocked: u64, run_length: u64) -> Self {
        let squared = u128::from(blocked.max(1)).pow(2);
        let run = (run_length.max(1).ilog2().saturating_sub(12) / 3).min(3);
        Self { length: squared.ilog2(), run }
    }

    fn distance(self, other: Self) -> u32 {
        self.length.abs_diff(other.length) + 2 * self.run.abs_diff(other.run)
    }
}

impl Sum {
    fn add(&mut self, more: &Self) {
        self.during =
            self.during.start.min(more.during.start)..self.during.end.max(more.during.end);
        self.blocked += more.blocked;
        self.runnable += more.runnable;
        self.count += more.count;
    }

    /// Takes one of so many equal parts.
    fn split_off(&mut self, parts: u64) -> Self {
        let take = |amount: &mut u64| {
            let part = *amount / parts;
            *amount -= part;
            part
        };
        Self {
            during: self.during.clone(),
            blocked: take(&mut self.blocked),
            runnable: take(&mut self.runnable),
            count: take(&mut self.count),
        }
    }
}
