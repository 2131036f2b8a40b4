//! The public library, and the pipeline behind it.

mod pipeline;
mod reading;
mod recording;

use std::collections::BTreeMap;

use proftally::{Key, Profile};

/// The count for each name of a key, in a profile of one series.
fn counts(profile: &Profile, key: Key) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for group in profile.series().flat_map(|series| series.group_by(&[key])) {
        let name = group.key()[0].as_text().unwrap_or("?");
        counts.insert(name.to_owned(), group.series().count());
    }
    counts
}
