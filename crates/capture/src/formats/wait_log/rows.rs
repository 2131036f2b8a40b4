//! The parsed rows, kept in an unlinked temporary file once they are many.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::ControlFlow;

const ROW_BYTES: usize = 16;
const CHUNK_BYTES: usize = 16_384 * ROW_BYTES;

#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    /// Nanoseconds on the log's own clock.
    pub time: u64,
    pub thread: u32,
    pub object: u32,
    pub is_wait: bool,
}

impl Row {
    fn to_bytes(self) -> [u8; ROW_BYTES] {
        let subject = u64::from(self.thread) << 32 | u64::from(self.object) << 1;
        (u128::from(self.time) << 64 | u128::from(subject | u64::from(self.is_wait))).to_ne_bytes()
    }

    fn from_bytes(bytes: &[u8; ROW_BYTES]) -> Self {
        let bits = u128::from_ne_bytes(*bytes);
        Self {
            time: (bits >> 64) as u64,
            thread: (bits >> 32) as u32,
            object: bits as u32 >> 1,
            is_wait: bits & 1 == 1,
        }
    }
}

#[derive(Default)]
pub(super) struct Rows {
    /// The earlier rows.
    file: Option<File>,
    chunk: Vec<u8>,
    span: Option<(u64, u64)>,
    /// The latest time of each thread.
    clocks: Vec<u64>,
    /// Some thread's time goes back. Threads may interleave in any way.
    is_out_of_order: bool,
}

impl Rows {
    #[inline]
    pub(super) fn push(&mut self, row: Row) -> io::Result<()> {
        let (first, last) = self.span.unwrap_or((row.time, row.time));
        self.span = Some((first.min(row.time), last.max(row.time)));
        let thread = row.thread as usize;
        if thread >= self.clocks.len() {
            self.clocks.resize(thread + 1, 0);
        }
        self.is_out_of_order |= row.time < self.clocks[thread];
        self.clocks[thread] = row.time;
        self.chunk.extend_from_slice(&row.to_bytes());
        if self.chunk.len() == CHUNK_BYTES { self.spill() } else { Ok(()) }
    }

    /// The earliest and the latest time.
    pub(super) fn span(&self) -> Option<(u64, u64)> {
        self.span
    }

    pub(super) fn is_in_order(&self) -> bool {
        !self.is_out_of_order
    }

    /// Visits the rows in time order: those of each thread, or `across_threads` all of them.
    pub(super) fn in_order(
        self,
        across_threads: bool,
        visit: impl FnMut(Row) -> ControlFlow<()>,
    ) -> io::Result<()> {
        if self.is_in_order() && !across_threads {
            return self.in_file_order(visit);
        }
        let mut rows = Vec::new();
        self.in_file_order(|row| {
            rows.push(row);
            ControlFlow::Continue(())
        })?;
        rows.sort_by_key(|row| row.time);
        _ = rows.into_iter().try_for_each(visit);
        Ok(())
    }

    fn in_file_order(self, mut visit: impl FnMut(Row) -> ControlFlow<()>) -> io::Result<()> {
        let mut visit_chunk =
            |chunk: &[u8]| chunk.as_chunks().0.iter().map(Row::from_bytes).try_for_each(&mut visit);
        if let Some(mut file) = self.file {
            let chunks = file.stream_position()? / CHUNK_BYTES as u64;
            file.rewind()?;
            let mut chunk = vec![0; CHUNK_BYTES];
            for _ in 0..chunks {
                file.read_exact(&mut chunk)?;
                if visit_chunk(&chunk).is_break() {
                    return Ok(());
                }
            }
        }
        _ = visit_chunk(&self.chunk);
        Ok(())
    }

    #[cold]
    fn spill(&mut self) -> io::Result<()> {
        // With no place for the file, the chunk grows past its size and is never spilled again.
        let Some(mut file) = self.file.take().or_else(|| tempfile::tempfile().ok()) else {
            return Ok(());
        };
        file.write_all(&self.chunk).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot keep its rows in TMPDIR: {error}"))
        })?;
        self.file = Some(file);
        self.chunk.clear();
        Ok(())
    }
}
