//! The effects of the few aarch64 instructions that make frames, calls and jumps.

use super::instruction::{Effect, Flow, Instruction, Target};
use crate::unwind::registers::Register;

/// Most instructions mean the zero register by this number.
const SP: Register = 31;
const NOP: u32 = 0xd503_201f;

pub(super) fn decode(word: u32, address: u64) -> Instruction {
    let word = Word(word);
    if let Some(flow) = word.flow(address) {
        Instruction::new(4, &[], flow)
    } else if let Some(effect) = word.arithmetic() {
        Instruction::new(4, &[effect], Flow::Next)
    } else if let Some(transfer) = word.transfer() {
        Instruction::new(4, &transfer.effects(), Flow::Next)
    } else {
        Instruction::new(4, &[Effect::Other], Flow::Next)
    }
}

#[derive(Clone, Copy)]
struct Word(u32);

/// A load or a store at a constant offset from a register.
struct Transfer {
    base: Register,
    offset: i64,
    indexing: Indexing,
    is_load: bool,
    /// The general registers of 64 bits that it moves, in the order of their addresses.
    registers: [Option<Register>; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Indexing {
    Offset,
    /// The base moves before the transfer.
    Pre,
    /// The base moves after it.
    Post,
}

impl Word {
    fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    fn field(self, lowest: u32, width: u32) -> i64 {
        i64::from(self.0 >> lowest & ((1 << width) - 1))
    }

    fn signed_field(self, lowest: u32, width: u32) -> i64 {
        self.field(lowest, width) << (64 - width) >> (64 - width)
    }

    fn register(self, lowest: u32) -> Register {
        self.field(lowest, 5) as Register
    }

    fn flow(self, address: u64) -> Option<Flow> {
        let target =
            |lowest, width| address.wrapping_add_signed(self.signed_field(lowest, width) * 4);
        Some(match self.0 {
            NOP => Flow::Padding,
            // b and bl
            _ if self.is(0xfc00_0000, 0x1400_0000) => Flow::Jump(Target::Direct(target(0, 26))),
            _ if self.is(0xfc00_0000, 0x9400_0000) => Flow::Call(Target::Direct(target(0, 26))),
            // b.cond, cbz and cbnz; tbz and tbnz
            _ if self.is(0xff00_0000, 0x5400_0000) || self.is(0x7e00_0000, 0x3400_0000) => {
                Flow::Branch(target(5, 19))
            }
            _ if self.is(0x7e00_0000, 0x3600_0000) => Flow::Branch(target(5, 14)),
            // br, blr and ret, with and without authentication
            _ if self.is(0xfeff_0000, 0xd61f_0000) => Flow::Jump(Target::Indirect),
            _ if self.is(0xfeff_0000, 0xd63f_0000) => Flow::Call(Target::Indirect),
            _ if self.is(0xffff_0000, 0xd65f_0000) => Flow::End,
            // brk and udf
            _ if self.is(0xffe0_001f, 0xd420_0000) || self.is(0xffff_0000, 0) => Flow::End,
            _ => return None,
        })
    }

    fn arithmetic(self) -> Option<Effect> {
        let (to, from, amount) = (self.register(0), self.register(5), self.register(16));
        let sign = if self.field(30, 1) == 1 { -1 } else { 1 };
        Some(match self.0 {
            // add and sub of an immediate, which is also mov to and from sp
            _ if self.is(0xbf80_0000, 0x9100_0000) => {
                let size = self.field(10, 12) << (12 * self.field(22, 1));
                Effect::Add { to, from, offset: sign * size }
            }
            // add and sub of an extended register
            _ if self.is(0xbfe0_fc00, 0x8b20_6000) => {
                Effect::AddRegister { to, from, amount, sign }
            }
            _ if self.is(0xbfe0_0000, 0x8b20_0000) => Effect::Overwrite(to),
            // cmp sp, xN
            _ if self.is(0xffe0_ffff, 0xeb20_63ff) => Effect::Compare(amount),
            // and with a mask that clears the low bits
            _ if self.is(0xffc0_0000, 0x9240_0000) => {
                let (rotation, ones) = (self.field(16, 6), self.field(10, 6) + 1);
                if rotation == ones && ones > 32 {
                    Effect::Align { to, from, alignment: 1 << (64 - ones) }
                } else {
                    Effect::Overwrite(to)
                }
            }
            // movz
            _ if self.is(0x7f80_0000, 0x5280_0000) && to != SP => {
                Effect::Constant { to, value: self.field(5, 16) << (16 * self.field(21, 2)) }
            }
            // addvl and addpl, whose sizes depend on the processor
            _ if self.is(0xffa0_f800, 0x0420_5000) => Effect::Overwrite(to),
            _ => return None,
        })
    }

    fn transfer(self) -> Option<Transfer> {
        let (is_vector, size) = (self.field(26, 1) == 1, self.field(30, 2));
        let (first, second) = (self.register(0), self.register(10));
        let indexing = |lowest| match self.field(lowest, 2) {
            1 => Indexing::Post,
            3 => Indexing::Pre,
            _ => Indexing::Offset,
        };
        let (offset, indexing, registers) = if self.is(0x3a00_0000, 0x2800_0000) {
            // ldp and stp
            let scale = if is_vector { 4 << size } else { 4 << (size / 2) };
            let registers = [first, second].map(|it| (!is_vector && size == 2).then_some(it));
            (self.signed_field(15, 7) * scale, indexing(23), registers)
        } else {
            // ldr and str
            let registers = [(!is_vector && size == 3).then_some(first), None];
            if self.is(0x3b20_0000, 0x3800_0000) {
                (self.signed_field(12, 9), indexing(10), registers)
            } else if self.is(0x3b00_0000, 0x3900_0000) {
                (self.field(10, 12) << size, Indexing::Offset, registers)
            } else {
                return None;
            }
        };
        let is_load = self.field(22, 1) == 1;
        Some(Transfer { base: self.register(5), offset, indexing, is_load, registers })
    }
}

impl Transfer {
    fn effects(&self) -> Vec<Effect> {
        let Self { base, offset, indexing, .. } = *self;
        let mut effects = Vec::new();
        for (register, position) in self.registers.into_iter().zip([0, 8]) {
            let Some(register) = register.filter(|&register| register != SP) else { continue };
            if self.is_load {
                effects.push(Effect::Overwrite(register));
            } else if base == SP {
                let offset = if indexing == Indexing::Post { position } else { offset + position };
                effects.push(Effect::Save { register, offset });
            }
        }
        if indexing != Indexing::Offset {
            effects.push(Effect::Add { to: base, from: base, offset });
        }
        effects
    }
}
