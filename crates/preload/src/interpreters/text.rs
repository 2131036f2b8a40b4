//! A string that needs no allocator.

/// UTF-8 of a limited length. All zeros is an empty one.
#[derive(Debug)]
pub struct Text {
    length: usize,
    bytes: [u8; Self::CAPACITY],
}

impl Default for Text {
    fn default() -> Self {
        Self { length: 0, bytes: [0; Self::CAPACITY] }
    }
}

impl Text {
    /// In bytes. What does not fit is left out.
    pub const CAPACITY: usize = 1024;

    /// The content.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub(super) fn clear(&mut self) {
        self.length = 0;
    }

    pub(super) fn push(&mut self, character: char) {
        if let Some(room) = self.bytes.get_mut(self.length..self.length + character.len_utf8()) {
            self.length += character.encode_utf8(room).len();
        }
    }
}
