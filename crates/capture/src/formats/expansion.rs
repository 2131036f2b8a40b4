//! The limit on what a small file may stand for.
//!
//! Formats with tables refer to a frame in a byte or two, however long its names are and however
//! many functions are inlined at it. Every later stage pays for the frame at each use.

use crate::{Error, Line};

/// What any file may expand to.
const ALLOWED_BYTES: u64 = 64 << 20;
/// What each byte of its records adds to that. A frame takes a byte or more there.
const ALLOWED_PER_BYTE: u64 = 4096;
/// What a function in a stack costs beyond its name.
const BYTES_PER_FUNCTION: u64 = 64;

/// The size of the stacks that were read so far, were they written out in full.
#[derive(Default)]
pub(super) struct Expansion {
    bytes: u64,
}

impl Expansion {
    /// Adds `bytes`, which come from the first `record_bytes` of the file's records.
    pub(super) fn add(&mut self, bytes: u64, record_bytes: u64) -> Result<(), Error> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > record_bytes.saturating_mul(ALLOWED_PER_BYTE).saturating_add(ALLOWED_BYTES)
        {
            return Err(Error::Invalid(format!(
                "written out with all their names, its stacks pass the limit of {} MiB \
                 and {ALLOWED_PER_BYTE} times their size in the file",
                ALLOWED_BYTES >> 20
            )));
        }
        Ok(())
    }
}

/// The size of a frame with these functions in `image`.
pub(super) fn frame_size(lines: &[Line<'_>], image: &[u8]) -> u64 {
    let longest =
        |line: &Line<'_>| line.function.len().max(line.system_name.len()).max(line.file.len());
    let names: u64 = lines.iter().map(|line| BYTES_PER_FUNCTION + longest(line) as u64).sum();
    names.max(BYTES_PER_FUNCTION + image.len() as u64)
}
