//! The effects of x86-64 instructions.

use iced_x86::{self as iced, Decoder, DecoderOptions, Mnemonic, OpKind};

use super::instruction::{Effect, Flow, Instruction, Target};
use crate::unwind::registers::Register;

const RBP: Register = 6;
const RSP: Register = 7;
/// The DWARF numbers of rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi and r8 to r15.
const DWARF_NUMBERS: [Register; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

pub(super) fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let decoded = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    if decoded.is_invalid() {
        return None;
    }
    let with =
        |effects: &[Effect], flow| Some(Instruction::new(decoded.len() as u64, effects, flow));
    let target = match decoded.op0_kind() {
        OpKind::NearBranch64 => Target::Direct(decoded.near_branch64()),
        _ => Target::Indirect,
    };
    let grow = |bytes: i64| Effect::Add { to: RSP, from: RSP, offset: -bytes };
    match (decoded.mnemonic(), number(decoded.op0_register()), target) {
        (Mnemonic::Call, ..) => with(&[], Flow::Call(target)),
        (Mnemonic::Jmp, ..) => with(&[], Flow::Jump(target)),
        (_, _, Target::Direct(address)) => with(&[], Flow::Branch(address)),
        (Mnemonic::Ret | Mnemonic::Ud2 | Mnemonic::Hlt | Mnemonic::Int3, ..) => {
            with(&[], Flow::End)
        }
        (Mnemonic::Nop, ..) => with(&[], Flow::Padding),
        (Mnemonic::Push, Some(register), _) => {
            with(&[grow(8), Effect::Save { register, offset: 0 }], Flow::Next)
        }
        (Mnemonic::Push | Mnemonic::Pushfq, ..) => with(&[grow(8)], Flow::Next),
        (Mnemonic::Pop, Some(register), _) => {
            with(&[grow(-8), Effect::Overwrite(register)], Flow::Next)
        }
        (Mnemonic::Pop | Mnemonic::Popfq, ..) => with(&[grow(-8)], Flow::Next),
        (Mnemonic::Leave, ..) => {
            let release = Effect::Add { to: RSP, from: RBP, offset: 8 };
            with(&[release, Effect::Overwrite(RBP)], Flow::Next)
        }
        (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt, first, _) => {
            match (first, number(decoded.op1_register())) {
                (Some(RSP), Some(other)) | (Some(other), Some(RSP)) => {
                    with(&[Effect::Compare(other)], Flow::Next)
                }
                _ => with(&[], Flow::Next),
            }
        }
        (_, Some(to), _) => match arithmetic(&decoded, to) {
            Some(effect) => with(&[effect], Flow::Next),
            None => with(&[Effect::Overwrite(to), Effect::Other], Flow::Next),
        },
        (Mnemonic::Mov | Mnemonic::Or, ..) => with(saved_register(&decoded).as_slice(), Flow::Next),
        _ => with(&[Effect::Other], Flow::Next),
    }
}

/// The ways in which compilers work out a stack pointer.
fn arithmetic(decoded: &iced::Instruction, to: Register) -> Option<Effect> {
    let constant = decoded.try_immediate(1).ok().map(|value| value as i64);
    let source = wide(decoded.op1_register());
    match (decoded.mnemonic(), constant) {
        (Mnemonic::Mov, Some(value)) => Some(Effect::Constant { to, value }),
        (Mnemonic::Xor, _) if decoded.op0_register() == decoded.op1_register() => {
            Some(Effect::Constant { to, value: 0 })
        }
        _ if wide(decoded.op0_register()).is_none() => None,
        (Mnemonic::Mov, None) => Some(Effect::Add { to, from: source?, offset: 0 }),
        (Mnemonic::Lea, _) if decoded.is_ip_rel_memory_operand() => {
            Some(Effect::Address { to, address: decoded.ip_rel_memory_address() })
        }
        (Mnemonic::Lea, _) => {
            let (from, offset) = base_and_offset(decoded)?;
            Some(Effect::Add { to, from, offset })
        }
        (Mnemonic::Add, Some(offset)) => Some(Effect::Add { to, from: to, offset }),
        (Mnemonic::Sub, Some(size)) => Some(Effect::Add { to, from: to, offset: -size }),
        (Mnemonic::Add, None) => {
            Some(Effect::AddRegister { to, from: to, amount: source?, sign: 1 })
        }
        (Mnemonic::Sub, None) => {
            Some(Effect::AddRegister { to, from: to, amount: source?, sign: -1 })
        }
        (Mnemonic::And, Some(mask)) if mask < 0 => {
            Some(Effect::Align { to, from: to, alignment: -mask })
        }
        _ => None,
    }
}

fn saved_register(decoded: &iced::Instruction) -> Option<Effect> {
    let (base, offset) = base_and_offset(decoded)?;
    let register = wide(decoded.op1_register())?;
    (base == RSP && decoded.mnemonic() == Mnemonic::Mov)
        .then_some(Effect::Save { register, offset })
}

fn base_and_offset(decoded: &iced::Instruction) -> Option<(Register, i64)> {
    let base = wide(decoded.memory_base())?;
    let has_index = decoded.memory_index() != iced::Register::None;
    (!has_index).then_some((base, decoded.memory_displacement64() as i64))
}

/// The number of a general register of 32 or 64 bits.
fn number(register: iced::Register) -> Option<Register> {
    wide(register).or_else(|| counted_from(iced::Register::EAX, register))
}

fn wide(register: iced::Register) -> Option<Register> {
    counted_from(iced::Register::RAX, register)
}

fn counted_from(first: iced::Register, register: iced::Register) -> Option<Register> {
    DWARF_NUMBERS.get((register as usize).checked_sub(first as usize)?).copied()
}
