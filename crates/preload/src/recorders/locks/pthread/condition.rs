//! Condition variables.

use core::ffi::c_int;

use super::mutex::{self, Mutex};
use super::{Deadline, ending};
use crate::layout::Id;
use crate::layout::locks::{Holder, Kind};
use crate::recorders::locks::recorded::Recorded;

next! {
    static WAIT: fn(u64, &Mutex) -> c_int = c"pthread_cond_wait" @ c"GLIBC_2.3.2";
    static TIMED_WAIT: fn(u64, &Mutex, Deadline) -> c_int
        = c"pthread_cond_timedwait" @ c"GLIBC_2.3.2";
    static CLOCK_WAIT: fn(u64, &Mutex, c_int, Deadline) -> c_int = c"pthread_cond_clockwait";
    static SIGNAL: fn(u64) -> c_int = c"pthread_cond_signal" @ c"GLIBC_2.3.2";
    static BROADCAST: fn(u64) -> c_int = c"pthread_cond_broadcast" @ c"GLIBC_2.3.2";
}

// Callers of the older version have another sort of condition variable, and go straight to libc.
export!("pthread_cond_wait" @ "GLIBC_2.3.2" => wait);
export!("pthread_cond_timedwait" @ "GLIBC_2.3.2" => timed_wait);
export!("pthread_cond_signal" @ "GLIBC_2.3.2" => signal);
export!("pthread_cond_broadcast" @ "GLIBC_2.3.2" => broadcast);

pub(crate) unsafe extern "C" fn wait(condition: u64, mutex: &Mutex) -> c_int {
    // SAFETY: the arguments are the caller's.
    record_wait(condition, mutex, None, || unsafe { WAIT.get()(condition, mutex) })
}

pub(crate) unsafe extern "C" fn timed_wait(
    condition: u64,
    mutex: &Mutex,
    until: Deadline,
) -> c_int {
    // SAFETY: the arguments are the caller's.
    record_wait(condition, mutex, until, || unsafe { TIMED_WAIT.get()(condition, mutex, until) })
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn pthread_cond_clockwait(
    condition: u64,
    mutex: &Mutex,
    clock: c_int,
    until: Deadline,
) -> c_int {
    // SAFETY: the arguments are the caller's.
    let block = || unsafe { CLOCK_WAIT.get()(condition, mutex, clock, until) };
    record_wait(condition, mutex, until, block)
}

pub(crate) unsafe extern "C" fn signal(condition: u64) -> c_int {
    note_signal(condition, false);
    // SAFETY: the argument is the caller's.
    unsafe { SIGNAL.get()(condition) }
}

pub(crate) unsafe extern "C" fn broadcast(condition: u64) -> c_int {
    note_signal(condition, true);
    // SAFETY: the argument is the caller's.
    unsafe { BROADCAST.get()(condition) }
}

#[inline(always)]
fn note_signal(condition: u64, wakes_all: bool) {
    if let Some(recorded) = Recorded::get()
        && recorded.has_condition_waiters(condition)
    {
        if recorded.is_global_lock(condition) {
            recorded.note_release(condition, Holder::default(), None);
        }
        recorded.signals(condition, wakes_all);
    }
}

/// libc releases the mutex and takes it again without passing through our wrappers.
fn record_wait(
    condition: u64,
    mutex: &Mutex,
    until: Deadline,
    block: impl FnOnce() -> c_int,
) -> c_int {
    let Some(recorded) = Recorded::get() else { return block() };
    let holder = mutex::releases(recorded, mutex);
    // The signals and holds of other processes are not seen.
    let is_shared = mutex.is_shared_by_processes();
    if is_shared {
        recorded.note_unfollowed_retake();
    }
    let follows_retake = !recorded.is_waiting() && !is_shared;
    let block = || {
        if follows_retake {
            recorded.expect_retake(condition, mutex.address(), until);
        }
        block()
    };
    let result = recorded.wait(Kind::CondVar, condition, Id::NONE, block, ending);
    if let Some((recorded, holder)) = Recorded::get().zip(holder) {
        recorded.took(Kind::Mutex, mutex.address(), holder);
    }
    result
}
