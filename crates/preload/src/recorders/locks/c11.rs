//! C11's names. In glibc they are the POSIX functions with other results, but do not call ours.

use core::ffi::c_int;

use super::pthread::mutex::{self, Mutex};
use super::pthread::{Deadline, condition, idle};
use super::{EBUSY, ETIMEDOUT};

export!("mtx_lock" => lock, with_caller);
export!("mtx_trylock" => try_lock, with_caller);
export!("mtx_timedlock" => timed_lock, with_caller);

unsafe extern "C" fn lock(mutex: &Mutex, _: usize, _: usize, caller: u64) -> c_int {
    // SAFETY: the argument is the caller's.
    status(unsafe { mutex::lock(mutex, 0, 0, caller) })
}

unsafe extern "C" fn try_lock(mutex: &Mutex, _: usize, _: usize, caller: u64) -> c_int {
    // SAFETY: the argument is the caller's.
    status(unsafe { mutex::try_lock(mutex, 0, 0, caller) })
}

unsafe extern "C" fn timed_lock(mutex: &Mutex, until: Deadline, _: usize, caller: u64) -> c_int {
    // SAFETY: the arguments are the caller's.
    status(unsafe { mutex::timed_lock(mutex, until, 0, caller) })
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn mtx_unlock(mutex: &Mutex) -> c_int {
    // SAFETY: the argument is the caller's.
    status(unsafe { mutex::pthread_mutex_unlock(mutex) })
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn cnd_wait(cond: u64, mutex: &Mutex) -> c_int {
    // SAFETY: the arguments are the caller's.
    status(unsafe { condition::wait(cond, mutex) })
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn cnd_timedwait(cond: u64, mutex: &Mutex, until: Deadline) -> c_int {
    // SAFETY: the arguments are the caller's.
    status(unsafe { condition::timed_wait(cond, mutex, until) })
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn cnd_signal(cond: u64) -> c_int {
    // SAFETY: the argument is the caller's.
    status(unsafe { condition::signal(cond) })
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn cnd_broadcast(cond: u64) -> c_int {
    // SAFETY: the argument is the caller's.
    status(unsafe { condition::broadcast(cond) })
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn thrd_join(thread: u64, code: Option<&mut c_int>) -> c_int {
    let mut returned = 0;
    // SAFETY: the thread is the caller's.
    let error = unsafe { idle::pthread_join(thread, &raw mut returned) };
    if let Some(code) = code {
        *code = returned as c_int;
    }
    status(error)
}

/// `thrd_success`, `thrd_busy`, `thrd_nomem`, `thrd_timedout` or `thrd_error`.
fn status(error: c_int) -> c_int {
    const ENOMEM: c_int = 12;
    match error {
        0 => 0,
        EBUSY => 1,
        ENOMEM => 3,
        ETIMEDOUT => 4,
        _ => 2,
    }
}
