//! The keys of `--by` that only waits have.

use std::borrow::Cow;

use proftally_cli::profiled::{Key, Keys};
use proftally_profile::Field;
use proftally_table::{Column, Content, Matching};

/// The columns of the keys with these names.
pub(crate) fn named(names: &[impl AsRef<str>]) -> anyhow::Result<Keys> {
    let kind = || (Field::Label("kind"), Column::key("kind", Content::Text));
    let object = |label| {
        let column = Column::key(label, Content::Function);
        (Field::Label(label), column.matched(Matching::By(without_line)))
    };
    let holder = (Field::Label("holder"), Column::key("holder", Content::Function));
    let own = [
        Key::new("object", [kind(), object("object")]),
        Key::new("object-site", [kind(), object("object_site")]),
        Key::new("holder", [holder]).known_by_stacks("holders"),
    ];
    Keys::new(names, &own)
}

/// A lock with no name is labelled with where it was made, as in `main (cache.c:40)`, and that
/// line moves with each edit. The label is all that a saved profile keeps of the place.
fn without_line(object: &str) -> Option<Cow<'_, str>> {
    for (end, _) in object.match_indices(')') {
        let before_digits = object[..end].trim_end_matches(|c: char| c.is_ascii_digit());
        if before_digits.len() < end
            && let Some(place) = before_digits.strip_suffix(':')
        {
            return Some(format!("{place}{}", &object[end..]).into());
        }
    }
    Some(object.into())
}
