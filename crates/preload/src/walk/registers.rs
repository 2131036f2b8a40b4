//! The few registers that a walk follows, on each architecture.

use core::arch::asm;
use core::ffi::c_void;

/// Where a walk starts.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub(super) pc: u64,
    pub(super) sp: u64,
    pub(super) fp: u64,
    /// The link register, on architectures that have one and while it is known; else 0.
    pub(super) lr: u64,
}

/// How an architecture names its registers.
pub(super) struct Names {
    pub(super) dwarf_sp: u64,
    pub(super) dwarf_fp: u64,
    /// The offsets of `pc`, `sp`, `fp` and `lr` in a `ucontext_t`.
    context: (u64, u64, u64, Option<u64>),
    /// The offset of the `ucontext_t` from the stack pointer when a signal handler returns.
    pub(super) signal_context: u64,
}

pub(super) const NAMES: Names = if cfg!(target_arch = "x86_64") {
    Names { dwarf_sp: 7, dwarf_fp: 6, context: (168, 160, 120, None), signal_context: 0 }
} else {
    Names { dwarf_sp: 31, dwarf_fp: 29, context: (440, 432, 416, Some(424)), signal_context: 128 }
};

impl Registers {
    /// This point in the calling function.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, fp, lr);
        // SAFETY: it only copies registers.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!(
                "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") pc, out("rcx") sp, out("rdx") fp, inout("rsi") 0u64 => lr,
                options(nomem, preserves_flags),
            );
            #[cfg(target_arch = "aarch64")]
            asm!(
                "adr x0, .", "mov x1, sp", "mov x2, x29", "mov x3, x30",
                out("x0") pc, out("x1") sp, out("x2") fp, out("x3") lr,
                options(nomem, preserves_flags),
            );
        }
        Self { pc, sp, fp, lr }
    }

    /// The point that a signal interrupted.
    ///
    /// # Safety
    /// `context` must be the third argument of an `SA_SIGINFO` handler.
    pub unsafe fn interrupted(context: *const c_void) -> Self {
        // SAFETY: the offsets lie within a `ucontext_t`.
        let read = |address| Some(unsafe { *(address as *const u64) });
        Self::saved(context as u64, read).unwrap_or(Self { pc: 0, sp: 0, fp: 0, lr: 0 })
    }

    pub(super) fn saved(context: u64, mut read: impl FnMut(u64) -> Option<u64>) -> Option<Self> {
        let (pc, sp, fp, lr) = NAMES.context;
        let mut field = |offset| read(context.wrapping_add(offset));
        let (pc, sp, fp) = (field(pc)?, field(sp)?, field(fp)?);
        Some(Self { pc, sp, fp, lr: lr.map_or(Some(0), field)? })
    }
}

/// A return address without its pointer authentication code.
#[inline(always)]
pub(super) fn strip(address: u64) -> u64 {
    if cfg!(target_arch = "aarch64") { address & ((1 << 48) - 1) } else { address }
}
