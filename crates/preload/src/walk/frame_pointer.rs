//! Leaves generated code, which has no unwind tables, by its frame pointer.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::memory::Memory;
use super::registers::Registers;

static IS_TRUSTED: AtomicBool = AtomicBool::new(false);

/// Says whether code without tables keeps frame pointers. If not, a walk ends there.
pub fn trust_frame_pointers(is_trusted: bool) {
    IS_TRUSTED.store(is_trusted, Relaxed);
}

/// `None` unless the frame pointer leads up the stack.
pub(super) fn caller(registers: &Registers, memory: &Memory) -> Option<Registers> {
    // On aarch64 the record may be anywhere in its frame, so the caller's stack pointer is unknown.
    let is_trusted = cfg!(target_arch = "x86_64") && IS_TRUSTED.load(Relaxed);
    let record = registers.fp;
    if !is_trusted || record < registers.sp || record & 7 != 0 {
        return None;
    }
    let fp = memory.read_known(record)?;
    let pc = memory.read_known(record.wrapping_add(8))?;
    (pc != 0).then_some(Registers { pc, sp: record.wrapping_add(16), fp, lr: 0 })
}
