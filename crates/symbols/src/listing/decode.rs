//! Machine code as text. x86 is in AT&T's syntax, as `perf annotate` and `objdump` have it.

use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter, Mnemonic};
use object::Architecture;
use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

pub(super) struct Decoded {
    pub(super) length: u64,
    pub(super) text: String,
    pub(super) target: Option<Target>,
}

/// Where an instruction jumps to, by ELF address.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Direct(u64),
    /// The address that is stored there.
    Slot(u64),
}

pub(super) enum Disassembler {
    X86 { bits: u32, formatter: Box<GasFormatter> },
    Aarch64,
}

impl Disassembler {
    pub(super) fn new(architecture: Architecture) -> Option<Self> {
        let bits = match architecture {
            Architecture::Aarch64 => return Some(Self::Aarch64),
            Architecture::X86_64 | Architecture::X86_64_X32 => 64,
            Architecture::I386 => 32,
            _ => return None,
        };
        let mut formatter = Box::new(GasFormatter::new());
        let options = formatter.options_mut();
        options.set_first_operand_char_index(7);
        options.set_uppercase_hex(false);
        options.set_small_hex_numbers_in_decimal(false);
        options.set_branch_leading_zeros(false);
        options.set_rip_relative_addresses(true);
        Some(Self::X86 { bits, formatter })
    }

    /// The first instruction in `bytes`. What is none is shown as data; `None` at their end.
    pub(super) fn decode(&mut self, bytes: &[u8], address: u64) -> Option<Decoded> {
        match self {
            Self::X86 { bits, formatter } => x86(*bits, formatter, bytes, address),
            Self::Aarch64 => Some(aarch64(*bytes.first_chunk()?, address)),
        }
    }
}

fn x86(bits: u32, formatter: &mut GasFormatter, bytes: &[u8], address: u64) -> Option<Decoded> {
    let instruction = Decoder::with_ip(bits, bytes, address, DecoderOptions::NONE).decode();
    if instruction.is_invalid() {
        let text = format!(".byte  {:#04x}", bytes.first()?);
        return Some(Decoded { length: 1, text, target: None });
    }
    let mut text = String::new();
    formatter.format(&instruction, &mut text);
    let is_jump = matches!(instruction.mnemonic(), Mnemonic::Call | Mnemonic::Jmp);
    let target = match instruction.near_branch_target() {
        0 if is_jump && instruction.is_ip_rel_memory_operand() => {
            Some(Target::Slot(instruction.ip_rel_memory_address()))
        }
        0 => None,
        target => Some(Target::Direct(target)),
    };
    Some(Decoded { length: instruction.len() as u64, text, target })
}

fn aarch64(word: [u8; 4], address: u64) -> Decoded {
    let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(&word)) else {
        let text = format!(".inst  {:#010x}", u32::from_le_bytes(word));
        return Decoded { length: 4, text, target: None };
    };
    let (mut text, mut target) = (instruction.to_string(), None);
    for operand in instruction.operands {
        if let Operand::PCOffset(distance) = operand {
            let is_page = instruction.opcode == Opcode::ADRP;
            let base = if is_page { address & !0xfff } else { address };
            let absolute = base.wrapping_add_signed(distance);
            text = text.replace(&operand.to_string(), &format!("{absolute:#x}"));
            target = (!is_page).then_some(Target::Direct(absolute));
        }
    }
    if let Some((mnemonic, operands)) = text.split_once(' ') {
        text = format!("{mnemonic:<6} {operands}");
    }
    Decoded { length: 4, text, target }
}
