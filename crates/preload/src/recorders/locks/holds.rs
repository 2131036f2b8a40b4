//! Follows which locks a thread holds, and where it took them.
//!
//! A stack costs many times what a free lock does. So a hold always has its return address, and
//! a stack only within the thread's budget, or from its release if another thread waits.

use core::sync::atomic::Ordering::Relaxed;

use super::Shared;
use super::now;
use super::recorded::{Local, Recorded};
use crate::layout::Id;
use crate::layout::locks::{Activity, Held, Holder, Key, Kind, TooManyHolds};
use crate::runtime::{shared_memory, thread};

/// The stacks that a thread may take for free locks before it has to earn more.
const STACK_BUDGET: u64 = 1000;
/// A thread earns one by waiting this many nanoseconds, so they cost it about a hundredth.
const WAIT_PER_STACK: u64 = 50_000;

/// The calling thread's activity, if a hold needs no more than a place in it. This keeps the
/// commonest case, a busy thread with a free mutex, to a few instructions.
#[inline(always)]
pub(crate) fn fast_path_activity() -> Option<&'static Activity> {
    let local = thread::existing()?.local::<Local>();
    let is_open = shared_memory::header()?.has_closed.load(Relaxed) == 0;
    // While holds are measured, no stack counts as spent.
    local
        .activity
        .get()
        .filter(|_| is_open && local.spent_stacks.get() >= STACK_BUDGET)
        .map(|it| &**it)
}

impl Recorded {
    /// Describes a call that is about to take a lock, so that the work does not lengthen the hold.
    #[inline(always)]
    pub(crate) fn holder(self, caller: u64) -> Holder {
        let spent = &self.local().spent_stacks;
        if spent.get() >= STACK_BUDGET {
            return Holder { caller, module: self.module_of(caller), stack: Id::NONE };
        }
        spent.set(spent.get() + u64::from(!self.measures_holds()));
        Holder { caller, module: Id::NONE, stack: self.stack() }
    }

    pub(crate) fn earn_stacks(self, waited: u64) {
        let spent = &self.local().spent_stacks;
        spent.set(spent.get().saturating_sub(waited / WAIT_PER_STACK));
    }

    #[inline(always)]
    pub(crate) fn took(self, kind: Kind, address: u64, holder: Holder) {
        let Some(held) = self.activity.hold_on(0) else { return self.took_unlisted() };
        if self.measures_holds() {
            held.since.store(now(), Relaxed);
        } else if kind == Kind::RwLock {
            held.since.store(if self.has_waiters(address) { now() } else { 0 }, Relaxed);
        }
        held.set(address, holder);
    }

    #[cold]
    fn took_unlisted(self) {
        self.local().unlisted.update(|count| count + 1);
        if self.measures_holds()
            && !self.thread.process::<Shared>().has_too_many_holds.swap(true, Relaxed)
        {
            self.thread.enter(|tables| tables.append(TooManyHolds, &[]).map(drop));
        }
    }

    /// Call it while the lock is still held. It returns where the lock was taken.
    #[inline(always)]
    pub(crate) fn releases(
        self,
        kind: Kind,
        address: u64,
        may_have_waiters: bool,
    ) -> Option<Holder> {
        let held = self.activity.hold_on(address)?;
        let holder = held.holder();
        if self.measures_holds() {
            self.count_hold(kind, address, held);
        }
        if may_have_waiters {
            self.note_release(
                address,
                holder,
                (kind == Kind::RwLock).then(|| held.since.load(Relaxed)),
            );
        }
        held.address.store(0, Relaxed);
        Some(holder)
    }

    /// The thread releases a lock that is not on its list: the list was full, or another took it.
    #[cold]
    pub(crate) fn releases_unlisted(self, address: u64, may_any_thread_unlock: bool) {
        let unlisted = &self.local().unlisted;
        if unlisted.get() > 0 {
            unlisted.set(unlisted.get() - 1);
        } else if may_any_thread_unlock {
            for holder in self.holds_on(address).filter_map(|held| held.holder_of(address)) {
                self.note_release(address, holder, None);
            }
            self.forget_holders(address);
        }
    }

    /// Whoever seemed to hold the lock no longer does.
    #[cold]
    pub(crate) fn forget_holders(self, address: u64) {
        for held in self.holds_on(address) {
            let _ = held.address.compare_exchange(address, 0, Relaxed, Relaxed);
        }
    }

    #[inline(never)]
    fn count_hold(self, kind: Kind, address: u64, held: &Held) {
        let (end, holder) = (now(), held.holder());
        let object = self.object(kind, address, || holder.stack);
        let key =
            Key { kind: kind as u64, object, stack: holder.stack, holder, bucket: Key::HOLDS };
        self.count(key, held.since.load(Relaxed), end);
    }
}
