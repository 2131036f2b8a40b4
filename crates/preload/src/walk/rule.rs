//! How to get from a frame to its caller.

use core::hint::select_unpredictable;

use super::frame_pointer;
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
    /// [`Rule::apply_plain`] can follow it.
    pub(super) is_plain: bool,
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
    /// The caller's registers, with a return address.
    Returned(Registers),
    /// The registers that a signal interrupted.
    Interrupted(Registers),
    Outermost,
}

impl Rule {
    pub(super) const UNKNOWN: Self = Self {
        cfa: Cfa::Unknown,
        offset: 0,
        fp: Saved::Unchanged,
        fp_offset: 0,
        return_offset: 0,
        addend: 0,
        is_plain: false,
    };

    /// Applies the rule of an ordinary function, if that needs only memory known to be readable.
    #[inline(always)]
    pub(super) fn apply_plain(&self, registers: &Registers, memory: &Memory) -> Option<Registers> {
        let base = select_unpredictable(self.cfa == Cfa::Fp, registers.fp, registers.sp);
        let cfa = base.wrapping_add_signed(self.offset.into());
        if !self.is_plain || cfa <= registers.sp {
            return None;
        }
        let pc = strip(memory.read_known(at(cfa, self.return_offset))?);
        let saved_fp = memory.read_known(at(cfa, self.fp_offset))?;
        let fp = select_unpredictable(self.fp == Saved::AtCfa, saved_fp, registers.fp);
        (pc != 0).then_some(Registers { pc, sp: cfa, fp, lr: 0 })
    }

    #[cold]
    #[inline(never)]
    pub(super) fn apply(&self, registers: Registers, memory: &mut Memory) -> Option<Step> {
        let from = |base: u64| base.wrapping_add_signed(self.offset.into());
        let mut stored = |base| Some(memory.read(from(base))?.wrapping_add(self.addend.into()));
        let cfa = match self.cfa {
            Cfa::Unknown => return frame_pointer::caller(&registers, memory).map(Step::Returned),
            Cfa::Sp => from(registers.sp),
            Cfa::Fp => from(registers.fp),
            Cfa::StoredAtSp => stored(registers.sp)?,
            Cfa::StoredAtFp => stored(registers.fp)?,
            Cfa::Outermost => return Some(Step::Outermost),
            Cfa::Signal => {
                let context = registers.sp.wrapping_add(NAMES.signal_context);
                return Registers::saved(context, |at| memory.read(at)).map(Step::Interrupted);
            }
        };
        let pc = match self.return_offset {
            0 if registers.lr != 0 => strip(registers.lr),
            offset @ ..0 if cfa > registers.sp => strip(memory.read(at(cfa, offset))?),
            _ => return None,
        };
        let fp = match self.fp {
            Saved::Unchanged => registers.fp,
            Saved::AtCfa => memory.read(at(cfa, self.fp_offset))?,
            Saved::AtFp => memory.read(at(registers.fp, self.fp_offset))?,
            Saved::Lost => 0,
        };
        let caller = Registers { pc, sp: cfa, fp, lr: 0 };
        Some(if pc == 0 { Step::Outermost } else { Step::Returned(caller) })
    }
}

#[inline(always)]
pub(super) fn at(base: u64, words: i16) -> u64 {
    base.wrapping_add_signed(i64::from(words) * 8)
}
