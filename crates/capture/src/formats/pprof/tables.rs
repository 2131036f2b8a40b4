//! Decodes the top-level message, leaving the samples and strings where they lie.

use std::iter;

use foldhash::HashMap;
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};

use crate::formats::HEAD_LENGTH;
use crate::pprof_schema::{Function, Location, Mapping, Sample, ValueType, field};
use crate::{Damage, Error};

/// The most strings, locations, functions, mappings, sample types and comments together.
const MAX_ENTRIES: usize = 1 << 24;

#[derive(Default)]
pub(super) struct Tables<'a> {
    pub sample_types: Vec<ValueType>,
    /// The whole fields. The samples among them are walked again, since they need the other tables.
    fields: &'a [u8],
    pub sample_count: u64,
    pub mappings: HashMap<u64, Mapping>,
    pub locations: HashMap<u64, Location>,
    pub functions: HashMap<u64, Function>,
    pub strings: Vec<&'a [u8]>,
    pub comments: Vec<u64>,
    pub period_type: ValueType,
    /// The fields that hold one number, by field number.
    numbers: [Option<u64>; field::DOC_URL as usize + 1],
    pub damage: Option<Damage>,
}

enum Content<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// Protocol buffers have no signature: every field in `head` must be one that a profile has.
pub(super) fn recognizes(mut head: &[u8]) -> bool {
    let mut tables = Tables::default();
    let mut is_binary = false;
    let is_longer = head.len() >= HEAD_LENGTH;
    while let Some((number, content)) = next_field(&mut head) {
        if let Content::Bytes(bytes) = content {
            let is_valid = number != field::SAMPLE || Sample::decode(bytes).is_ok();
            is_binary |= is_valid && number != field::STRING && bytes.iter().any(|&byte| byte < 9);
        }
        if number > field::DOC_URL || tables.add(number, content).is_none() {
            return is_binary && tables.strings.len() > 1;
        }
    }
    // A writer may put the strings first, and they can fill the whole head.
    let has_only_strings = tables.entries() == tables.strings.len();
    is_binary && (tables.sample_count > 0 || !has_only_strings)
        || is_longer && has_only_strings && tables.strings.len() > 1
}

impl<'a> Tables<'a> {
    pub(super) fn decode(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut tables = Self::default();
        let mut rest = bytes;
        while let Some((number, content)) = next_field(&mut rest)
            && tables.add(number, content).is_some()
        {
            tables.fields = &bytes[..bytes.len() - rest.len()];
            if tables.entries() > MAX_ENTRIES {
                return Err(Error::Invalid(format!("its tables have over {MAX_ENTRIES} entries")));
            }
        }
        if tables.fields.len() < bytes.len() {
            let offset = tables.fields.len() as u64;
            tables.damage = Some(Damage::new(offset, "a field is cut or malformed"));
        }
        Ok(tables)
    }

    /// Each sample's offset and bytes.
    pub(super) fn samples(&self) -> impl Iterator<Item = (usize, &'a [u8])> {
        let mut rest = self.fields;
        let fields =
            iter::from_fn(move || Some((self.fields.len() - rest.len(), next_field(&mut rest)?)));
        fields.filter_map(|field| match field {
            (offset, (field::SAMPLE, Content::Bytes(bytes))) => Some((offset, bytes)),
            _ => None,
        })
    }

    pub(super) fn number(&self, field: u32) -> Option<u64> {
        self.numbers[field as usize]
    }

    pub(super) fn string(&self, index: u64) -> Result<&'a [u8], Error> {
        let string = usize::try_from(index).ok().and_then(|index| self.strings.get(index));
        string.copied().ok_or_else(|| self.missing("string", index))
    }

    /// The error for a reference to something that is not there.
    pub(super) fn missing(&self, what: &str, id: u64) -> Error {
        Error::Invalid(match &self.damage {
            Some(Damage { offset, .. }) => {
                format!("the profile is cut or damaged at offset {offset}, before its tables end")
            }
            None => format!("the profile is cut or damaged: it lacks {what} {id}"),
        })
    }

    fn entries(&self) -> usize {
        let lists = self.strings.len() + self.sample_types.len() + self.comments.len();
        lists + self.mappings.len() + self.locations.len() + self.functions.len()
    }

    fn add(&mut self, number: u32, content: Content<'a>) -> Option<()> {
        use Content::{Bytes, Number};
        match (number, content) {
            (field::SAMPLE, Bytes(_)) => self.sample_count += 1,
            (field::SAMPLE_TYPE, Bytes(bytes)) => self.sample_types.push(decode(bytes)?),
            (field::PERIOD_TYPE, Bytes(bytes)) => self.period_type = decode(bytes)?,
            (field::MAPPING, Bytes(bytes)) => add_new(&mut self.mappings, bytes, |it| it.id)?,
            (field::LOCATION, Bytes(bytes)) => add_new(&mut self.locations, bytes, |it| it.id)?,
            (field::FUNCTION, Bytes(bytes)) => add_new(&mut self.functions, bytes, |it| it.id)?,
            (field::STRING, Bytes(bytes)) if bytes.is_empty() || !self.strings.is_empty() => {
                self.strings.push(bytes);
            }
            (field::COMMENT, Number(index)) => self.comments.push(index),
            (field::COMMENT, Bytes(mut packed)) => {
                while !packed.is_empty() && self.comments.len() <= MAX_ENTRIES {
                    self.comments.push(decode_varint(&mut packed).ok()?);
                }
            }
            (field::DROP_FRAMES..=field::DOC_URL, Number(value)) => {
                self.numbers[number as usize] = Some(value);
            }
            _ if number > field::DOC_URL => {}
            _ => return None,
        }
        Some(())
    }
}

fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<(u32, Content<'a>)> {
    let (number, wire_type) = decode_key(bytes).ok()?;
    let length = match wire_type {
        WireType::Varint => return Some((number, Content::Number(decode_varint(bytes).ok()?))),
        WireType::LengthDelimited => usize::try_from(decode_varint(bytes).ok()?).ok()?,
        WireType::SixtyFourBit if number > field::DOC_URL => 8,
        WireType::ThirtyTwoBit if number > field::DOC_URL => 4,
        _ => return None,
    };
    Some((number, Content::Bytes(bytes.split_off(..length)?)))
}

fn decode<T: Message + Default>(bytes: &[u8]) -> Option<T> {
    T::decode(bytes).ok()
}

fn add_new<T: Message + Default>(
    table: &mut HashMap<u64, T>,
    bytes: &[u8],
    id: fn(&T) -> u64,
) -> Option<()> {
    let entry = decode(bytes)?;
    table.insert(id(&entry), entry).is_none().then_some(())
}
