//! The largest resident size of a command, as `time -v` gives it.
//!
//! The kernel's figure also covers the moment between `fork` and `exec`, when the command is
//! still a copy of this process. So this process shrinks before it forks, and a figure that may be
//! the copy's is not passed off as the command's.

use std::mem;
use std::os::fd::RawFd;

use crate::proc_fields::Fields;

/// What the copy can still add to its size before the `exec`.
const SLACK: u64 = 1 << 20;
/// Any parent, `time` included, leaves about this much, and few programs stay below it.
const NEGLIGIBLE: u64 = 5 << 19;

/// Returns the memory that has been freed, as after an earlier run's report, to the system.
pub(super) fn shrink() {
    // SAFETY: it changes nothing that is in use.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// The largest size so far of a process that runs, since its last `exec`.
pub(super) fn so_far(pid: i32) -> Option<u64> {
    Fields::status(pid)?.size("VmHWM")
}

/// Writes that of the calling process to `file`, as 8 bytes that count KiB. Async-signal-safe.
///
/// Call it last before the `exec`: one more page of our code can bring megabytes with it.
pub(super) fn tell_own(file: RawFd) {
    // SAFETY: all zeros is a valid `rusage`, and the calls touch only locals.
    unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        let kibibytes = usage.ru_maxrss as u64;
        libc::write(file, &raw const kibibytes as *const libc::c_void, 8);
    }
}

/// What the kernel says, which a small command can stay below. `usage` is from `wait4`.
pub(super) fn at_most(usage: &libc::rusage) -> u64 {
    (usage.ru_maxrss as u64) << 10
}

/// `copy` is the size that the process had before its `exec`.
pub(super) fn of_ended(usage: &libc::rusage, copy: u64) -> Option<u64> {
    Some(at_most(usage)).filter(|&peak| peak <= NEGLIGIBLE || peak > copy + SLACK)
}
