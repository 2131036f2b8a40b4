//! The names and stacks for the script, as JSON in elements that are never drawn or run.

use std::io::{self, Write};

use proftally_page::{Names, Unit, write_embedded};
use serde_derive::Serialize;

/// Some XML parsers refuse a text of ten million bytes.
const CHUNK_BYTES: usize = 1 << 20;

/// What `script/svg/main.js` in `proftally-page` reads.
#[derive(Serialize)]
pub(super) struct Data<'a> {
    pub(super) title: &'a str,
    pub(super) summary: &'a str,
    pub(super) unit: Unit,
    pub(super) names: &'a Names<'a>,
    pub(super) shades: Vec<u8>,
    pub(super) stacks: Vec<u32>,
    pub(super) values: Vec<Vec<u64>>,
}

impl Data<'_> {
    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut json = Vec::new();
        write_embedded(&mut json, self)?;
        let mut rest = str::from_utf8(&json).map_err(io::Error::other)?;
        while !rest.is_empty() {
            let mut length = rest.len().min(CHUNK_BYTES);
            while !rest.is_char_boundary(length) {
                length -= 1;
            }
            writeln!(out, "<metadata>{}</metadata>", &rest[..length])?;
            rest = &rest[length..];
        }
        Ok(())
    }
}
