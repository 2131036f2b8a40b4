//! Chooses the next thread to stop, so that the stop itself does no harm.
//!
//! A stop ends a system call early, and `/proc` says "running" also of a thread that runs within
//! one. So a running thread is watched for a while first, and spared if it makes such calls.

use std::collections::BTreeSet;
use std::ffi::c_long;

use proftally_capture::TaskId;

use super::arch;
use super::stopped::Seen;
use crate::outside::procfs::{Activity, Call, ThreadFiles};
use crate::target::processes;

/// The looks at the threads before a running one is stopped.
const FIRST_LOOKS: usize = 30;

pub(super) struct Candidates {
    pid: i32,
    looks: usize,
    /// These are stopped only while they wait.
    spared: BTreeSet<TaskId>,
}

impl Candidates {
    pub(super) fn new(pid: i32) -> Self {
        Self { pid, looks: 0, spared: BTreeSet::new() }
    }

    pub(super) fn spare(&mut self, task: TaskId) {
        self.spared.insert(task);
    }

    /// Each call gives another. At first they are only those whose wait goes on exactly.
    pub(super) fn next(&mut self) -> Option<(TaskId, Option<Seen>)> {
        let (mut files, mut candidates) = (ThreadFiles::default(), Vec::new());
        let is_early = self.looks < FIRST_LOOKS;
        self.looks += 1;
        for task in processes::threads(self.pid) {
            let Some(status) = files.status(task) else { continue };
            match files.activity(task) {
                Activity::Running if !is_early && !self.spared.contains(&task) => {
                    candidates.push((task, None));
                }
                Activity::Blocked(call) => {
                    if is_long_transfer(&call) || arch::must_be_seen_to_restart(&call) {
                        self.spare(task);
                    }
                    if waits_for_the_world(&call) && (!is_early || arch::resumes_exactly(&call)) {
                        candidates.push((task, Some(Seen { call, sleeps: status.sleeps })));
                    }
                }
                _ => {}
            }
        }
        candidates.get(self.looks.checked_rem(candidates.len())?).copied()
    }
}

/// Whether a stop could end the call with only a part of its bytes moved.
fn is_long_transfer(call: &Call) -> bool {
    match call.number.map_or(-1, c_long::from) {
        libc::SYS_write => call.arguments[2] > libc::PIPE_BUF as u64,
        libc::SYS_recvfrom | libc::SYS_recvmsg => !waits_for_the_world(call),
        libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_writev => true,
        _ => false,
    }
}

/// Whether libc makes this call without holding a lock of the allocator or the linker, and no part
/// of its work is lost when it is interrupted, as a `write` would be cut short.
fn waits_for_the_world(call: &Call) -> bool {
    const COMMON: &[c_long] = &[
        libc::SYS_accept,
        libc::SYS_accept4,
        libc::SYS_clock_nanosleep,
        libc::SYS_epoll_pwait,
        libc::SYS_epoll_pwait2,
        libc::SYS_flock,
        libc::SYS_mq_timedreceive,
        libc::SYS_msgrcv,
        libc::SYS_nanosleep,
        libc::SYS_ppoll,
        libc::SYS_pselect6,
        libc::SYS_read,
        libc::SYS_readv,
        libc::SYS_restart_syscall,
        libc::SYS_rt_sigsuspend,
        libc::SYS_rt_sigtimedwait,
        libc::SYS_semop,
        libc::SYS_semtimedop,
        libc::SYS_wait4,
        libc::SYS_waitid,
    ];
    let Some(number) = call.number.map(c_long::from) else { return false };
    let takes_any_length = |flags: u64| flags & libc::MSG_WAITALL as u64 == 0;
    match number {
        // This is how libc waits for one of its own locks, while it may hold another.
        libc::SYS_futex => call.arguments[1] & 0x7f != 0 || call.arguments[2] as u32 != 2,
        libc::SYS_recvfrom => takes_any_length(call.arguments[3]),
        libc::SYS_recvmsg => takes_any_length(call.arguments[2]),
        libc::SYS_io_uring_enter => call.arguments[1] == 0,
        _ => COMMON.contains(&number) || arch::OLDER_WAITS.contains(&number),
    }
}
