//! Tells a waiter who held its lock.
//!
//! Several holders can take their turn during one wait. Each posts its turn on the lock's history
//! as it releases, and the waiter blames the one whose turn covers the most of its wait.

use core::cell::UnsafeCell;
use core::hint;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::Shared;
use super::now;
use super::watched::Watched;
use crate::layout::Id;
use crate::layout::locks::Holder;
use crate::runtime::index;

/// Two locks that share a history and are waited for at once can lose holders, but not swap them.
pub(crate) type HoldHistories = [HoldHistory; 4096];

/// Nobody waits for a history: its user may be the code that a signal interrupted.
const ATTEMPTS: usize = 200;

#[repr(align(64))]
pub(crate) struct HoldHistory {
    waiters: AtomicU64,
    /// Since when there have been waiters.
    since: AtomicU64,
    is_in_use: AtomicBool,
    turns: UnsafeCell<Turns>,
}

// SAFETY: the flag guards the turns.
unsafe impl Sync for HoldHistory {}

/// Each is shorter than the one before: no waiter will blame a turn that a longer one followed.
struct Turns {
    address: u64,
    count: usize,
    list: [Turn; 14],
}

#[derive(Clone, Copy)]
struct Turn {
    start: u64,
    end: u64,
    holder: Holder,
}

impl Watched {
    #[inline(always)]
    pub(crate) fn history(self, address: u64) -> &'static HoldHistory {
        let histories = &self.thread.process::<Shared>().histories;
        &histories[index::hash(address) as usize % histories.len()]
    }

    #[inline(always)]
    pub(crate) fn has_waiters(self, address: u64) -> bool {
        self.history(address).waiters.load(Relaxed) != 0
    }

    /// Posts the turn that is ending, if anybody waits. Without a `start`, it began when the last
    /// one ended, which is not so for readers.
    #[inline(always)]
    pub(crate) fn end_turn(self, address: u64, holder: Holder, start: Option<u64>) {
        if self.has_waiters(address) {
            self.post(address, holder, start);
        }
    }

    #[inline(never)]
    fn post(self, address: u64, mut holder: Holder, start: Option<u64>) {
        if holder.stack == Id::NONE {
            holder.stack = self.stack();
        }
        let (history, end) = (self.history(address), now());
        history.with(|turns| turns.push(address, history.since.load(Relaxed), start, end, holder));
    }
}

impl HoldHistory {
    pub(crate) fn join(&self, time: u64) {
        if self.waiters.fetch_add(1, Relaxed) == 0 {
            self.since.store(time, Relaxed);
        }
    }

    /// Returns who is to blame for the wait that began at `start`.
    pub(crate) fn leave(&self, address: u64, start: u64) -> Option<Holder> {
        self.waiters.fetch_sub(1, Relaxed);
        self.with(|turns| turns.longest_since(address, start))?
    }

    fn with<R>(&self, work: impl FnOnce(&mut Turns) -> R) -> Option<R> {
        (0..ATTEMPTS).find(|_| {
            let is_taken = self.is_in_use.swap(true, Acquire);
            is_taken.then(hint::spin_loop).is_none()
        })?;
        // SAFETY: this thread has set the flag.
        let result = work(unsafe { &mut *self.turns.get() });
        self.is_in_use.store(false, Release);
        Some(result)
    }
}

impl Turns {
    fn push(
        &mut self,
        address: u64,
        waited_since: u64,
        start: Option<u64>,
        end: u64,
        holder: Holder,
    ) {
        let earlier = &self.list[..self.count];
        let last = earlier.last().filter(|last| self.address == address && last.end > waited_since);
        let start = start.or(last.map(|last| last.end)).unwrap_or(0).max(waited_since).min(end);
        let is_longer = |turn: &&Turn| last.is_some() && turn.end - turn.start > end - start;
        let kept = earlier.iter().take_while(is_longer).count().min(self.list.len() - 1);
        self.list[kept] = Turn { start, end, holder };
        (self.address, self.count) = (address, kept + 1);
    }

    fn longest_since(&self, address: u64, start: u64) -> Option<Holder> {
        let turns = self.list[..self.count].iter();
        let during = turns.filter(|turn| self.address == address && turn.end >= start);
        during.max_by_key(|turn| turn.end - turn.start.max(start)).map(|turn| turn.holder)
    }
}
