//! One thread's stretches on and off the CPU.

use std::mem;
use std::sync::Arc;

use proftally_capture::{TaskId, ThreadState};

use super::running::Running;
use super::sleeps::{Sleep, Sleeps};
use super::{Means, Sampled, waking};
use crate::outside::look::{Look, Seen, Sight};
use crate::outside::{Output, Place, Site, Spent};

/// So many sleeps wait for a reading of the scheduler's totals, which may never come.
const MOST_UNSETTLED: usize = 1 << 16;
/// A second record of one switch comes within this time.
const REPETITION_NS: u64 = 20_000;

pub(super) struct Timeline {
    task: TaskId,
    /// What a sleep is called.
    sleeping: ThreadState,
    state: State,
    /// The start of that part of the state which has not been accounted for.
    since: u64,
    /// How long the thread has run since it last slept.
    run_length: u64,
    /// The sleeps that have ended since the last reading. They still include their waits for a CPU.
    unsettled: Vec<Sleep>,
    /// The scheduler's total of runnable time at that reading, and the preempted time since.
    runnable_total: Option<u64>,
    preempted: u64,
    /// By how much that total was ahead of the switch records. It has part of a wait that goes on
    /// if the thread was moved to another CPU, and lacks one that ended while we read.
    ahead: i64,
    /// The scheduler's total of running time, as far as it has been accounted for.
    running_total: Option<u64>,
    whole_sleeps: bool,
    running: Running,
    sleeps: Sleeps,
}

enum State {
    /// The thread was there before us, and its next record will tell.
    Unknown {
        is_awake: bool,
    },
    Running,
    Preempted,
    Asleep {
        site: Option<Arc<Site>>,
        last_seen: u64,
    },
}

impl Timeline {
    /// A thread that is met in the middle of its life.
    pub(super) fn met(task: TaskId, means: Means, time: u64) -> Self {
        let sleeping = if means.has_schedstat { ThreadState::Blocked } else { ThreadState::OffCpu };
        Self {
            task,
            sleeping,
            state: State::Unknown { is_awake: false },
            since: time,
            run_length: 0,
            unsettled: Vec::new(),
            runnable_total: None,
            preempted: 0,
            ahead: 0,
            running_total: None,
            whole_sleeps: means.whole_sleeps,
            running: Running::new(task, means),
            sleeps: Sleeps::new(task, sleeping),
        }
    }

    pub(super) fn started(task: TaskId, means: Means, time: u64) -> Self {
        Self { state: State::Preempted, runnable_total: Some(0), ..Self::met(task, means, time) }
    }

    /// The scheduler's totals go on across an `exec`.
    pub(super) fn continue_totals_of(&mut self, before: &Self) {
        if before.unsettled.is_empty() {
            (self.runnable_total, self.preempted) = (before.runnable_total, before.preempted);
        }
    }

    pub(super) fn has_site(&self) -> bool {
        matches!(self.state, State::Asleep { site: Some(_), .. })
    }

    pub(super) fn switch_in(&mut self, time: u64, out: &mut Output<'_>) {
        match self.state {
            State::Unknown { is_awake: true } => self.state = State::Preempted,
            State::Unknown { is_awake: false } => self.state = self.asleep(),
            _ => {}
        }
        self.change(time, State::Running, out);
    }

    pub(super) fn switch_out(&mut self, time: u64, is_preempted: bool, out: &mut Output<'_>) {
        // A thread that started while we attached can have two events that tell of each switch.
        if matches!(self.state, State::Asleep { .. }) && time < self.since + REPETITION_NS {
            return;
        }
        let asleep = State::Asleep { site: None, last_seen: time };
        self.change(time, if is_preempted { State::Preempted } else { asleep }, out);
    }

    pub(super) fn sample(&mut self, time: u64, sample: Box<dyn Sampled>, out: &mut Output<'_>) {
        self.change(time, State::Running, out);
        self.running.sampled(time, sample, out);
    }

    /// The stop was no sleep of the program's: the thread could have run on.
    pub(super) fn stop(
        &mut self,
        time: u64,
        sample: Option<Box<dyn Sampled>>,
        out: &mut Output<'_>,
    ) {
        if let State::Asleep { .. } = self.state {
            // The scheduler does not count it among the waits for a CPU.
            self.running.was_preempted(self.since..time.max(self.since), out);
            (self.state, self.since) = (State::Preempted, time.max(self.since));
        }
        if let Some(sample) = sample {
            self.running.sampled(time, sample, out);
        }
    }

    pub(super) fn look(&mut self, time: u64, look: Look, out: &mut Output<'_>) {
        if let Some(totals) = look.schedstat {
            let before = self.runnable_total.replace(totals.runnable).unwrap_or(totals.runnable);
            let gain = totals.runnable.saturating_sub(before) as i64;
            let preempted = mem::take(&mut self.preempted) as i64;
            let after_waking = gain - preempted + self.ahead;
            let settled = self.settle(after_waking.max(0) as u64, out) as i64;
            // Such a difference lasts for one reading. An older one is not made up for.
            self.ahead = (after_waking - settled).clamp(-preempted, gain);
            if matches!((&look.seen, &self.state), (Seen::Blocked(_), State::Asleep { .. })) {
                self.catch_up_with(totals.running);
            }
        }
        match (look.seen, &mut self.state) {
            (Seen::Blocked(site), _) if site.sight == Sight::Torn => {
                self.sleeps.glimpsed(site);
            }
            (Seen::Blocked(seen), State::Asleep { site, last_seen }) => {
                *last_seen = time.saturating_sub(seen.lag).max(*last_seen);
                // A child can end, and a socket can close, just before the sleep does.
                if site.is_none() || !seen.resource.is_vague() {
                    *site = Some(seen);
                }
            }
            (Seen::Blocked(site), State::Unknown { .. }) => {
                self.state = State::Asleep { site: Some(site), last_seen: time };
            }
            // The record of the switch was lost.
            (Seen::Blocked(site), _) => {
                self.change(time, State::Asleep { site: Some(site), last_seen: time }, out);
            }
            (Seen::Awake, State::Unknown { is_awake }) => *is_awake = true,
            _ => {}
        }
    }

    /// Returns whether more will follow without a further record.
    pub(super) fn send_settled(&mut self, time: u64, out: &mut Output<'_>) -> bool {
        let is_running = matches!(self.state, State::Running);
        if is_running {
            self.change(time, State::Running, out);
        }
        let in_calls = self.running.take_unsampled(self.sleeps.cost_of_calls(), time, out);
        self.sleeps.send(time, in_calls, false, out);
        is_running || !self.sleeps.is_empty()
    }

    pub(super) fn send_everything(&mut self, time: u64, out: &mut Output<'_>) {
        self.settle(0, out);
        match &self.state {
            State::Asleep { site, .. } => {
                let part = self.since..time;
                let spent = Spent::whole(self.task, self.sleeping, part, Place::at(site.as_ref()));
                out.send(Spent { is_open: true, ..spent });
                self.since = self.since.max(time);
            }
            State::Preempted => self.change(time, State::Preempted, out),
            State::Running | State::Unknown { .. } => self.change(time, State::Running, out),
        }
        let in_calls = self.running.take_everything(self.sleeps.cost_of_calls(), time, out);
        self.sleeps.send(time, in_calls, true, out);
    }

    /// The kernel writes its record when a switch is done, but charges the thread for the switch
    /// too. In a virtual machine that is a notable part of a short sleep.
    fn catch_up_with(&mut self, running_total: u64) {
        let accounted = self.running_total.get_or_insert(running_total);
        if running_total > *accounted && !self.whole_sleeps {
            self.sleeps.include_switching(running_total - mem::replace(accounted, running_total));
        }
    }

    fn asleep(&self) -> State {
        State::Asleep { site: None, last_seen: self.since }
    }

    /// Accounts for the state that ends.
    fn change(&mut self, time: u64, next: State, out: &mut Output<'_>) {
        let time = time.max(self.since);
        let start = mem::replace(&mut self.since, time);
        match mem::replace(&mut self.state, next) {
            State::Running | State::Unknown { .. } => {
                self.run_length += time - start;
                self.running_total = self.running_total.map(|total| total + (time - start));
                self.running.ran(time - start);
            }
            State::Preempted => {
                self.preempted += time - start;
                self.running.was_preempted(start..time, out);
            }
            State::Asleep { site, last_seen } => {
                self.unsettled.push(Sleep {
                    during: start..time,
                    runnable: time - last_seen.clamp(start, time),
                    run_length: mem::take(&mut self.run_length),
                    site,
                });
                if self.unsettled.len() >= MOST_UNSETTLED {
                    self.settle(0, out);
                }
            }
        }
    }

    /// Shares out what the unsettled sleeps spent waiting for a CPU. Returns how much they took.
    fn settle(&mut self, runnable: u64, out: &mut Output<'_>) -> u64 {
        let taken = waking::share_waits(&mut self.unsettled, runnable);
        for sleep in self.unsettled.drain(..) {
            self.sleeps.add(sleep, out);
        }
        taken
    }
}
