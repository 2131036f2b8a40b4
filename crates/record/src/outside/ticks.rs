//! When to look at the threads next.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::quality::FixedState;
use rustix::time::{ClockId, clock_gettime};

use crate::target::now;

/// What was found is passed on this often.
pub(crate) const ROUND_NS: u64 = 40_000_000;
/// Looking may take one part in so many of a CPU. Beyond that, the ticks come further apart.
const CPU_SHARE: u64 = 25;
/// The CPU time that a burst of work may take before that limit applies.
const BURST_NS: u64 = 10_000_000;
/// Whatever it costs, ticks are no further apart on average, so that every long wait is seen.
const LONGEST_NS: u64 = 60_000_000;
/// The time between ticks while every thread stays as it is.
const IDLE_NS: u64 = 8_000_000;
/// After so long without activity, the ticks begin to slow down.
const PATIENCE_NS: u64 = 20_000_000;
/// A tick that comes later than this had to wait for a CPU.
const LATE_NS: u64 = 250_000;

/// Ticks at random intervals, so that they cannot fall into step with a periodic program.
pub(crate) struct Ticks {
    period: u64,
    count: u64,
    due: u64,
    last_activity: u64,
    /// The calling thread's CPU time when the tick began.
    began: u64,
    /// When the CPU time that was spent so far will have been within its share.
    paid_off: u64,
}

impl Ticks {
    /// `period` is the mean time between ticks, in nanoseconds. The first is due at once.
    pub(crate) fn new(period: u64) -> Self {
        let start = now();
        Self { period, count: 0, due: start, last_activity: start, began: 0, paid_off: start }
    }

    pub(crate) fn time_left(&self) -> Duration {
        Duration::from_nanos(self.due.saturating_sub(now()))
    }

    /// Returns whether the tick is at its random moment, and not where the scheduler put it.
    pub(crate) fn begin(&mut self) -> bool {
        self.began = cpu_time();
        now().checked_sub(self.due).is_some_and(|delay| delay < LATE_NS)
    }

    /// `was_active` says that there was something new to look at.
    pub(crate) fn end(&mut self, was_active: bool) {
        let time = now();
        if was_active {
            self.last_activity = time;
        }
        let quiet = (time - self.last_activity).saturating_sub(PATIENCE_NS);
        let wanted = self.period.max((quiet / 8).min(IDLE_NS));

        let cost = cpu_time().saturating_sub(self.began) * CPU_SHARE;
        let allowance = BURST_NS * CPU_SHARE;
        self.paid_off = (self.paid_off.max(time) + cost).min(time + 2 * allowance);
        let affordable = if self.paid_off > time + allowance { cost.min(LONGEST_NS) } else { 0 };

        let mean = wanted.max(affordable).max(1);
        self.count += 1;
        self.due = time + mean / 2 + FixedState::default().hash_one(self.count) % mean;
    }
}

/// The calling thread's, in nanoseconds.
pub(crate) fn cpu_time() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
