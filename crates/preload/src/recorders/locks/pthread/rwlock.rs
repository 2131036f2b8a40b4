//! Read-write locks. A reader is a holder as much as a writer is.

use core::ffi::c_int;

use super::{Deadline, acquire, is_valid, try_acquire};
use crate::layout::locks::Kind;
use crate::recorders::locks::CLOCK_REALTIME;
use crate::recorders::locks::recorded::Recorded;
use crate::recorders::locks::wait::with_timeout;

macro_rules! wrap {
    ($side:ident: $lock:literal = $next_lock:literal, $try:literal = $next_try:literal,
        $timed:literal = $next_timed:literal, $clock:literal = $next_clock:literal) => {
        mod $side {
            use super::*;

            next! {
                static LOCK: fn(u64) -> c_int = $next_lock;
                static TRY: fn(u64) -> c_int = $next_try;
                static TIMED: fn(u64, Deadline) -> c_int = $next_timed;
                static CLOCK: fn(u64, c_int, Deadline) -> c_int = $next_clock;
            }
            export!($lock => untimed, with_caller);
            export!($try => tried, with_caller);
            export!($timed => timed, with_caller);
            export!($clock => clocked, with_caller);

            unsafe extern "C" fn untimed(lock: u64, _: usize, _: usize, caller: u64) -> c_int {
                // SAFETY: the argument is the caller's.
                take(lock, caller, move || unsafe { LOCK.get()(lock) })
            }

            unsafe extern "C" fn tried(lock: u64, _: usize, _: usize, caller: u64) -> c_int {
                try_acquire((Kind::RwLock, lock, caller), || attempt(lock), || true)
            }

            unsafe extern "C" fn timed(lock: u64, until: Deadline, _: usize, caller: u64) -> c_int {
                // SAFETY: the arguments are the caller's.
                let block = with_timeout(move || unsafe { TIMED.get()(lock, until) });
                if is_valid(CLOCK_REALTIME, until) { take(lock, caller, block) } else { block() }
            }

            unsafe extern "C" fn clocked(lock: u64, by: c_int, until: Deadline, caller: u64) -> c_int {
                // SAFETY: the arguments are the caller's.
                let block = with_timeout(move || unsafe { CLOCK.get()(lock, by, until) });
                if is_valid(by, until) { take(lock, caller, block) } else { block() }
            }

            #[inline(always)]
            fn take(lock: u64, caller: u64, block: impl FnOnce() -> c_int) -> c_int {
                acquire((Kind::RwLock, lock, caller), || attempt(lock), block, || true)
            }

            #[inline(always)]
            fn attempt(lock: u64) -> c_int {
                // SAFETY: it is the caller's lock.
                unsafe { TRY.get()(lock) }
            }
        }
    };
}

wrap!(read: "pthread_rwlock_rdlock" = c"pthread_rwlock_rdlock",
    "pthread_rwlock_tryrdlock" = c"pthread_rwlock_tryrdlock",
    "pthread_rwlock_timedrdlock" = c"pthread_rwlock_timedrdlock",
    "pthread_rwlock_clockrdlock" = c"pthread_rwlock_clockrdlock");
wrap!(write: "pthread_rwlock_wrlock" = c"pthread_rwlock_wrlock",
    "pthread_rwlock_trywrlock" = c"pthread_rwlock_trywrlock",
    "pthread_rwlock_timedwrlock" = c"pthread_rwlock_timedwrlock",
    "pthread_rwlock_clockwrlock" = c"pthread_rwlock_clockwrlock");

next! {
    static UNLOCK: fn(u64) -> c_int = c"pthread_rwlock_unlock";
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn pthread_rwlock_unlock(lock: u64) -> c_int {
    if let Some(recorded) = Recorded::get()
        && recorded.releases(Kind::RwLock, lock, true).is_none()
    {
        recorded.releases_unlisted(lock, false);
    }
    // SAFETY: the argument is the caller's.
    unsafe { UNLOCK.get()(lock) }
}
