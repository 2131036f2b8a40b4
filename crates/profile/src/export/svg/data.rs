//! The names and stacks for the script, as JSON in elements that are never drawn or run.

use std::io::{self, Write};

use proftally_page::{Names, Unit, encode_sorted, write_embedded};
use serde::Serializer;
use serde_derive::Serialize;

use crate::export::paths::Paths;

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
    #[serde(serialize_with = "encoded")]
    pub(super) stacks: &'a Paths,
    pub(super) values: Vec<Vec<u64>>,
}

impl Data<'_> {
    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut elements = Elements { pending: Vec::new(), out };
        write_embedded(&mut elements, self)?;
        elements.flush()
    }
}

fn encoded<S: Serializer>(paths: &Paths, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(encode_sorted((0..).zip(paths.all.iter().map(|it| paths.steps(it)))))
}

/// Cuts UTF-8 into elements of at most [`CHUNK_BYTES`], between its characters.
struct Elements<'a> {
    pending: Vec<u8>,
    out: &'a mut dyn Write,
}

impl Elements<'_> {
    fn write_element(&mut self, length: usize) -> io::Result<()> {
        self.out.write_all(b"<metadata>")?;
        self.out.write_all(&self.pending[..length])?;
        self.pending.drain(..length);
        self.out.write_all(b"</metadata>\n")
    }
}

impl Write for Elements<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.extend_from_slice(bytes);
        while self.pending.len() > CHUNK_BYTES {
            let starts_character = |byte: &u8| byte & 0xc0 != 0x80;
            let end = self.pending[..=CHUNK_BYTES].iter().rposition(starts_character);
            self.write_element(end.expect("a character has at most four bytes"))?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.write_element(self.pending.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_are_cut_between_characters() {
        let text = "€".repeat(CHUNK_BYTES);
        let mut written = Vec::new();
        let mut elements = Elements { pending: Vec::new(), out: &mut written };
        for piece in text.as_bytes().chunks(1000) {
            elements.write_all(piece).unwrap();
        }
        elements.flush().unwrap();
        let written = String::from_utf8(written).unwrap().replace("<metadata>", "");
        let contents: Vec<_> = written.split_terminator("</metadata>\n").collect();
        let lengths: Vec<_> = contents.iter().map(|content| content.len()).collect();
        assert_eq!(lengths, [CHUNK_BYTES - 1, CHUNK_BYTES - 1, CHUNK_BYTES - 1, 3]);
        assert!(contents.concat() == text);
    }
}
