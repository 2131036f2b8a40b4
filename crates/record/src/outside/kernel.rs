//! The system calls that watching needs and that have no safe wrapper.

use std::fs::File;
use std::os::fd::FromRawFd;
use std::{io, mem, ptr};

use proftally_capture::TaskId;

/// The shortest time slice that the scheduler grants.
const SHORTEST_SLICE_NS: u64 = 100_000;

/// Copies a thread's memory from `address` on, as far as it can be read, and returns that part.
///
/// Unlike `/proc/PID/mem` this needs no descriptor, follows an `exec`, and stops at a guard page.
pub(crate) fn read_memory(task: TaskId, address: u64, buffer: &mut [u8]) -> &[u8] {
    let Ok(address) = usize::try_from(address) else { return &[] };
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: ptr::without_provenance_mut(address), ..local };
    // SAFETY: the kernel writes only to `buffer`, and checks the other process's addresses.
    let length =
        unsafe { libc::process_vm_readv(task.tid, &raw const local, 1, &raw const remote, 1, 0) };
    &buffer[..usize::try_from(length).unwrap_or(0)]
}

/// The sum of [`super::procfs::Schedstat::running`] over all threads that a process ever had.
pub(super) fn cpu_time(pid: i32) -> Option<u64> {
    // SAFETY: all zeros is a valid `timespec`, and both calls write only to locals.
    let time = unsafe {
        let (mut clock, mut time) = (0, mem::zeroed::<libc::timespec>());
        let is_read = libc::clock_getcpuclockid(pid, &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0;
        is_read.then_some(time)?
    };
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// Has the calling thread wake when it asks to, and not when the watched program makes way.
///
/// With slack, its timers would fire together with the program's. A short time slice lets it
/// preempt a busy thread from Linux 6.12 on, without a larger share of the CPU.
pub(crate) fn wake_punctually() {
    // SAFETY: all zeros is a valid `sched_attr`, whose size the kernel is told.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1 as libc::c_ulong);
        let mut attr: libc::sched_attr = mem::zeroed();
        let is_read =
            libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attr, size_of_val(&attr), 0);
        if is_read == 0 && attr.sched_policy == libc::SCHED_OTHER as u32 {
            attr.sched_runtime = SHORTEST_SLICE_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attr, 0);
        }
    }
}

/// A connection to the kernel's `sock_diag(7)`, which never blocks.
pub(super) fn socket_diagnostics() -> io::Result<File> {
    let kind = libc::SOCK_DGRAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: the call takes no pointer.
    let fd = unsafe { libc::socket(libc::AF_NETLINK, kind, libc::NETLINK_SOCK_DIAG) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd) })
}
