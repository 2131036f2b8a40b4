//! One word for each thread, which starts as 0 and then holds the address of its state.

use core::arch::{asm, global_asm};

// `#[thread_local]` is unstable, and other models than initial-exec can allocate.
global_asm!(
    ".pushsection .tbss, \"awT\", %nobits",
    ".p2align 3",
    ".globl proftally_thread",
    ".hidden proftally_thread",
    "proftally_thread: .zero 8",
    ".popsection",
);

#[inline(always)]
pub(crate) fn get() -> usize {
    let value;
    // SAFETY: this is the ABI's sequence for reading that variable.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "mov {0}, [rip + proftally_thread@GOTTPOFF]", "mov {0}, fs:[{0}]",
            out(reg) value, options(pure, readonly, nostack, preserves_flags),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "adrp {0}, :gottprel:proftally_thread", "ldr {0}, [{0}, :gottprel_lo12:proftally_thread]",
            "mrs {1}, tpidr_el0", "ldr {0}, [{0}, {1}]",
            out(reg) value, out(reg) _, options(pure, readonly, nostack, preserves_flags),
        );
    }
    value
}

pub(crate) fn set(value: usize) {
    // SAFETY: this is the ABI's sequence for writing that variable.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "mov {0}, [rip + proftally_thread@GOTTPOFF]", "mov fs:[{0}], {1}",
            out(reg) _, in(reg) value, options(nostack, preserves_flags),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "adrp {0}, :gottprel:proftally_thread", "ldr {0}, [{0}, :gottprel_lo12:proftally_thread]",
            "mrs {1}, tpidr_el0", "str {2}, [{0}, {1}]",
            out(reg) _, out(reg) _, in(reg) value, options(nostack, preserves_flags),
        );
    }
}

/// The word's value while the thread does the library's own work.
pub(crate) const UNRECORDED: usize = 1;

/// Does the library's own `work`, whose calls of the wrappers are not the program's.
pub(crate) fn unrecorded<R>(work: impl FnOnce() -> R) -> R {
    let before = get();
    set(UNRECORDED);
    let result = work();
    set(before);
    result
}

pub(crate) fn is_unrecorded() -> bool {
    get() == UNRECORDED
}
