//! Runs a function in a process of its own.

use std::io;
use std::panic::{self, AssertUnwindSafe};

use rustix::process::{Pid, setpgid};

use super::Blocked;

/// The child has its own process group and every signal blocked, so Ctrl-Z and Ctrl-C do not reach
/// it, and its tracees' stops run no handler of ours. `work` may allocate, which the C library
/// allows after `fork`, but must take no other lock that another thread could hold.
pub(crate) fn fork(work: impl FnOnce()) -> io::Result<Pid> {
    // The first hash map of a process takes a lock.
    drop(foldhash::HashSet::<()>::default());
    let _blocked = Blocked::all();
    // SAFETY: see above for locks. The child never returns from this function.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        let _ = setpgid(None, None);
        let result = panic::catch_unwind(AssertUnwindSafe(work));
        // SAFETY: `_exit` runs none of the parent's exit handlers or destructors.
        unsafe { libc::_exit(result.is_err().into()) }
    }
    Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)
}
