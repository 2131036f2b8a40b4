//! Gives a thread's running and preempted time to the samples of its running.

use std::ops::Range;

use proftally_capture::{TaskId, ThreadState};

use super::{Means, Sampled};
use crate::outside::{Output, Place, Spent, share};

/// A longer wait for a CPU is sent by itself, with its own times.
const LONG_WAIT_NS: u64 = 10_000_000;

pub(super) struct Running {
    task: TaskId,
    means: Means,
    /// The time that no sample has taken yet.
    ran: u64,
    preempted: u64,
    latest: Option<Box<dyn Sampled>>,
}

impl Running {
    pub(super) fn new(task: TaskId, means: Means) -> Self {
        Self { task, means, ran: 0, preempted: 0, latest: None }
    }

    pub(super) fn ran(&mut self, time: u64) {
        self.ran += time;
    }

    pub(super) fn was_preempted(&mut self, during: Range<u64>, out: &mut Output<'_>) {
        let length = during.end - during.start;
        if length < LONG_WAIT_NS {
            self.preempted += length;
        } else {
            let is_recent = self.means.sees_kernel || self.ran <= 2 * self.reserve();
            let place = place_of(self.latest.as_deref().filter(|_| is_recent));
            out.send(Spent::whole(self.task, ThreadState::Runnable, during, place));
        }
    }

    /// Where the kernel is not sampled, a sample takes no more than its period. The system time
    /// before it may well be another function's.
    pub(super) fn sampled(&mut self, time: u64, sample: Box<dyn Sampled>, out: &mut Output<'_>) {
        let period = self.means.period.filter(|_| !self.means.sees_kernel).unwrap_or(u64::MAX);
        self.send(self.ran.min(period), time, Place::Sample(sample.chain()), out);
        self.latest = Some(sample);
    }

    /// Disposes of the time that the next sample cannot take. Up to `limit` of it is returned, as
    /// that of entering and leaving the calls that slept.
    pub(super) fn take_unsampled(&mut self, limit: u64, time: u64, out: &mut Output<'_>) -> u64 {
        if self.means.sees_kernel && self.means.period.is_some() {
            return 0;
        }
        let unsampled = self.ran.saturating_sub(self.reserve());
        let in_calls = unsampled.min(limit);
        self.ran -= in_calls;
        if unsampled > in_calls {
            self.send(unsampled - in_calls, time, Place::Unknown, out);
        }
        in_calls
    }

    /// Likewise, and what was kept for the next sample goes to the latest one.
    pub(super) fn take_everything(&mut self, limit: u64, time: u64, out: &mut Output<'_>) -> u64 {
        let mut in_calls = self.take_unsampled(limit, time, out);
        let latest = self.latest.take();
        if latest.is_none() {
            let more = self.ran.min(limit - in_calls);
            self.ran -= more;
            in_calls += more;
        }
        self.send(self.ran, time, place_of(latest.as_deref()), out);
        self.latest = latest;
        in_calls
    }

    /// A thread has a timer on each CPU, so its samples can be more than a period apart.
    fn reserve(&self) -> u64 {
        2 * self.means.period.unwrap_or(0)
    }

    /// Sends running time that ended at `time`, with its share of the preempted time.
    fn send(&mut self, ran: u64, time: u64, place: Place<'_>, out: &mut Output<'_>) {
        let preempted =
            if ran == self.ran { self.preempted } else { share(self.preempted, ran, self.ran) };
        self.ran -= ran;
        self.preempted -= preempted;
        let during = time.saturating_sub(ran + preempted)..time;
        let spent = Spent::whole(self.task, ThreadState::Running, during, place);
        out.send(Spent { weight: ran, ..spent.clone() });
        out.send(Spent { weight: preempted, state: ThreadState::Runnable, ..spent });
    }
}

fn place_of(sample: Option<&dyn Sampled>) -> Place<'_> {
    sample.map_or(Place::Unknown, |sample| Place::Sample(sample.chain()))
}
