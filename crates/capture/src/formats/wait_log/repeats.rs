//! Remembers what rows say after their time. A long log says the same few things again and again.

use foldhash::HashMap;

use super::header::Header;
use super::rows::Row;
use super::time;

/// A column of serial numbers makes every row new.
const MAX_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Repeats {
    known: HashMap<Box<[u8]>, Row>,
    bytes: usize,
}

impl Repeats {
    /// The row and the length of the first line, if an earlier one differed only in its time.
    #[inline]
    pub(super) fn find(&self, text: &[u8], header: &Header) -> Option<(Row, usize)> {
        let (time, rest) = header.split_time(text)?;
        let rest = &rest[..=memchr::memchr(b'\n', rest)?];
        let known = self.known.get(rest)?;
        let row = Row { time: time::parse(time.trim_ascii(), header).ok()?, ..*known };
        Some((row, time.len() + rest.len()))
    }

    pub(super) fn remember(&mut self, line: &[u8], row: Row, header: &Header) {
        if let Some((_, rest)) = header.split_time(line).filter(|_| self.bytes < MAX_BYTES) {
            self.bytes += rest.len();
            self.known.insert(rest.into(), row);
        }
    }
}
