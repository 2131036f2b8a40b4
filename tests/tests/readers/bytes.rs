//! Builds binary records in either byte order.

#[derive(Clone, Default)]
pub(crate) struct Bytes {
    pub(crate) is_big: bool,
    pub(crate) all: Vec<u8>,
}

impl Bytes {
    pub(crate) fn new(is_big: bool) -> Self {
        Self { is_big, all: Vec::new() }
    }

    pub(crate) fn raw(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.all.extend(bytes.as_ref());
        self
    }

    pub(crate) fn u16(self, value: u16) -> Self {
        let bytes = if self.is_big { value.to_be_bytes() } else { value.to_le_bytes() };
        self.raw(bytes)
    }

    pub(crate) fn u32(self, value: u32) -> Self {
        let bytes = if self.is_big { value.to_be_bytes() } else { value.to_le_bytes() };
        self.raw(bytes)
    }

    pub(crate) fn u64(self, value: u64) -> Self {
        let bytes = if self.is_big { value.to_be_bytes() } else { value.to_le_bytes() };
        self.raw(bytes)
    }

    pub(crate) fn words(self, values: &[u64]) -> Self {
        values.iter().fold(self, |bytes, &value| bytes.u64(value))
    }

    /// Text in a field of `width` bytes.
    pub(crate) fn field(self, text: &str, width: usize) -> Self {
        self.raw(text).raw(vec![0; width - text.len()])
    }

    /// Text with a NUL, padded to whole words.
    pub(crate) fn text(self, text: &str) -> Self {
        self.field(text, (text.len() + 1).next_multiple_of(8))
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        &self.all
    }
}
