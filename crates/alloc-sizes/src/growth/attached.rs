//! What `--growth` says of the blocks from before attaching.

use proftally_profile::Entry;
use proftally_record::BEFORE_ATTACHING;
use proftally_table::Content;

use super::Heap;

/// Such frees matter if they are at least this part of the fastest rise.
const NOTABLE_DIVISOR: i128 = 10;

pub(super) fn is_from_before(entry: Entry<'_>) -> bool {
    let (key, value) = BEFORE_ATTACHING;
    entry.text(key).is_some_and(|text| &**text == value)
}

impl Heap<'_> {
    /// A cache that replaces old blocks rises at its own site, and falls among those.
    pub(crate) fn warning_of_turnover(&self) -> Option<String> {
        let freed = -self.from_before.per_second?;
        let fastest = self.rows.first()?.growth.per_second?;
        (freed > 0 && fastest > 0 && freed >= fastest / NOTABLE_DIVISOR).then(|| {
            format!(
                "blocks from before attaching were still freed at {}/s in the later half, so a \
                 cache that is turning over can pass for growth; record for longer",
                Content::Bytes.show(freed)
            )
        })
    }
}
