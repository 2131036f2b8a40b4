//! Finds an instruction's line in `co_linetable`.

use core::iter;

use super::CPython;
use super::offsets::Field;
use crate::interpreters::{Frame, Memory};

/// No real function has a longer table.
const LONGEST_TABLE: u64 = 16 << 20;

impl CPython {
    /// An instruction that has no line of its own gets that of the one before it.
    pub(super) fn line(&self, memory: &mut impl Memory, frame: &Frame) -> Option<u32> {
        let first_line = i64::from(self.int_field(memory, frame.code, Field::CodeFirstLine)?);
        // It has yet to begin.
        if frame.instruction < 0 {
            return first_line.try_into().ok();
        }
        let table = self.field(memory, frame.code, Field::CodeLines)?;
        let length = self.field(memory, table, Field::BytesLength)?.min(LONGEST_TABLE);
        let start = self.offsets.of(table, Field::BytesContent);
        let mut addresses = start..start.saturating_add(length);
        let bytes = iter::from_fn(|| memory.array(addresses.next()?).map(u8::from_ne_bytes));
        let distance = if self.minor == 10 {
            in_pairs(bytes, frame.instruction)
        } else {
            in_locations(bytes, frame.instruction)
        };
        (first_line + distance?).try_into().ok()
    }
}

/// 3.10 has pairs of a length in bytes and a change of line.
fn in_pairs(mut bytes: impl Iterator<Item = u8>, instruction: i64) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let (mut end, mut line) = (0, 0);
    while end / 2 <= instruction {
        end += i64::from(bytes.next()?);
        match bytes.next()? as i8 {
            NO_LINE => {}
            change => line += i64::from(change),
        }
    }
    Some(line)
}

/// Later versions start each entry with a byte that has a set bit, four bits of its form, and three
/// of its length in instructions less one. No other byte has the highest bit set.
fn in_locations(mut bytes: impl Iterator<Item = u8>, instruction: i64) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    while end <= instruction {
        let head = bytes.find(|byte| byte & 0x80 != 0)?;
        end += i64::from(head & 7) + 1;
        line += match head >> 3 & 15 {
            form @ 10..=12 => i64::from(form - 10),
            13 | 14 => signed_varint(&mut bytes)?,
            _ => 0,
        };
    }
    Some(line)
}

/// Six bits to a byte, the lowest first. The lowest bit of the whole is the sign.
fn signed_varint(bytes: &mut impl Iterator<Item = u8>) -> Option<i64> {
    let mut value = 0;
    for shift in (0..36).step_by(6) {
        let byte = bytes.next()?;
        value |= i64::from(byte & 63) << shift;
        if byte & 64 == 0 {
            return Some(if value & 1 == 0 { value >> 1 } else { -(value >> 1) });
        }
    }
    None
}
