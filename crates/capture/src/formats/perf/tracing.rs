//! The tracing data: each recorded tracepoint's `format` file, which gives its fields' places.

use foldhash::HashMap;

use crate::fields::{Endian, Fields};

pub(super) struct Tracepoint {
    /// As in `syscalls:sys_enter_futex`.
    pub(super) name: String,
    fields: Vec<(String, Field)>,
}

/// An integer in a sample's raw data, or an array of them.
#[derive(Clone, Copy)]
pub(super) struct Field {
    offset: usize,
    /// Of one element.
    size: usize,
}

/// The tracepoints by their ids, which are the events' `config`.
pub(super) fn parse(bytes: &[u8]) -> Option<HashMap<u64, Tracepoint>> {
    let mut start = Endian::Little.fields(bytes.strip_prefix(b"\x17\x08\x44tracing")?);
    let _version = start.c_string()?;
    let endian = if start.u8()? == 0 { Endian::Little } else { Endian::Big };
    let mut fields = endian.fields(start.rest());
    let (_long_size, _page_size) = (fields.u8()?, fields.u32()?);
    for _header in ["header_page", "header_event"] {
        fields.c_string()?;
        file(&mut fields)?;
    }
    let mut tracepoints = HashMap::default();
    let mut read_system = |fields: &mut Fields<'_>, system: &[u8]| {
        for _ in 0..fields.u32()? {
            let format = String::from_utf8_lossy(file(fields)?);
            tracepoints.extend(Tracepoint::parse(&String::from_utf8_lossy(system), &format));
        }
        Some(())
    };
    read_system(&mut fields, b"ftrace")?;
    for _ in 0..fields.u32()? {
        let system = fields.c_string().filter(|name| name.len() <= 255)?;
        read_system(&mut fields, system)?;
    }
    Some(tracepoints)
}

fn file<'a>(fields: &mut Fields<'a>) -> Option<&'a [u8]> {
    let size = fields.u64()?;
    fields.bytes(size)
}

impl Tracepoint {
    fn parse(system: &str, format: &str) -> Option<(u64, Self)> {
        let value = |key| format.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let name = format!("{system}:{}", value("name:")?);
        let fields = format.lines().filter_map(Field::parse).collect();
        Some((value("ID:")?.parse().ok()?, Self { name, fields }))
    }

    pub(super) fn field(&self, name: &str) -> Option<Field> {
        self.fields.iter().find_map(|(known, field)| (known == name).then_some(*field))
    }
}

impl Field {
    /// From a line such as `field:unsigned long args[6]; offset:16; size:48; signed:0;`.
    fn parse(line: &str) -> Option<(String, Self)> {
        let value = |key| line.split(';').find_map(|part| part.trim().strip_prefix(key));
        let declared = value("field:")?.rsplit([' ', '*']).next()?;
        let (name, elements) = match declared.split_once('[') {
            Some((name, count)) => (name, count.trim_end_matches(']').parse().ok()?),
            None => (declared, 1),
        };
        let size = value("size:")?.parse::<usize>().ok()?.checked_div(elements)?;
        Some((name.to_owned(), Self { offset: value("offset:")?.parse().ok()?, size }))
    }

    pub(super) fn next_element(self) -> Self {
        Self { offset: self.offset.saturating_add(self.size), ..self }
    }

    pub(super) fn read(self, raw: Fields<'_>) -> Option<u64> {
        let mut fields = raw.at(self.offset);
        match self.size {
            4 => fields.u32().map(u64::from),
            8 => fields.u64(),
            _ => None,
        }
    }
}
