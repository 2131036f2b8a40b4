//! The largest resident size of a command, as `time -v` gives it.
//!
//! The kernel's figure also covers the moment between `fork` and `exec`, when the command is
//! still a copy of this process. So this process shrinks before it forks, and a figure that may be
//! the copy's is not passed off as the command's.

use std::{fs, mem};

/// What the copy can still add to its size before the `exec`.
const SLACK: u64 = 512 << 10;
/// Any parent, `time` included, leaves about this much, and few programs stay below it.
const NEGLIGIBLE: u64 = 2 << 20;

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
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let size = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(size.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
}

/// That of the calling process. Async-signal-safe.
pub(super) fn own() -> u64 {
    // SAFETY: all zeros is a valid `rusage`, and the call writes only to it.
    let usage = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage
    };
    (usage.ru_maxrss as u64) << 10
}

/// `usage` is from `wait4`, and `copy` is the size that the process had before its `exec`.
pub(super) fn of_ended(usage: &libc::rusage, copy: u64) -> Option<u64> {
    let peak = (usage.ru_maxrss as u64) << 10;
    (copy <= NEGLIGIBLE || peak > copy + SLACK).then_some(peak)
}
