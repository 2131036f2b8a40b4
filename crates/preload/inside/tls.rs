//! One word for each thread, which starts as 0.

use core::arch::{asm, global_asm};

// `#[thread_local]` is unstable, and other models than initial-exec can allocate.
global_asm!(
    ".pushsection .tbss, \"awT\", %nobits",
    ".p2align 3",
    ".globl proftally_slot",
    ".hidden proftally_slot",
    "proftally_slot: .zero 8",
    ".popsection",
);

#[inline(always)]
pub fn get() -> usize {
    let value;
    // SAFETY: this is the ABI's sequence for reading that variable.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "mov {0}, [rip + proftally_slot@GOTTPOFF]", "mov {0}, fs:[{0}]",
            out(reg) value, options(pure, readonly, nostack, preserves_flags),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "adrp {0}, :gottprel:proftally_slot", "ldr {0}, [{0}, :gottprel_lo12:proftally_slot]",
            "mrs {1}, tpidr_el0", "ldr {0}, [{0}, {1}]",
            out(reg) value, out(reg) _, options(pure, readonly, nostack, preserves_flags),
        );
    }
    value
}

pub fn set(value: usize) {
    // SAFETY: this is the ABI's sequence for writing that variable.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "mov {0}, [rip + proftally_slot@GOTTPOFF]", "mov fs:[{0}], {1}",
            out(reg) _, in(reg) value, options(nostack, preserves_flags),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "adrp {0}, :gottprel:proftally_slot", "ldr {0}, [{0}, :gottprel_lo12:proftally_slot]",
            "mrs {1}, tpidr_el0", "str {2}, [{0}, {1}]",
            out(reg) _, out(reg) _, in(reg) value, options(nostack, preserves_flags),
        );
    }
}
