//! Finds an address's call frame information in `.eh_frame`, as the Linux Standard Base lays it out.

mod program;
mod reader;

use core::slice;

use program::Machine;
use reader::Reader;

use super::Module;
use super::rule::{Cfa, Rule};

/// The rule at `address`, or `None` where no module is loaded.
#[cold]
#[inline(never)]
pub(super) fn rule_at(address: u64) -> Option<Rule> {
    // SAFETY: the address is that of a frame on this thread's stack.
    let module = unsafe { Module::containing(address) }?;
    // SAFETY: the module's tables are what its exceptions rely on too.
    let rule = module.unwind_index().and_then(|index| unsafe { look_up(index, address) });
    let is_restorer = cfg!(target_arch = "aarch64") && rule.is_none() && is_vdso(&module);
    Some(rule.unwrap_or(if is_restorer { SIGNAL } else { Rule::UNKNOWN }))
}

const SIGNAL: Rule = Rule { cfa: Cfa::Signal, ..Rule::UNKNOWN };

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

/// # Safety
/// `index` must be the address of a loaded `.eh_frame_hdr`.
unsafe fn look_up(index: u64, address: u64) -> Option<Rule> {
    // SAFETY: the index leads to a description, and that to its CIE.
    let (mut fde, cie) = unsafe {
        let mut fde = Reader::entry(search(index, address)?)?;
        let cie = fde.address() - u64::from(fde.u32()?);
        (fde, parse_cie(Reader::entry(cie)?)?)
    };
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

/// The last description that starts at or before `address`.
///
/// # Safety
/// As for [`look_up`].
unsafe fn search(index: u64, address: u64) -> Option<u64> {
    /// Version 1; a 4-byte pointer and count; pairs of 4-byte offsets. All linkers write this.
    const USUAL: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    // SAFETY: the form is checked before the count and the table are read.
    let table: &[[i32; 2]] = unsafe {
        if (index as *const [u8; 4]).read() != USUAL {
            return None;
        }
        slice::from_raw_parts((index + 12) as _, ((index + 8) as *const u32).read() as usize)
    };
    let absolute = |offset: i32| index.wrapping_add_signed(offset.into());
    let after = table.partition_point(|&[start, _]| absolute(start) <= address);
    Some(absolute(table.get(after.checked_sub(1)?)?[1]))
}

fn parse_cie(mut reader: Reader) -> Option<Cie> {
    let (_id, version) = (reader.u32()?, reader.u8()?);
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
