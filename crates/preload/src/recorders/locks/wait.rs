//! Times a wait. While it lasts it stands in the shared memory, so a kill leaves it readable.

use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::fence;

use super::now;
use super::recorded::Recorded;
use crate::layout::Id;
use crate::layout::locks::{Durations, Holder, KEEPS_TIMES, Key, Kind, Span};
use crate::layout::wait_bucket::WaitBucket;
use crate::runtime::tables::add;
use crate::runtime::thread;

/// `struct _pthread_cleanup_buffer`.
type Cleanup = MaybeUninit<[usize; 4]>;

unsafe extern "C" {
    // libc runs these handlers when cancellation or `longjmp` leaves the frame of their buffer.
    fn _pthread_cleanup_push(buffer: *mut Cleanup, handler: extern "C" fn(usize), argument: usize);
    fn _pthread_cleanup_pop(buffer: *mut Cleanup, runs: c_int);
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// The thread got what it waited for.
    Served,
    /// It timed out, or was interrupted or cancelled.
    GaveUp,
    /// The call returned without waiting.
    NeverWaited,
}

impl Recorded {
    /// Records `block` as a wait. `stack` is the caller's, if that has been taken already.
    #[inline(never)]
    pub(crate) fn wait<R: Copy>(
        self,
        kind: Kind,
        address: u64,
        stack: Id,
        block: impl FnOnce() -> R,
        ending: impl FnOnce(R) -> Ending,
    ) -> R {
        // A signal handler's wait lies within the one that it interrupted.
        if self.is_waiting() {
            return block();
        }
        let mut cleanup = Cleanup::uninit();
        // SAFETY: the buffer stays in place until it is popped, here or by libc.
        unsafe { _pthread_cleanup_push(&raw mut cleanup, abandon, 0) };
        self.begin(kind, address, if stack == Id::NONE { self.stack() } else { stack });
        let result = block();
        end(ending(result));
        // SAFETY: it is the buffer that was pushed last.
        unsafe { _pthread_cleanup_pop(&raw mut cleanup, 0) };
        result
    }

    fn begin(self, kind: Kind, address: u64, stack: Id) {
        // The holder used the lock before this thread did.
        let first_use = || {
            let holders = self.holds_on(address).filter_map(|held| held.holder_of(address));
            holders.map(|holder| holder.stack).find(|&stack| stack != Id::NONE).unwrap_or(stack)
        };
        let object = if kind == Kind::Join { stack } else { self.object(kind, address, first_use) };
        let wait = &self.activity.wait;
        // The tool must see that the last wait has ended before it sees any part of this one.
        fence(Release);
        wait.address.store(address, Relaxed);
        wait.kind.store(kind as u64, Relaxed);
        wait.object.store(object.0, Relaxed);
        wait.stack.store(stack.0, Relaxed);
        wait.has_timeout.store(0, Relaxed);
        let mut start = now();
        if has_holders(kind as u64) {
            self.history(address).add_waiter(start);
        } else if kind == Kind::CondVar && self.is_global_lock(address) {
            start = self.wait_for_global_lock(address, start);
        }
        wait.start.store(start, Release);
    }

    /// Who is to blame for a wait for a lock that has just ended.
    #[inline(never)]
    fn blame(self, kind: u64, address: u64, start: u64, ending: Ending) -> Holder {
        let longest = self.history(address).remove_waiter(address, start);
        if ending != Ending::GaveUp || kind == Kind::Futex as u64 {
            return longest.unwrap_or_default();
        }
        // The lock is still held. Other readers may have come and gone while one stayed throughout.
        let mut present = None;
        for held in self.holds_on(address) {
            let Some(holder) = held.holder_of(address) else { continue };
            if kind == Kind::RwLock as u64 && held.since.load(Relaxed) <= start {
                return holder;
            }
            present.get_or_insert(holder);
        }
        longest.or(present).unwrap_or_default()
    }

    /// Counts the end of a wait on a condition variable as a wait for its mutex, if it was one.
    /// Returns when the rest ended.
    #[inline(never)]
    fn count_retake(self, stack: Id, ending: Ending, end: u64) -> u64 {
        let Some(retake) = self.finish_retake(ending == Ending::Served, end) else { return end };
        let (holder, start) = (retake.holder, end - retake.length);
        let first_use = || {
            if holder.module == Id::NONE && holder.stack != Id::NONE { holder.stack } else { stack }
        };
        let object = self.object(Kind::Mutex, retake.mutex, first_use);
        self.count(Key { kind: Kind::Mutex as u64, object, stack, holder, bucket: 0 }, start, end);
        start
    }

    /// Counts a finished wait or hold, as far as it lies in the window.
    pub(crate) fn count(self, mut key: Key, start: u64, end: u64) {
        thread::count(|tables| {
            let start = start.max(self.header.opened.load(Relaxed));
            let length = end.saturating_sub(start);
            if key.bucket != Key::HOLDS {
                if self.header.options[KEEPS_TIMES] != 0 {
                    let span = Span { thread: tables.thread_id(), key, start, length };
                    return tables.append(span, &[]).map(drop);
                }
                key.bucket = WaitBucket::of(length).number().into();
            }
            let Durations { count, total, longest, latest_start } =
                &tables.row::<Durations>(key)?.values;
            longest.store(longest.load(Relaxed).max(length), Relaxed);
            latest_start.store(start, Relaxed);
            add(total, length);
            add(count, 1);
            Some(())
        });
    }
}

/// Marks the wait that `block` is called in as one that will give up, and so is no deadlock.
#[inline(always)]
pub(crate) fn with_timeout<R>(block: impl FnOnce() -> R) -> impl FnOnce() -> R {
    move || {
        if let Some(recorded) = Recorded::get() {
            recorded.activity.wait.has_timeout.store(1, Relaxed);
        }
        block()
    }
}

extern "C" fn abandon(_: usize) {
    end(Ending::GaveUp);
}

fn end(ending: Ending) -> Option<()> {
    let (end, recorded) = (now(), Recorded::get()?);
    let wait = &recorded.activity.wait;
    let start = Some(wait.start.load(Relaxed)).filter(|&start| start != 0)?;
    let (mut key, address) = (wait.key(), wait.address.load(Relaxed));
    wait.start.store(0, Relaxed);
    let mut own_end = end;
    if has_holders(key.kind) {
        key.holder = recorded.blame(key.kind, address, start, ending);
        if key.kind == Kind::Mutex as u64 && ending == Ending::Served {
            recorded.local().last_acquired.set((address, end));
        }
    } else if key.kind == Kind::CondVar as u64 && recorded.is_global_lock(address) {
        // The mutex is a part of the same lock.
        recorded.finish_retake(false, end);
        key.holder = recorded.blame_for_global_lock(address, start, ending)?;
    } else if key.kind == Kind::CondVar as u64 {
        own_end = recorded.count_retake(key.stack, ending, end);
    }
    if ending != Ending::NeverWaited {
        if own_end >= recorded.header.opened.load(Relaxed) {
            recorded.count(key, start, own_end);
        }
        recorded.earn_stacks(end.saturating_sub(start));
    }
    Some(())
}

/// A futex may be a lock, which only the names of its callers will tell.
fn has_holders(kind: u64) -> bool {
    [Kind::Mutex, Kind::RwLock, Kind::Spinlock, Kind::Futex].iter().any(|&it| it as u64 == kind)
}
