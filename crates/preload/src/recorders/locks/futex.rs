//! Wraps libc's `syscall`, through which Rust, GLib and C++20 reach the futex.

use core::arch::naked_asm;

use super::recorded::Recorded;
use super::wait::Ending;
use super::{__errno_location, EINTR, ETIMEDOUT};
use crate::layout::Id;
use crate::layout::locks::{Holder, Kind};
use crate::sys;

/// The flags `FUTEX_PRIVATE_FLAG` and `FUTEX_CLOCK_REALTIME` lie above it.
const COMMAND: u32 = 127;
/// `FUTEX_WAIT`, `LOCK_PI`, `WAIT_BITSET`, `WAIT_REQUEUE_PI` and `LOCK_PI2`.
const WAITS: [u32; 5] = [0, 6, 9, 11, 13];
/// `FUTEX_WAKE`, `UNLOCK_PI` and `WAKE_BITSET`.
const WAKES: [u32; 3] = [1, 7, 10];

next! {
    static SYSCALL: fn(usize, u64, usize, usize, usize, usize, usize) -> isize = c"syscall";
}

/// Other calls go on with no frame of ours, which one such as `clone` or `vfork` would upset.
#[unsafe(naked)]
#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn syscall() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "mov r11, [rip + {next}]", "test r11, r11", "jz {watch}",
        "cmp edi, {futex}", "je {watch}",
        "jmp r11",
        ".cfi_endproc",
        next = sym SYSCALL, watch = sym watch, futex = const sys::FUTEX,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "adrp x16, {next}", "ldr x16, [x16, :lo12:{next}]", "cbz x16, 2f",
        "cmp w0, {futex}", "b.eq 2f",
        "br x16",
        "2: b {watch}",
        ".cfi_endproc",
        next = sym SYSCALL, watch = sym watch, futex = const sys::FUTEX,
    );
}

/// Takes a futex call, or any call that comes before libc's function has been looked up.
unsafe extern "C" fn watch(
    number: usize,
    address: u64,
    operation: usize,
    value: usize,
    timeout: usize,
    other_address: usize,
    mask: usize,
) -> isize {
    // SAFETY: the arguments are the caller's.
    let call = || unsafe {
        SYSCALL.get()(number, address, operation, value, timeout, other_address, mask)
    };
    let is_futex = number as u32 == sys::FUTEX as u32;
    let Some(recorded) = is_futex.then(Recorded::get).flatten() else { return call() };
    let command = operation as u32 & COMMAND;
    if WAITS.contains(&command) {
        return recorded.wait(Kind::Futex, address, Id::NONE, call, ending);
    }
    if WAKES.contains(&command) {
        // Taking such a lock is never seen, but whoever wakes its waiters has just released it.
        recorded.note_release(address, Holder::default(), None);
    }
    call()
}

/// Most errors are `EAGAIN`: the word had changed already.
fn ending(result: isize) -> Ending {
    match __errno_location().get() {
        _ if result >= 0 => Ending::Served,
        ETIMEDOUT | EINTR => Ending::GaveUp,
        _ => Ending::NeverWaited,
    }
}
