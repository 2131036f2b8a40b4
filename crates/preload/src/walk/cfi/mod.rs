//! Finds an address's call frame information in `.eh_frame`, as the Linux Standard Base lays it out.
//!
//! The tables may be stripped or damaged, so every count, offset and length in them is checked
//! against the module's segments.

#![forbid(unsafe_code)]

mod program;
mod reader;

use program::Machine;
use reader::Reader;

use super::Module;
use super::rule::{Cfa, Rule};

/// The rule at `address`, which lies in `module`.
#[inline(never)]
pub(super) fn rule_at(module: &Module, address: u64) -> Rule {
    match look_up(module, address) {
        Some(rule) => rule,
        None if cfg!(target_arch = "aarch64") && is_vdso(module) => SIGNAL,
        None if cfg!(target_arch = "x86_64") && is_stub(module, address) => AT_ENTRY,
        None => Rule::UNKNOWN,
    }
}

const SIGNAL: Rule = Rule { cfa: Cfa::Signal, ..Rule::UNKNOWN };
const AT_ENTRY: Rule = Rule { cfa: Cfa::Sp, offset: 8, return_offset: -1, ..Rule::UNKNOWN };

/// lld writes no table for the PLT, whose stubs are a jump through a slot and then a push.
fn is_stub(module: &Module, address: u64) -> bool {
    address & 15 == 0
        && matches!(module.bytes_from(address), Some([0xff, 0x25, _, _, _, _, 0x68, ..]))
}

/// On aarch64 a signal handler returns into the vDSO, to the only code there without a table.
fn is_vdso(module: &Module) -> bool {
    module.name.to_bytes().starts_with(b"linux-vdso")
}

/// What the frame descriptions of one compilation unit share.
struct Cie {
    code_align: u64,
    data_align: i64,
    return_column: u64,
    address_encoding: u8,
    has_augmentation: bool,
    is_signal: bool,
    instructions: Reader,
}

fn look_up(module: &Module, address: u64) -> Option<Rule> {
    let fde = search(module.eh_frame_hdr()?, address)?;
    let mut fde = Reader::entry(module.bytes_from(fde)?)?;
    let cie = fde.address().checked_sub(fde.u32()?.into())?;
    let cie = parse_cie(Reader::entry(module.bytes_from(cie)?)?)?;
    let start = fde.pointer(cie.address_encoding)?;
    let length = fde.pointer(cie.address_encoding & 0x0f)?;
    if address.wrapping_sub(start) >= length {
        return None;
    }
    if cie.is_signal {
        return Some(SIGNAL);
    }
    if cie.has_augmentation {
        fde.block()?;
    }
    Machine::new(&cie, start, address).rule(fde)
}

/// The address of the last FDE that starts at or before `address`, by `.eh_frame_hdr`.
fn search(header: &[u8], address: u64) -> Option<u64> {
    /// Version 1; a 4-byte pointer and count; pairs of 4-byte offsets. All linkers write this.
    const USUAL: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    let [USUAL, _eh_frame, count, offsets @ ..] = header.as_chunks().0 else { return None };
    let table = offsets.as_chunks().0.get(..u32::from_ne_bytes(*count) as usize)?;
    let base = header.as_ptr() as u64;
    let absolute = |offset| base.wrapping_add_signed(i32::from_ne_bytes(offset).into());
    let after = table.partition_point(|&[start, _]| absolute(start) <= address);
    let [_, fde] = *table.get(after.checked_sub(1)?)?;
    Some(absolute(fde))
}

#[inline(never)]
fn parse_cie(mut reader: Reader) -> Option<Cie> {
    let (id, version) = (reader.u32()?, reader.u8()?);
    if id != 0 {
        return None;
    }
    let augmentation = reader.string()?;
    let (code_align, data_align) = (reader.unsigned()?, reader.signed()?);
    let return_column = if version == 1 { reader.u8()?.into() } else { reader.unsigned()? };
    let mut address_encoding = 0;
    if let Some((&first, letters)) = augmentation.split_first() {
        let mut data = reader.block().filter(|_| first == b'z')?;
        for letter in letters {
            match letter {
                b'R' => address_encoding = data.u8()?,
                b'L' => _ = data.u8()?,
                b'P' => _ = data.u8().and_then(|encoding| data.pointer(encoding & 0x0f))?,
                _ => {}
            }
        }
    }
    Some(Cie {
        code_align,
        data_align,
        return_column,
        address_encoding,
        has_augmentation: !augmentation.is_empty(),
        is_signal: augmentation.contains(&b'S'),
        instructions: reader,
    })
}
