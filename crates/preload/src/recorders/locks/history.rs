//! Tells a waiter who held its lock.
//!
//! Several threads can hold a lock in turn during one wait. Each adds its hold to the lock's
//! history as it releases, and the waiter blames the hold that covers the most of its wait.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::recorded::Recorded;
use super::{Shared, now};
use crate::layout::Id;
use crate::layout::locks::Holder;
use crate::runtime::index;

/// Two locks that share a history and are waited for at once can lose holders, but not swap them.
pub(crate) type HoldHistories = [HoldHistory; 4096];

/// The thread that is using a history may be stopped by a signal, so nobody waits for it. After
/// this many attempts, which take about a microsecond, the holder is left unknown.
const ATTEMPTS: usize = 200;

#[repr(align(64))]
pub(crate) struct HoldHistory {
    waiters: AtomicU64,
    /// Since when there have been waiters.
    since: AtomicU64,
    is_in_use: AtomicBool,
    holds: UnsafeCell<Holds>,
}

// SAFETY: the flag guards the holds.
unsafe impl Sync for HoldHistory {}

/// Each is shorter than the one before: no waiter will blame a hold that a longer one followed.
#[derive(Default)]
struct Holds {
    address: u64,
    count: usize,
    list: [Hold; 14],
}

#[derive(Clone, Copy, Default)]
struct Hold {
    start: u64,
    end: u64,
    holder: Holder,
}

impl Recorded {
    #[inline(always)]
    pub(crate) fn history(self, address: u64) -> &'static HoldHistory {
        let histories = &self.thread.process::<Shared>().histories;
        &histories[index::hash(address) as usize % histories.len()]
    }

    #[inline(always)]
    pub(crate) fn has_waiters(self, address: u64) -> bool {
        self.history(address).waiters.load(Relaxed) != 0
    }

    /// Adds the hold that is ending to the history, if anybody waits. Without a `start`, it began
    /// when the last one ended, which is not so for readers.
    #[inline(always)]
    pub(crate) fn note_release(self, address: u64, holder: Holder, start: Option<u64>) {
        if self.has_waiters(address) {
            self.add_to_history(address, holder, start);
        }
    }

    #[inline(never)]
    fn add_to_history(self, address: u64, mut holder: Holder, start: Option<u64>) {
        if holder.stack == Id::NONE {
            holder.stack = self.stack();
        }
        let (history, end) = (self.history(address), now());
        let waited_since = history.since.load(Relaxed);
        history.try_with(|holds| holds.push(address, waited_since, start, end, holder));
    }
}

impl HoldHistory {
    pub(crate) fn add_waiter(&self, time: u64) {
        if self.waiters.fetch_add(1, Relaxed) == 0 {
            self.since.store(time, Relaxed);
        }
    }

    /// Returns who is to blame for the wait that began at `start`.
    pub(crate) fn remove_waiter(&self, address: u64, start: u64) -> Option<Holder> {
        self.waiters.fetch_sub(1, Relaxed);
        self.try_with(|holds| holds.longest_since(address, start))?
    }

    fn try_with<R>(&self, work: impl FnOnce(&mut Holds) -> R) -> Option<R> {
        for _ in 0..ATTEMPTS {
            if !self.is_in_use.swap(true, Acquire) {
                // SAFETY: this thread has set the flag.
                let result = work(unsafe { &mut *self.holds.get() });
                self.is_in_use.store(false, Release);
                return Some(result);
            }
        }
        None
    }
}

impl Holds {
    fn push(
        &mut self,
        address: u64,
        waited_since: u64,
        start: Option<u64>,
        end: u64,
        holder: Holder,
    ) {
        let last_end = self.list[..self.count].last().map_or(0, |last| last.end);
        if self.address != address || last_end <= waited_since {
            (self.address, self.count) = (address, 0);
        }
        let previous_end = if self.count == 0 { 0 } else { last_end };
        let start = start.unwrap_or(previous_end).max(waited_since).min(end);
        let earlier = self.list[..self.count].iter();
        let longer = earlier.take_while(|hold| hold.end - hold.start > end - start).count();
        let position = longer.min(self.list.len() - 1);
        self.list[position] = Hold { start, end, holder };
        self.count = position + 1;
    }

    fn longest_since(&self, address: u64, start: u64) -> Option<Holder> {
        if self.address != address {
            return None;
        }
        let during = self.list[..self.count].iter().filter(|hold| hold.end >= start);
        during.max_by_key(|hold| hold.end - hold.start.max(start)).map(|hold| hold.holder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by(caller: u64) -> Holder {
        Holder { caller, ..Holder::default() }
    }

    #[test]
    fn a_wait_is_blamed_on_the_hold_that_covers_most_of_it() {
        let mut holds = Holds::default();
        for (end, caller) in [(110, 1), (200, 2), (230, 3), (240, 4)] {
            holds.push(8, 100, None, end, by(caller));
        }
        let blamed = [100, 180, 228, 241].map(|start| holds.longest_since(8, start));
        assert_eq!(blamed, [Some(by(2)), Some(by(3)), Some(by(4)), None]);
        assert_eq!(holds.longest_since(16, 100), None, "another lock shares the history");
    }

    #[test]
    fn a_history_that_a_stopped_thread_is_using_is_passed_over() {
        let (waiters, since, holds) = Default::default();
        let history = HoldHistory { waiters, since, is_in_use: false.into(), holds };
        history.add_waiter(100);
        let inner = history.try_with(|holds| {
            holds.push(8, 100, None, 200, by(1));
            history.remove_waiter(8, 100)
        });
        assert_eq!(inner, Some(None));
        assert_eq!(history.remove_waiter(8, 100), Some(by(1)));
    }
}
