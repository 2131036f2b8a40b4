//! The building blocks of perf.data, in this machine's byte order.

use std::iter;

use proftally_capture::TaskId;

pub(super) const MISC_KERNEL: u16 = 1;
pub(super) const MISC_USER: u16 = 2;

#[derive(Default)]
pub(super) struct Bytes(pub(super) Vec<u8>);

impl Bytes {
    pub(super) fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub(super) fn u32(&mut self, value: u32) -> &mut Self {
        self.raw(&value.to_ne_bytes())
    }

    pub(super) fn i32(&mut self, value: i32) -> &mut Self {
        self.raw(&value.to_ne_bytes())
    }

    pub(super) fn u64(&mut self, value: u64) -> &mut Self {
        self.raw(&value.to_ne_bytes())
    }

    pub(super) fn optional(&mut self, value: Option<u64>) -> &mut Self {
        value.into_iter().fold(self, Self::u64)
    }

    pub(super) fn task(&mut self, task: TaskId) -> &mut Self {
        self.i32(task.pid).i32(task.tid)
    }

    /// `bytes`, then zeros up to `length`.
    pub(super) fn padded(&mut self, bytes: &[u8], length: usize) -> &mut Self {
        self.0.extend(bytes.iter().chain(iter::repeat(&0)).take(length));
        self
    }

    /// A string in a record, which keeps the record aligned.
    pub(super) fn text(&mut self, text: &[u8]) -> &mut Self {
        self.padded(text, (text.len() + 1).next_multiple_of(8))
    }

    /// A string in a feature section, which starts with its length.
    pub(super) fn string(&mut self, text: &str) -> &mut Self {
        self.u32((text.len() + 1).next_multiple_of(8) as u32).text(text.as_bytes())
    }

    /// Adds a record: its header, then whatever `body` writes, which must be under 64 KiB.
    pub(super) fn record(&mut self, kind: u32, misc: u16, body: impl FnOnce(&mut Self)) {
        let start = self.0.len();
        body(self.u32(kind).raw(&misc.to_ne_bytes()).raw(&[0; 2]));
        let size = (self.0.len() - start) as u16;
        self.0[start + 6..start + 8].copy_from_slice(&size.to_ne_bytes());
    }
}
