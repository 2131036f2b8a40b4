//! A thread's registers, by their DWARF numbers.

use super::StackEnd;

/// A processor whose stack dumps can be unwound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// 64-bit ARM.
    Aarch64,
}

pub(super) type Register = u8;

/// aarch64's x0 to x30, sp and pc. Vector registers never lead to a caller.
pub(super) const COUNT: usize = 33;
const NOT_NEEDED: Register = Register::MAX;
/// In the order of `enum perf_event_x86_regs`: ax bx cx dx si di bp sp ip, flags and segments, r8.
#[rustfmt::skip]
const X86_64_FROM_PERF: [Register; 24] = [
    0, 3, 2, 1, 4, 5, 6, 7, 16,
    NOT_NEEDED, NOT_NEEDED, NOT_NEEDED, NOT_NEEDED, NOT_NEEDED, NOT_NEEDED, NOT_NEEDED,
    8, 9, 10, 11, 12, 13, 14, 15,
];

impl Arch {
    #[inline]
    pub(super) fn frame_pointer(self) -> Register {
        self.choose(6, 29)
    }

    #[inline]
    pub(super) fn stack_pointer(self) -> Register {
        self.choose(7, 31)
    }

    #[inline]
    pub(super) fn instruction_pointer(self) -> Register {
        self.choose(16, 32)
    }

    /// Where a function finds its return address once it has restored its caller's registers.
    pub(super) fn return_address(self) -> Register {
        self.choose(16, 30)
    }

    fn choose(self, x86_64: Register, aarch64: Register) -> Register {
        match self {
            Self::X86_64 => x86_64,
            Self::Aarch64 => aarch64,
        }
    }
}

/// What is known of a thread's registers.
#[derive(Clone, Debug)]
pub struct Registers {
    pub(super) arch: Arch,
    values: [u64; COUNT],
    /// A bit for each register whose value is known.
    known: u64,
    /// A bit for each register that is unknown because it was saved above the dump.
    above_dump: u64,
}

impl Registers {
    /// `values` has one entry for each bit of perf's `mask`. The other registers are unknown.
    pub fn from_perf(arch: Arch, mask: u64, values: &[u64]) -> Self {
        let mut registers = Self::unknown(arch);
        let mut rest = mask;
        for &value in values.iter().take(mask.count_ones() as usize) {
            let bit = rest.trailing_zeros() as u8;
            rest &= rest - 1;
            let x86_64 = X86_64_FROM_PERF.get(usize::from(bit)).copied().unwrap_or(NOT_NEEDED);
            registers.set(arch.choose(x86_64, bit), Some(value));
        }
        registers
    }

    /// The instruction and stack pointers alone, which is all that `/proc` gives.
    pub fn with_ip_and_sp(arch: Arch, ip: u64, sp: u64) -> Self {
        let mut registers = Self::unknown(arch);
        registers.set(arch.instruction_pointer(), Some(ip));
        registers.set(arch.stack_pointer(), Some(sp));
        registers
    }

    fn unknown(arch: Arch) -> Self {
        Self { arch, values: [0; COUNT], known: 0, above_dump: 0 }
    }

    #[inline]
    pub(super) fn get(&self, register: Register) -> Option<u64> {
        let value = *self.values.get(usize::from(register))?;
        (self.known >> register & 1 == 1).then_some(value)
    }

    #[inline]
    pub(super) fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
        }
    }

    /// The value, or how a walk that needs it ends.
    #[inline]
    pub(super) fn require(&self, register: Register) -> Result<u64, StackEnd> {
        match self.get(register) {
            Some(value) => Ok(value),
            None if self.above_dump >> register & 1 == 1 => Err(StackEnd::DumpTooShort),
            None => Err(StackEnd::NoUnwindInfo),
        }
    }

    /// Sets a caller's register, or notes why it is unknown.
    #[inline]
    pub(super) fn restore(&mut self, register: Register, value: Result<u64, StackEnd>) {
        self.set(register, value.ok());
        match value {
            Ok(_) => {}
            Err(StackEnd::DumpTooShort) => self.above_dump |= 1 << register,
            Err(_) => self.above_dump &= !(1 << register),
        }
    }

    pub(super) fn forget_all_but(&mut self, kept: &[Register]) {
        let mask = kept.iter().fold(0, |mask, register| mask | 1 << register);
        self.above_dump &= mask;
        self.known &= mask;
    }

    pub(super) fn forget_all(&mut self) {
        self.above_dump = 0;
        self.known = 0;
    }
}
