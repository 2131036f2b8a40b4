//! The records of `perf record -z`: one endless zstd stream, cut into records at any byte.

use std::io;

use zstd::stream::raw::{Decoder, Operation};

use super::record::{COMPRESSED2, Record, Unframed};
use crate::fields::Endian;

/// Room for a whole record behind a partial one.
const BUFFER: usize = 256 << 10;

pub(super) struct Inflater {
    decoder: Decoder<'static>,
    buffer: Vec<u8>,
    /// The length of the partial record at the start of `buffer`.
    pending: usize,
}

impl Inflater {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { decoder: Decoder::new()?, buffer: vec![0; BUFFER], pending: 0 })
    }

    /// Inflates `record`, and passes on each record that this completes.
    pub(super) fn feed(
        &mut self,
        record: &Record<'_>,
        endian: Endian,
        mut each: impl FnMut(&Record<'_>) -> Result<(), &'static str>,
    ) -> Result<(), &'static str> {
        const DAMAGED: &str = "a compressed record is damaged";
        let mut body = record.body();
        let mut input = match record.kind {
            COMPRESSED2 => body.u64().and_then(|size| body.bytes(size)).ok_or(DAMAGED)?,
            _ => body.rest(),
        };
        loop {
            let status = self.decoder.run_on_buffers(input, &mut self.buffer[self.pending..]);
            let status = status.map_err(|_| DAMAGED)?;
            input = &input[status.bytes_read..];
            let (mut start, end) = (0, self.pending + status.bytes_written);
            loop {
                match Record::frame(&self.buffer[start..end], endian) {
                    Ok(inner) => start += each(&inner).map(|()| inner.bytes.len())?,
                    Err(Unframed::Needs(_)) => break,
                    Err(Unframed::Garbage) => return Err(DAMAGED),
                }
            }
            self.buffer.copy_within(start..end, 0);
            self.pending = end - start;
            if input.is_empty() && end < BUFFER {
                return Ok(());
            }
        }
    }

    pub(super) fn is_inside_record(&self) -> bool {
        self.pending > 0
    }
}
