//! Gives the shell its whole screen back when Ctrl-Z stops us.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::{mem, ptr};

use super::view::GIVE_BACK;
use crate::signals;

const NO_TERMINAL: c_int = -1;

static TERMINAL: AtomicI32 = AtomicI32::new(NO_TERMINAL);
static HAS_ERASED: AtomicBool = AtomicBool::new(false);

/// Says which terminal has a view on it. It must stay open until the next call.
pub(super) fn erase_on_suspension(terminal: Option<BorrowedFd<'_>>) {
    TERMINAL.store(terminal.map_or(NO_TERMINAL, |it| it.as_raw_fd()), SeqCst);
    signals::catch(libc::SIGTSTP, on_suspension);
}

/// Whether that has happened since the last call.
pub(super) fn has_erased_the_view() -> bool {
    HAS_ERASED.swap(false, SeqCst)
}

/// The next drawing catches the signal again.
extern "C" fn on_suspension(signal: c_int) {
    let terminal = TERMINAL.swap(NO_TERMINAL, SeqCst);
    // SAFETY: all these calls are async-signal-safe, the text is a constant, a zeroed set is valid,
    // and errno is this thread's.
    unsafe {
        let errno = *libc::__errno_location();
        if terminal != NO_TERMINAL {
            libc::write(terminal, GIVE_BACK.as_ptr().cast(), GIVE_BACK.len());
        }
        let mut only_this: libc::sigset_t = mem::zeroed();
        libc::sigaddset(&raw mut only_this, signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const only_this, ptr::null_mut());
        libc::raise(signal);
        *libc::__errno_location() = errno;
    }
    HAS_ERASED.store(true, SeqCst);
}
