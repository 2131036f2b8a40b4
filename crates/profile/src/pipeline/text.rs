//! Shares one copy of each name that a capture spells out.

use std::sync::Arc;

use foldhash::HashSet;

#[derive(Default)]
pub(super) struct Texts(HashSet<Arc<str>>);

impl Texts {
    pub(super) fn intern(&mut self, bytes: &[u8]) -> Arc<str> {
        let text = String::from_utf8_lossy(bytes);
        self.0.get(&*text).cloned().unwrap_or_else(|| {
            let text: Arc<str> = text.into();
            self.0.insert(Arc::clone(&text));
            text
        })
    }

    pub(super) fn drop_unused(&mut self) {
        self.0.retain(|text| Arc::strong_count(text) > 1);
    }

    /// Captures leave a name that they do not know empty.
    pub(super) fn known(&mut self, bytes: &[u8]) -> Option<Arc<str>> {
        (!bytes.is_empty()).then(|| self.intern(bytes))
    }
}
