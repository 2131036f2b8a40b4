//! Reads strings, and the attributes of instances.

use super::CPython;
use super::offsets::Field;
use crate::interpreters::{Memory, Text};

/// An attribute is looked for among so many of an instance's.
const MOST_ATTRIBUTES: u64 = 64;

/// The keys of a dictionary, and its values if they are kept apart from those.
struct Dictionary {
    keys: u64,
    values: u64,
}

impl CPython {
    pub(super) fn text_field(
        &self,
        memory: &mut impl Memory,
        base: u64,
        field: Field,
        text: &mut Text,
    ) -> Option<()> {
        text.clear();
        let object = self.field(memory, base, field)?;
        self.text(memory, object, text)
    }

    pub(super) fn text(
        &self,
        memory: &mut impl Memory,
        object: u64,
        text: &mut Text,
    ) -> Option<()> {
        const COMPACT: i32 = 1 << 3;
        const ASCII: i32 = 1 << 4;
        text.clear();
        // Before the state's bits for the width lie those that say whether it is interned.
        let interned_bits = if self.minor >= 14 && self.is_free_threaded { 8 } else { 2 };
        let state = self.int_field(memory, object, Field::TextState)? >> interned_bits;
        let width = (state & 7) as usize;
        let is_text = self.field(memory, object, Field::ObjectType)? == self.text_type;
        if !is_text || state & COMPACT == 0 || ![1, 2, 4].contains(&width) {
            return None;
        }
        let mut address = self.offsets.of(object, Field::AsciiContent);
        if state & ASCII == 0 {
            // `PyCompactUnicodeObject` adds these bytes.
            address += if self.minor >= 12 { 16 } else { 24 };
        }
        let length = self.field(memory, object, Field::TextLength)?;
        for _ in 0..length.min(Text::CAPACITY as u64) {
            let mut bytes = [0; 4];
            memory.read(address, &mut bytes[..width])?;
            text.push(char::from_u32(u32::from_le_bytes(bytes)).unwrap_or('\u{fffd}'));
            address += width as u64;
        }
        Some(())
    }

    /// The value of an instance's own attribute. `key` is room for the names of the others.
    pub(super) fn attribute(
        &self,
        memory: &mut impl Memory,
        instance: u64,
        name: &[u8],
        key: &mut Text,
    ) -> Option<u64> {
        let Dictionary { keys, values } = self.dictionary_of(memory, instance)?;
        let (entries, count, entry_size) = self.entries(memory, keys)?;
        for index in 0..count.min(MOST_ATTRIBUTES) {
            // An entry ends with its key and its value.
            let end = entries.wrapping_add((index + 1) * entry_size);
            let object = memory.word(end.wrapping_sub(16))?;
            if self.text(memory, object, key).is_none() || key.bytes() != name {
                continue;
            }
            let header = if self.minor >= 13 { 8 } else { 0 };
            return memory.word(match values {
                0 => end.wrapping_sub(8),
                _ => values.wrapping_add(header + 8 * index),
            });
        }
        None
    }

    /// From 3.11 on, an instance has only values until its `__dict__` is asked for.
    fn dictionary_of(&self, memory: &mut impl Memory, instance: u64) -> Option<Dictionary> {
        let class = self.field(memory, instance, Field::ObjectType)?;
        let dictionary = if self.minor == 10 {
            let offset = self.field(memory, class, Field::TypeDictOffset)?;
            memory.word(instance.wrapping_add(offset))?
        } else {
            memory.word(instance.wrapping_sub(if self.is_free_threaded { 8 } else { 24 }))?
        };
        let values = match (self.minor, dictionary) {
            (11, 0) => memory.word(instance.wrapping_sub(32))?,
            (12, tagged) if tagged & 1 == 1 => tagged.wrapping_add(1),
            (13.., 0) => {
                // `tp_basicsize` follows the type, the size and the name.
                let basic_size = self.offsets.of(class, Field::ObjectType).wrapping_add(24);
                instance.wrapping_add(memory.word(basic_size)?)
            }
            _ => {
                let keys = self.field(memory, dictionary, Field::DictKeys)?;
                let values = self.field(memory, dictionary, Field::DictValues)?;
                return Some(Dictionary { keys, values });
            }
        };
        Some(Dictionary { keys: self.field(memory, class, Field::TypeSharedKeys)?, values })
    }

    /// The address, the number and the size of the entries, which follow a table of indices.
    fn entries(&self, memory: &mut impl Memory, keys: u64) -> Option<(u64, u64, u64)> {
        if self.minor == 10 {
            // So small a table has indices of one byte.
            let size = memory.word(keys.wrapping_add(8)).filter(|&size| size <= 0xff)?;
            return Some((keys + 40 + size, memory.word(keys + 32)?, 24));
        }
        const GENERAL: u8 = 0;
        let [_, log2_index_bytes, kind] = memory.array(keys.wrapping_add(8))?;
        let entries = (keys + 32).wrapping_add(1_u64.checked_shl(log2_index_bytes.into())?);
        Some((entries, memory.word(keys + 24)?, if kind == GENERAL { 24 } else { 16 }))
    }
}
