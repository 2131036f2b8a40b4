//! JSON that can stand in HTML or XML.

use std::io::{self, BufWriter, IntoInnerError, Write};

use proftally_table::{printable, write_json_value};
use serde::{Serialize, Serializer};

/// Writes JSON with no character that markup gives a meaning.
pub fn write_embedded(output: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    // Most writes are of a comma or a few digits.
    let mut buffered = BufWriter::new(WithoutMarkup(output));
    write_json_value(&mut buffered, value)?;
    buffered.into_inner().map(drop).map_err(IntoInnerError::into_error)
}

/// JSON has these characters only in strings, where an escape means the same.
struct WithoutMarkup<'a>(&'a mut dyn Write);

impl Write for WithoutMarkup<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut rest = bytes;
        while let Some(at) = memchr::memchr3(b'<', b'>', b'&', rest) {
            self.0.write_all(&rest[..at])?;
            write!(self.0, "\\u{:04x}", rest[at])?;
            rest = &rest[at + 1..];
        }
        self.0.write_all(rest)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Spells out the characters of a text that would be unseen, or would reorder their neighbours.
pub(crate) fn visible<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&printable(text))
}

/// The same for each of several.
pub(crate) fn all_visible<S: Serializer>(
    texts: &[impl AsRef<str>],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(texts.iter().map(|text| printable(text.as_ref())))
}
