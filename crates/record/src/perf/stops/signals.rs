//! The signals that stop a traced thread, and that wake its tracer.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::{io, mem, ptr};

use crate::perf::descriptor::check;

/// It is ignored by default, so one that is left when the tracer has gone does no harm.
pub(super) const SAMPLE: c_int = libc::SIGURG;

/// Has each overflow of a perf event send [`SAMPLE`] to one thread.
pub(super) fn signal_overflows(event: BorrowedFd<'_>, tid: i32) -> io::Result<()> {
    const F_SETSIG: c_int = 10;
    const F_SETOWN_EX: c_int = 15;
    const F_OWNER_TID: c_int = 0;
    let (event, owner) = (event.as_raw_fd(), [F_OWNER_TID, tid]);
    // SAFETY: the only pointer is to a `struct f_owner_ex`.
    unsafe {
        check(libc::fcntl(event, F_SETSIG, SAMPLE))?;
        check(libc::fcntl(event, F_SETOWN_EX, &raw const owner))?;
        check(libc::fcntl(event, libc::F_SETFL, libc::O_ASYNC))
    }
}

/// The event that sent the [`SAMPLE`] at which a thread has stopped, unless the program did.
pub(super) fn sender(tid: i32) -> Option<RawFd> {
    const POLL_IN: c_int = 1;
    const CODE: usize = 2;
    const DESCRIPTOR: usize = 6;
    let mut info = [0; size_of::<libc::siginfo_t>() / size_of::<c_int>()];
    // SAFETY: the kernel writes a `siginfo_t`.
    let result = unsafe { libc::ptrace(libc::PTRACE_GETSIGINFO, tid, 0_usize, &raw mut info) };
    (result == 0 && info[CODE] == POLL_IN).then_some(info[DESCRIPTOR])
}

/// Lets [`wake`] interrupt the calling thread's waits.
pub(super) fn allow_waking() {
    extern "C" fn do_nothing(_: c_int) {}
    // SAFETY: all zeros is an action without flags and an empty set, and the handler does nothing.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = do_nothing as *const () as usize;
        libc::sigaction(libc::SIGURG, &raw const action, ptr::null_mut());
        libc::sigaddset(&raw mut action.sa_mask, libc::SIGURG);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const action.sa_mask, ptr::null_mut());
    }
}

pub(super) fn wake(thread: &JoinHandle<()>) {
    // SAFETY: the thread has been neither joined nor detached.
    unsafe { libc::pthread_kill(thread.as_pthread_t() as libc::pthread_t, libc::SIGURG) };
}

/// Keeps the terminal from suspending this process until it is dropped. Traced threads would wait
/// at their next sample until we went on.
pub(super) struct Unsuspendable([(c_int, libc::sigaction); 3]);

impl Unsuspendable {
    pub(super) fn new() -> Self {
        // SAFETY: all zeros is an action, and ignoring a signal needs no handler.
        Self([libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU].map(|signal| unsafe {
            let (mut ignore, mut previous): (libc::sigaction, _) = mem::zeroed();
            ignore.sa_sigaction = libc::SIG_IGN;
            libc::sigaction(signal, &raw const ignore, &raw mut previous);
            (signal, previous)
        }))
    }
}

impl Drop for Unsuspendable {
    fn drop(&mut self) {
        for (signal, previous) in &self.0 {
            // SAFETY: it is the action that was installed before.
            unsafe { libc::sigaction(*signal, previous, ptr::null_mut()) };
        }
    }
}
