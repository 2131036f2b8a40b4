//! System calls that bypass libc, so that they leave `errno` alone, are no cancellation points
//! and reach nobody's wrapper.

#![allow(dead_code, reason = "the walker and each recorder need only some")]

use core::arch::asm;
use core::ffi::CStr;

macro_rules! numbers {
    ($($name:ident = $x86_64:literal, $aarch64:literal;)*) => {$(
        pub(crate) const $name: usize =
            if cfg!(target_arch = "x86_64") { $x86_64 } else { $aarch64 };
    )*};
}

numbers! {
    CLOSE = 3, 57;
    FACCESSAT = 269, 48;
    FUTEX = 202, 98;
    GETPID = 39, 172;
    GETPPID = 110, 173;
    GETTID = 186, 178;
    MADVISE = 28, 233;
    MMAP = 9, 222;
    MPROTECT = 10, 226;
    MREMAP = 25, 216;
    MUNMAP = 11, 215;
    NEWFSTATAT = 262, 79;
    OPENAT = 257, 56;
    PRCTL = 157, 167;
    PROCESS_VM_READV = 310, 270;
    READ = 0, 63;
    READLINKAT = 267, 78;
    RT_SIGPROCMASK = 14, 135;
    SIGALTSTACK = 131, 132;
    TGKILL = 234, 131;
    TIMER_CREATE = 222, 107;
    TIMER_DELETE = 226, 111;
    TIMER_SETTIME = 223, 110;
}

/// Makes a system call. The error is the number that `errno` would get.
///
/// Pass a pointer by `expose_provenance`. After `addr`, the compiler may assume that the kernel
/// neither reads nor writes what it points to.
///
/// # Safety
/// The arguments must be what that call requires.
#[inline]
pub(crate) unsafe fn call<const N: usize>(
    number: usize,
    arguments: [usize; N],
) -> Result<usize, i32> {
    let mut all = [0; 6];
    all[..N].copy_from_slice(&arguments);
    let result: isize;
    // SAFETY: this is the kernel's calling convention; the caller answers for the effects.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "syscall", inlateout("rax") number => result,
            in("rdi") all[0], in("rsi") all[1], in("rdx") all[2],
            in("r10") all[3], in("r8") all[4], in("r9") all[5],
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "svc 0", in("x8") number, inlateout("x0") all[0] => result,
            in("x1") all[1], in("x2") all[2], in("x3") all[3], in("x4") all[4], in("x5") all[5],
            options(nostack),
        );
    }
    if (-4095..0).contains(&result) { Err(-result as i32) } else { Ok(result as usize) }
}

pub(crate) fn pid() -> usize {
    // SAFETY: it has no arguments and no effects.
    unsafe { call(GETPID, []) }.unwrap_or(0)
}

pub(crate) fn tid() -> usize {
    // SAFETY: it has no arguments and no effects.
    unsafe { call(GETTID, []) }.unwrap_or(0)
}

pub(crate) const AT_FDCWD: usize = -100isize as usize;

pub(crate) fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let (path, start) =
        (path.as_ptr().expose_provenance(), buffer.as_mut_ptr().expose_provenance());
    // SAFETY: the kernel writes no more than the buffer holds.
    buffer.get(..unsafe { call(READLINKAT, [AT_FDCWD, path, start, buffer.len()]) }.ok()?)
}

/// Whether the eight bytes at `address` can be read. It relies on the kernel copying a signal set
/// before it looks at what to do with it.
#[cold]
pub(crate) fn is_readable(address: u64) -> bool {
    const EINVAL: i32 = 22;
    // SAFETY: no operation has this number, so the mask stays as it is.
    let result = unsafe { call(RT_SIGPROCMASK, [!0, address as usize, 0, 8]) };
    result == Err(EINVAL)
}

/// All but `SIGILL`, `SIGTRAP`, `SIGBUS`, `SIGFPE`, `SIGSEGV` and `SIGSYS`, which kill the process
/// if they are raised while blocked. A sandbox may answer our system calls from its handler.
pub(crate) const ASYNCHRONOUS_SIGNALS: u64 =
    !(1 << 3 | 1 << 4 | 1 << 6 | 1 << 7 | 1 << 10 | 1 << 30);

/// Does `work` where no signal handler can interrupt it, and so none can fork in its middle.
#[inline(always)]
pub(crate) fn with_signals_blocked<R>(work: impl FnOnce() -> R) -> R {
    const SIG_SETMASK: usize = 2;
    static ALL: u64 = ASYNCHRONOUS_SIGNALS;
    let mut before = 0u64;
    let (all, before) = (&raw const ALL as usize, &raw mut before as usize);
    // SAFETY: both are signal sets, and the thread gets its mask back.
    let is_blocked = unsafe { call(RT_SIGPROCMASK, [SIG_SETMASK, all, before, 8]) }.is_ok();
    let result = work();
    if is_blocked {
        // SAFETY: as above.
        let _ = unsafe { call(RT_SIGPROCMASK, [SIG_SETMASK, before, 0, 8]) };
    }
    result
}
