//! Splits a thread's life by the scheduler's totals. What they leave is blocked time.
//!
//! The totals are exact while a thread is blocked. Otherwise they lack the time since the last
//! timer tick, or all of a wait for a CPU that goes on. The parts add up to the life all the same.

use super::procfs::Schedstat;

/// The longest that the scheduler's total of a running thread lags: a tick at `CONFIG_HZ=100`.
const LAG_NS: u64 = 10_000_000;

/// Nanoseconds in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Split {
    pub(crate) running: u64,
    pub(crate) runnable: u64,
    pub(crate) blocked: u64,
}

pub(crate) struct Stopwatch {
    /// The start, plus all time that was taken.
    until: u64,
    /// How much of the scheduler's totals was taken, which can be ahead of them.
    running: u64,
    runnable: u64,
}

impl Stopwatch {
    pub(crate) fn new(start: u64, totals: Schedstat) -> Self {
        Self { until: start, running: totals.running, runnable: totals.runnable }
    }

    pub(crate) fn until(&self) -> u64 {
        self.until
    }

    /// The time that has not been taken.
    pub(crate) fn left(&self, time: u64) -> u64 {
        time.saturating_sub(self.until)
    }

    /// Takes the running and runnable time that the totals have gained.
    pub(crate) fn take_gains(&mut self, totals: Schedstat, time: u64) -> Split {
        let left = self.left(time);
        let running = totals.running.saturating_sub(self.running).min(left);
        let runnable = totals.runnable.saturating_sub(self.runnable).min(left - running);
        self.take(Split { running, runnable, blocked: 0 })
    }

    /// Takes time that the totals will never show.
    pub(crate) fn skip(&mut self, length: u64) {
        self.until += length;
    }

    /// Takes all that is left of a thread that is awake. Its totals last changed at `changed`.
    /// Without `has_slept`, what they lack was taken from it by interrupts or a hypervisor.
    pub(crate) fn take_rest(&mut self, time: u64, changed: u64, has_slept: bool) -> Split {
        let left = self.left(time);
        let unchanged = time.saturating_sub(changed);
        let mut split = self.take(if unchanged > 2 * LAG_NS {
            Split { runnable: unchanged.min(left), ..Split::default() }
        } else {
            Split { running: (unchanged + LAG_NS / 4).min(left), ..Split::default() }
        });
        let rest = self.left(time);
        self.skip(rest);
        *(if has_slept { &mut split.blocked } else { &mut split.runnable }) += rest;
        split
    }

    fn take(&mut self, split: Split) -> Split {
        self.running += split.running;
        self.runnable += split.runnable;
        self.until += split.running + split.runnable;
        split
    }
}
