//! Measures how long a thread that leaves a condition variable is kept from its mutex.
//!
//! libc takes the mutex again without passing through our wrappers, so the other threads keep the
//! account. One that signals notes when the waiter is woken. One that releases the mutex while
//! others sleep on it adds the part of its hold that came after that moment.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::recorded::Recorded;
use super::{CLOCK_REALTIME, Shared, Timespec, now, read_clock};
use crate::layout::Id;
use crate::layout::locks::{Held, Holder, Kind, UnfollowedRetake, Wait};
use crate::runtime::index;

/// A thread takes about this many nanoseconds to wake, so a shorter hold has not kept it waiting.
const WAKE_UP_TIME: u64 = 50_000;

/// For this many nanoseconds a new waiter may not have reached libc's queue, and so may miss a
/// signal from a thread that does not hold the mutex.
const QUEUEING_TIME: u64 = 20_000;

/// The threads that are in a call to wait on a condition variable.
pub(crate) struct ConditionWaiters {
    /// By the hash of an address: how many have it as their condition variable or their mutex.
    counts: [AtomicU32; 4096],
    /// By the number of the thread's activity. They lie side by side to be searched quickly.
    all: [Waiter; 16384],
}

/// Only a thread that holds `mutex` touches the fields from `blocked` on.
struct Waiter {
    /// 0 while the thread is in no such call.
    condition: AtomicU64,
    mutex: AtomicU64,
    start: AtomicU64,
    /// Without a timeout, a far time that no other wait of the thread has.
    deadline: AtomicU64,
    /// When it was signalled; until then its deadline.
    woken: AtomicU64,
    /// The address of the [`Wait`] that the tool reads.
    published: AtomicU64,
    /// How long others have held the mutex since it was woken.
    blocked: AtomicU64,
    last_release: AtomicU64,
    longest_hold: AtomicU64,
    longest_holder: Held,
}

/// The part of a wait on a condition variable that was spent waiting for the mutex.
pub(crate) struct Retake {
    pub(crate) mutex: u64,
    pub(crate) length: u64,
    pub(crate) holder: Holder,
}

impl Recorded {
    /// The thread, which still holds `mutex`, has begun its wait on `condition`.
    #[inline(never)]
    pub(crate) fn expect_retake(self, condition: u64, mutex: u64, timeout: Option<&Timespec>) {
        let Some(waiter) = self.own_waiter() else { return };
        let wait = &self.activity.wait;
        let start = wait.start.load(Relaxed);
        let deadline = timeout.map_or(u64::MAX - start, |time| on_our_clock(time, start));
        waiter.mutex.store(mutex, Relaxed);
        waiter.start.store(start, Relaxed);
        waiter.published.store(&raw const *wait as u64, Relaxed);
        waiter.deadline.store(deadline, Relaxed);
        waiter.reset();
        waiter.condition.store(condition, Release);
        self.waiter_count(condition).fetch_add(1, Relaxed);
        self.waiter_count(mutex).fetch_add(1, Relaxed);

        let first_use = Id(wait.stack.load(Relaxed));
        wait.mutex_object
            .store(self.peek_object(Kind::Mutex, mutex).unwrap_or(first_use).0, Relaxed);
        wait.mutex.store(mutex, Release);
    }

    /// Tells the tool, once, that some time for a mutex may be counted for a condition variable.
    #[cold]
    pub(crate) fn note_unfollowed_retake(self) {
        if !self.thread.process::<Shared>().has_unfollowed_retake.swap(true, Relaxed) {
            self.thread.enter(|tables| tables.append(UnfollowedRetake, &[]).map(drop));
        }
    }

    /// The thread's wait has ended at `end`. Returns the retake, if the mutex kept it waiting.
    #[inline(never)]
    pub(crate) fn finish_retake(self, was_signalled: bool, end: u64) -> Option<Retake> {
        let waiter = self.own_waiter()?;
        let (condition, mutex) = (waiter.condition.load(Relaxed), waiter.mutex.load(Relaxed));
        if condition == 0 {
            return None;
        }
        waiter.condition.store(0, Relaxed);
        self.activity.wait.mutex.store(0, Relaxed);
        self.waiter_count(condition).fetch_sub(1, Relaxed);
        self.waiter_count(mutex).fetch_sub(1, Relaxed);
        self.local().last_acquired.set((mutex, end));

        // libc need not wake the oldest waiter. Then this one has had another's signal.
        let mut account = waiter;
        if was_signalled && waiter.woken.load(Relaxed) > end {
            let others = self.waiters_on(condition).filter(|it| it.mutex.load(Relaxed) == mutex);
            let signalled = others.filter(|other| other.is_signalled());
            account = signalled.min_by_key(|other| other.woken.load(Relaxed))?;
        }
        let length = account.blocked.load(Relaxed).min(end - waiter.start.load(Relaxed));
        let holder = account.longest_holder.holder();
        account.reset();
        (length >= WAKE_UP_TIME).then_some(Retake { mutex, length, holder })
    }

    /// The thread is about to wake one waiter of `condition`, or all.
    #[inline(never)]
    pub(crate) fn signals(self, condition: u64, wakes_all: bool) {
        let time = now();
        let mut oldest: Option<(u64, &Waiter, u64)> = None;
        for waiter in self.waiters_on(condition) {
            let (start, deadline) = (waiter.start.load(Relaxed), waiter.deadline.load(Relaxed));
            let is_queued = start + QUEUEING_TIME <= time
                || self.activity.hold_on(waiter.mutex.load(Relaxed)).is_some();
            if deadline <= time || waiter.is_signalled() || !is_queued {
                continue;
            }
            if wakes_all {
                waiter.wake(condition, deadline, time);
            } else if oldest.is_none_or(|(oldest_start, ..)| start < oldest_start) {
                oldest = Some((start, waiter, deadline));
            }
        }
        if let Some((_, waiter, deadline)) = oldest {
            waiter.wake(condition, deadline, time);
        }
    }

    /// The thread is about to release `mutex`, on which others may be asleep.
    #[inline(never)]
    pub(crate) fn charge_retakes(self, mutex: u64, mut holder: Holder) {
        let end = now();
        // A hold that began without a wait has no known start.
        let (address, time) = self.local().last_acquired.get();
        let acquired = if address == mutex { time } else { 0 };
        for waiter in self.waiters() {
            if waiter.condition.load(Acquire) == 0 || waiter.mutex.load(Relaxed) != mutex {
                continue;
            }
            let woken = waiter.woken.load(Relaxed);
            if woken >= end {
                continue;
            }
            let start = woken.max(waiter.last_release.load(Relaxed)).max(acquired);
            let length = end.saturating_sub(start);
            let blocked = waiter.blocked.load(Relaxed) + length;
            waiter.blocked.store(blocked, Relaxed);
            waiter.last_release.store(end, Relaxed);
            if length > waiter.longest_hold.load(Relaxed) {
                if holder.stack == Id::NONE && blocked >= WAKE_UP_TIME {
                    holder.stack = self.stack();
                }
                waiter.longest_hold.store(length, Relaxed);
                waiter.longest_holder.set(mutex, holder);
            }
        }
    }

    /// Whether a thread may be waiting with this condition variable or mutex.
    #[inline(always)]
    pub(crate) fn has_condition_waiters(self, address: u64) -> bool {
        self.waiter_count(address).load(Relaxed) != 0
    }

    #[inline(always)]
    fn waiter_count(self, address: u64) -> &'static AtomicU32 {
        let counts = &self.thread.process::<Shared>().condition_waiters.counts;
        &counts[index::hash(address) as usize % counts.len()]
    }

    fn own_waiter(self) -> Option<&'static Waiter> {
        let all = &self.thread.process::<Shared>().condition_waiters.all;
        all.get(self.activity.number.load(Relaxed) as usize)
    }

    fn waiters(self) -> impl Iterator<Item = &'static Waiter> {
        let process = self.thread.process::<Shared>();
        process.condition_waiters.all.iter().take(process.activities.load(Relaxed) as usize)
    }

    fn waiters_on(self, condition: u64) -> impl Iterator<Item = &'static Waiter> {
        self.waiters().filter(move |waiter| waiter.condition.load(Acquire) == condition)
    }
}

impl Waiter {
    fn is_signalled(&self) -> bool {
        self.woken.load(Relaxed) != self.deadline.load(Relaxed)
    }

    /// The thread may have gone on to another wait since `deadline` was read. Then nothing changes.
    fn wake(&self, condition: u64, deadline: u64, time: u64) {
        if self.condition.load(Acquire) == condition
            && self.woken.compare_exchange(deadline, time, Relaxed, Relaxed).is_ok()
        {
            self.publish(time);
        }
    }

    fn reset(&self) {
        let deadline = self.deadline.load(Relaxed);
        self.woken.store(deadline, Relaxed);
        self.publish(deadline);
        self.blocked.store(0, Relaxed);
        self.last_release.store(0, Relaxed);
        self.longest_hold.store(0, Relaxed);
    }

    fn publish(&self, woken: u64) {
        // SAFETY: it is null or part of an entry, which stays where it is.
        if let Some(wait) = unsafe { (self.published.load(Relaxed) as *const Wait).as_ref() } {
            wait.woken.store(woken, Relaxed);
        }
    }
}

/// A deadline on `CLOCK_MONOTONIC`, no earlier than `start`. Where a condition variable keeps its
/// clock differs between releases of glibc, so the clock that is nearer to the deadline is taken.
fn on_our_clock(deadline: &Timespec, start: u64) -> u64 {
    let (deadline, wall) = (deadline.nanoseconds(), read_clock(CLOCK_REALTIME));
    let base = if deadline.abs_diff(wall) < deadline.abs_diff(start) { wall } else { start };
    start.saturating_add(deadline.saturating_sub(base)).min(u64::MAX - start)
}
