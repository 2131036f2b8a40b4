//! What an instruction does to the stack and to the flow of control, on any processor.

use super::{aarch64, x86_64};
use crate::unwind::registers::{Arch, Register};

pub(super) struct Instruction {
    pub(super) length: u64,
    /// In the order in which they happen.
    pub(super) effects: [Option<Effect>; 3],
    pub(super) flow: Flow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// `to = from + offset`.
    Add {
        to: Register,
        from: Register,
        offset: i64,
    },
    /// `to = from + sign * amount`.
    AddRegister {
        to: Register,
        from: Register,
        amount: Register,
        sign: i64,
    },
    /// `to = from`, rounded down to a multiple of `alignment`.
    Align {
        to: Register,
        from: Register,
        alignment: i64,
    },
    Constant {
        to: Register,
        value: i64,
    },
    /// A register gets an address in the image, which may be that of a function.
    Address {
        to: Register,
        address: u64,
    },
    /// The register is stored at this offset from the stack pointer.
    Save {
        register: Register,
        offset: i64,
    },
    /// The register is compared with the stack pointer, as a loop of stack probes does.
    Compare(Register),
    /// The register gets a value that is not followed.
    Overwrite(Register),
    /// Any register may change, but for the stack and frame pointers.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    Next,
    /// An instruction that does nothing, as compilers put before a jump's target.
    Padding,
    /// A conditional jump.
    Branch(u64),
    Jump(Target),
    Call(Target),
    /// A return or a trap.
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Direct(u64),
    Indirect,
}

/// Machine code and its ELF address.
pub(super) struct Bytes {
    pub(super) start: u64,
    pub(super) bytes: Vec<u8>,
}

impl Instruction {
    pub(super) fn new(length: u64, effects: &[Effect], flow: Flow) -> Self {
        Self { length, effects: std::array::from_fn(|index| effects.get(index).copied()), flow }
    }
}

impl Bytes {
    pub(super) fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes.len() as u64
    }

    /// `None` outside the bytes, and for what is no instruction.
    pub(super) fn decode(&self, arch: Arch, address: u64) -> Option<Instruction> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        let bytes = self.bytes.get(offset..)?;
        match arch {
            Arch::X86_64 => x86_64::decode(bytes, address),
            Arch::Aarch64 => {
                Some(aarch64::decode(u32::from_le_bytes(*bytes.first_chunk()?), address))
            }
        }
    }

    /// Each instruction and its address, from the first byte on.
    pub(super) fn instructions(&self, arch: Arch) -> impl Iterator<Item = (u64, Instruction)> {
        let mut next = self.start;
        std::iter::from_fn(move || {
            while self.contains(next) {
                let (address, instruction) = (next, self.decode(arch, next));
                next = next.wrapping_add(instruction.as_ref().map_or(1, |it| it.length));
                if let Some(instruction) = instruction {
                    return Some((address, instruction));
                }
            }
            None
        })
    }
}
