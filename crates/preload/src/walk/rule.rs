//! How to get from a frame to its caller.

use super::memory::Memory;
use super::registers::{NAMES, Registers, strip};

/// A row of call frame information, reduced to what a walk needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rule {
    pub(super) cfa: Cfa,
    pub(super) offset: i32,
    pub(super) fp: Saved,
    /// In words from the place that `fp` names.
    pub(super) fp_offset: i16,
    /// In words from the CFA; 0 while the return address is in the link register.
    pub(super) return_offset: i16,
    /// Added to a CFA that is read from memory.
    pub(super) addend: u8,
}

/// Where the canonical frame address is: the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Cfa {
    Unknown = 0,
    /// `sp + offset`
    Sp,
    /// `fp + offset`
    Fp,
    /// `[sp + offset] + addend`, in assembly that aligns its stack.
    StoredAtSp,
    /// `[fp + offset] + addend`, in functions that GCC makes realign their stack.
    StoredAtFp,
    /// In the context that the kernel saved for a signal handler.
    Signal,
    /// There is no caller.
    Outermost,
}

/// Where the caller's frame pointer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Saved {
    Unchanged = 0,
    AtCfa,
    AtFp,
    Lost,
}

pub(super) enum Step {
    /// The registers are the caller's, with a return address.
    Returned,
    /// They are those that a signal interrupted.
    Interrupted,
    Outermost,
    Unknown,
}

impl Rule {
    pub(super) const UNKNOWN: Self = Self {
        cfa: Cfa::Unknown,
        offset: 0,
        fp: Saved::Unchanged,
        fp_offset: 0,
        return_offset: 0,
        addend: 0,
    };

    #[inline(always)]
    pub(super) fn apply(&self, registers: &mut Registers, memory: &mut Memory) -> Step {
        let from = |base: u64| base.wrapping_add_signed(self.offset.into());
        let mut stored = |base| Some(memory.read(from(base))?.wrapping_add(self.addend.into()));
        // Two tests are quicker than the jump table of one `match`.
        let cfa = if self.cfa == Cfa::Sp {
            Some(from(registers.sp))
        } else if self.cfa == Cfa::Fp {
            Some(from(registers.fp))
        } else {
            core::hint::cold_path();
            match self.cfa {
                Cfa::StoredAtSp => stored(registers.sp),
                Cfa::StoredAtFp => stored(registers.fp),
                Cfa::Signal => return resume(registers, memory).unwrap_or(Step::Unknown),
                Cfa::Outermost => return Step::Outermost,
                _ => None,
            }
        };
        cfa.and_then(|cfa| self.leave(cfa, registers, memory)).unwrap_or(Step::Unknown)
    }

    #[inline(always)]
    fn leave(&self, cfa: u64, registers: &mut Registers, memory: &mut Memory) -> Option<Step> {
        let mut read =
            |base: u64, words: i16| memory.read(base.wrapping_add_signed(i64::from(words) * 8));
        let pc = if cfg!(target_arch = "aarch64") && self.return_offset == 0 {
            (registers.lr != 0).then_some(registers.lr)?
        } else if cfa > registers.sp {
            read(cfa, self.return_offset)?
        } else {
            return None;
        };
        let fp = if self.fp == Saved::AtCfa {
            read(cfa, self.fp_offset)?
        } else if self.fp == Saved::Unchanged {
            registers.fp
        } else if self.fp == Saved::AtFp {
            read(registers.fp, self.fp_offset)?
        } else {
            0
        };
        *registers = Registers { pc: strip(pc), sp: cfa, fp, lr: 0 };
        Some(if registers.pc == 0 { Step::Outermost } else { Step::Returned })
    }
}

#[inline(always)]
fn resume(registers: &mut Registers, memory: &mut Memory) -> Option<Step> {
    let context = registers.sp.wrapping_add(NAMES.signal_context);
    *registers = Registers::saved(context, |address| memory.read(address))?;
    Some(Step::Interrupted)
}
