//! Times a wait. While it lasts it stands in the shared memory, so a kill leaves it readable.

use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Relaxed, Release};

use super::now;
use super::watched::Watched;
use crate::layout::Id;
use crate::layout::locks::{Durations, Held, KEEPS_TIMES, Key, Kind, Span, bucket};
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

impl Watched {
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
        if self.activity.wait.start.load(Relaxed) != 0 {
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
            let mut stacks = self.holds_on(address).map(|held| held.holder().stack);
            stacks.find(|&stack| stack != Id::NONE).unwrap_or(stack)
        };
        let object = if kind == Kind::Join { stack } else { self.object(kind, address, first_use) };
        let wait = &self.activity.wait;
        wait.address.store(address, Relaxed);
        wait.kind.store(kind as u64, Relaxed);
        wait.object.store(object.0, Relaxed);
        wait.stack.store(stack.0, Relaxed);
        let start = now();
        if has_holders(kind as u64) {
            self.history(address).join(start);
        }
        wait.start.store(start, Release);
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
                key.bucket = bucket(length);
            }
            let Durations { count, total, longest } = &tables.row::<Durations>(key)?.values;
            longest.store(longest.load(Relaxed).max(length), Relaxed);
            add(total, length);
            add(count, 1);
            Some(())
        });
    }
}

extern "C" fn abandon(_: usize) {
    end(Ending::GaveUp);
}

fn end(ending: Ending) -> Option<()> {
    let (end, watched) = (now(), Watched::get()?);
    let wait = &watched.activity.wait;
    let start = Some(wait.start.load(Relaxed)).filter(|&start| start != 0)?;
    let (mut key, address) = (wait.key(), wait.address.load(Relaxed));
    wait.start.store(0, Relaxed);
    if has_holders(key.kind) {
        let is_still_held = ending == Ending::GaveUp && key.kind != Kind::Futex as u64;
        let present =
            || is_still_held.then(|| watched.holds_on(address).next().map(Held::holder))?;
        // Other readers may have come and gone while one stayed throughout.
        let stayed = (is_still_held && key.kind == Kind::RwLock as u64)
            .then(|| watched.holds_on(address).find(|held| held.since.load(Relaxed) <= start));
        let longest = watched.history(address).leave(address, start);
        key.holder =
            stayed.flatten().map(Held::holder).or(longest).or_else(present).unwrap_or_default();
    }
    if ending != Ending::NeverWaited {
        watched.count(key, start, end);
        watched.earn_stacks(end.saturating_sub(start));
    }
    Some(())
}

/// A futex may be a lock, which only the names of its callers will tell.
fn has_holders(kind: u64) -> bool {
    [Kind::Mutex, Kind::RwLock, Kind::Spinlock, Kind::Futex].iter().any(|&it| it as u64 == kind)
}
