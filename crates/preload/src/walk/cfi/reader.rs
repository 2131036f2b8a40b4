//! DWARF's encodings of numbers, read from loaded memory.

#[derive(Clone, Copy)]
pub(super) struct Reader(pub(super) &'static [u8]);

impl Reader {
    /// The content of the CIE or FDE that `bytes` start with, if they hold all of it.
    pub(super) fn entry(bytes: &'static [u8]) -> Option<Self> {
        let (length, rest) = bytes.split_first_chunk()?;
        rest.get(..u32::from_ne_bytes(*length) as usize).map(Self)
    }

    pub(super) fn address(&self) -> u64 {
        self.0.as_ptr() as u64
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    pub(super) fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_ne_bytes)
    }

    pub(super) fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_ne_bytes)
    }

    pub(super) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_ne_bytes)
    }

    pub(super) fn unsigned(&mut self) -> Option<u64> {
        Some(self.leb128()?.0)
    }

    pub(super) fn signed(&mut self) -> Option<i64> {
        let (value, bits) = self.leb128()?;
        let unused = 64u32.saturating_sub(bits);
        Some((value << unused) as i64 >> unused)
    }

    /// The value and the number of its bits.
    fn leb128(&mut self) -> Option<(u64, u32)> {
        let (mut value, mut bits) = (0, 0);
        loop {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f).checked_shl(bits)?;
            bits += 7;
            if byte < 0x80 {
                return Some((value, bits));
            }
        }
    }

    /// Bytes that follow their length.
    pub(super) fn block(&mut self) -> Option<Self> {
        let length = self.unsigned()? as usize;
        self.0.split_off(..length).map(Self)
    }

    pub(super) fn string(&mut self) -> Option<&'static [u8]> {
        let string = self.0.split_off(..self.0.iter().position(|&byte| byte == 0)?);
        self.u8().and(string)
    }

    /// A value in one of the `DW_EH_PE` encodings.
    pub(super) fn pointer(&mut self, encoding: u8) -> Option<u64> {
        let base = match encoding & 0xf0 {
            0x00 => 0,
            0x10 => self.address(),
            _ => return None,
        };
        let value = match encoding & 0x0f {
            0x00 | 0x04 | 0x0c => u64::from_ne_bytes(self.array()?),
            0x01 => self.unsigned()?,
            0x02 => self.u16()?.into(),
            0x03 => self.u32()?.into(),
            0x09 => self.signed()? as u64,
            0x0a => self.u16()? as i16 as u64,
            0x0b => self.u32()? as i32 as u64,
            _ => return None,
        };
        Some(base.wrapping_add(value))
    }
}
