//! Signal handlers of the tool's own.
//!
//! A signal is only ever caught, never ignored or blocked, and one that was ignored stays so. `exec`
//! resets a caught signal, so a recorded command gets the dispositions that the tool was given.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{mem, ptr};

const STOP_REQUESTS: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];

static POSTPONED: AtomicI32 = AtomicI32::new(0);

/// Catches a signal unless it is ignored, and returns its previous action. The handler must be
/// async-signal-safe.
pub(crate) fn catch(signal: c_int, handler: extern "C" fn(c_int)) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, both pointers are to locals, and the handler has
    // the signature that an action without `SA_SIGINFO` takes.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut previous);
        if previous.sa_sigaction != libc::SIG_IGN {
            action.sa_sigaction = handler as usize;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(signal, &raw const action, ptr::null_mut());
        }
        previous
    }
}

/// Does `work` to its end. A request to stop that comes meanwhile takes effect afterwards.
pub(crate) fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    extern "C" fn postpone(signal: c_int) {
        POSTPONED.store(signal, Ordering::SeqCst);
    }
    let previous = STOP_REQUESTS.map(|signal| (signal, catch(signal, postpone)));
    let result = work();
    for (signal, action) in previous {
        // SAFETY: the action is the one that the kernel gave.
        unsafe { libc::sigaction(signal, &raw const action, ptr::null_mut()) };
    }
    let postponed = POSTPONED.swap(0, Ordering::SeqCst);
    if postponed != 0 {
        // SAFETY: `raise` touches no memory of ours.
        unsafe { libc::raise(postponed) };
    }
    result
}
