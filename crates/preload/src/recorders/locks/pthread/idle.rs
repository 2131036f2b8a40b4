//! Waits for what nobody holds: barriers, semaphores and joins.

use core::ffi::c_int;

use super::{Deadline, ending, is_valid};
use crate::layout::Id;
use crate::layout::locks::Kind;
use crate::recorders::locks::recorded::Recorded;
use crate::recorders::locks::wait::Ending;
use crate::recorders::locks::wait::with_timeout;
use crate::recorders::locks::{__errno_location, CLOCK_REALTIME, EBUSY};

type Returned = *mut usize;

next! {
    static BARRIER_WAIT: fn(u64) -> c_int = c"pthread_barrier_wait";
    static SEM_WAIT: fn(u64) -> c_int = c"sem_wait";
    static SEM_TRY: fn(u64) -> c_int = c"sem_trywait";
    static SEM_TIMED: fn(u64, Deadline) -> c_int = c"sem_timedwait";
    static SEM_CLOCK: fn(u64, c_int, Deadline) -> c_int = c"sem_clockwait";
    static JOIN: fn(u64, Returned) -> c_int = c"pthread_join";
    static JOIN_TRY: fn(u64, Returned) -> c_int = c"pthread_tryjoin_np";
    static JOIN_TIMED: fn(u64, Returned, Deadline) -> c_int = c"pthread_timedjoin_np";
    static JOIN_CLOCK: fn(u64, Returned, c_int, Deadline) -> c_int = c"pthread_clockjoin_np";
}

unsafe extern "C" {
    safe fn pthread_testcancel();
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn pthread_barrier_wait(barrier: u64) -> c_int {
    // SAFETY: the argument is the caller's.
    let block = || unsafe { BARRIER_WAIT.get()(barrier) };
    let Some(recorded) = Recorded::get() else { return block() };
    // The last to arrive gets `PTHREAD_BARRIER_SERIAL_THREAD`, and has not waited.
    recorded.wait(Kind::Barrier, barrier, Id::NONE, block, ending)
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn sem_wait(semaphore: u64) -> c_int {
    pthread_testcancel();
    // SAFETY: the argument is the caller's.
    on_semaphore(semaphore, true, || unsafe { SEM_WAIT.get()(semaphore) })
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn sem_timedwait(semaphore: u64, until: Deadline) -> c_int {
    let is_valid = is_valid(CLOCK_REALTIME, until);
    if is_valid {
        pthread_testcancel();
    }
    // SAFETY: the arguments are the caller's.
    on_semaphore(semaphore, is_valid, || unsafe { SEM_TIMED.get()(semaphore, until) })
}

/// Unlike the other two, glibc's acts on a cancellation only if it has to wait.
#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn sem_clockwait(semaphore: u64, clock: c_int, until: Deadline) -> c_int {
    // SAFETY: the arguments are the caller's.
    let block = || unsafe { SEM_CLOCK.get()(semaphore, clock, until) };
    on_semaphore(semaphore, is_valid(clock, until), block)
}

fn on_semaphore(semaphore: u64, is_valid: bool, block: impl FnOnce() -> c_int) -> c_int {
    let Some(recorded) = Recorded::get().filter(|_| is_valid) else { return block() };
    let errno = __errno_location();
    let before = errno.get();
    // SAFETY: it is the caller's semaphore.
    if unsafe { SEM_TRY.get()(semaphore) } == 0 {
        return 0;
    }
    errno.set(before);
    let ending = |result| if result == 0 { Ending::Served } else { ending(errno.get()) };
    recorded.wait(Kind::Semaphore, semaphore, Id::NONE, block, ending)
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
pub(crate) unsafe extern "C" fn pthread_join(thread: u64, result: Returned) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe { on_thread(thread, result, true, || JOIN.get()(thread, result)) }
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn pthread_timedjoin_np(thread: u64, result: Returned, until: Deadline) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe {
        on_thread(thread, result, true, with_timeout(|| JOIN_TIMED.get()(thread, result, until)))
    }
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn pthread_clockjoin_np(
    thread: u64,
    result: Returned,
    clock: c_int,
    until: Deadline,
) -> c_int {
    let is_valid = is_valid(clock, None);
    // SAFETY: the arguments are the caller's.
    unsafe {
        on_thread(
            thread,
            result,
            is_valid,
            with_timeout(|| JOIN_CLOCK.get()(thread, result, clock, until)),
        )
    }
}

/// # Safety
/// As for `pthread_join`.
unsafe fn on_thread(
    thread: u64,
    result: Returned,
    is_valid: bool,
    block: impl FnOnce() -> c_int,
) -> c_int {
    // `pthread_join` answers a null thread with an error, where `pthread_tryjoin_np` crashes.
    let Some(recorded) = Recorded::get().filter(|_| is_valid && thread != 0) else {
        return block();
    };
    // SAFETY: the caller's promise.
    match unsafe { JOIN_TRY.get()(thread, result) } {
        EBUSY => recorded.wait(Kind::Join, thread, Id::NONE, block, ending),
        error => error,
    }
}
