//! Writes a profile in the formats that other viewers open.
//!
//! What is written depends on the profile's content alone, never on the order it was tallied in.
//! The writers make many small writes, so give them a buffered output.

mod callgrind;
mod canonical;
mod firefox;
mod folded;
mod inlining;
mod legacy;
mod page;
mod paths;
mod pprof;
mod svg;
mod text;

use std::borrow::Cow;
use std::cmp::Reverse;

pub use callgrind::callgrind;
pub use firefox::firefox;
pub use folded::folded;
pub use inlining::check_inlining;
pub use legacy::legacy;
pub use page::Exploration;
pub use paths::{Root, View};
pub use pprof::pprof;
use proftally_capture::Kind;
pub use svg::svg;
pub use text::text;

pub use crate::view::Quantity;
use crate::{Entry, LabelValue, Profile, Selection, UNKNOWN};

/// The position of the series that a viewer should show first: the busiest one.
///
/// The system calls that waits were derived from outnumber those, so they come last.
pub fn main_series(profile: &Profile) -> Option<usize> {
    let all = profile.series.iter().enumerate().filter(|(_, series)| series.kind != Kind::Counters);
    let first = all.min_by_key(|&(index, series)| {
        let selection = profile.select(index);
        let is_empty = !selection.entries().any(is_measured);
        let is_system_call = series.name.contains("syscalls:");
        (is_empty, is_system_call, Reverse(selection.count()), series.kind, &series.name)
    });
    first.map(|(index, _)| index)
}

/// Whether an entry has a count or a weight, unlike one that only holds a lock or still waits.
fn is_measured(entry: Entry<'_>) -> bool {
    entry.count() > 0 || entry.weight() > 0
}

/// Whether the counts can stand for the weights. Some producers keep only weights, and some give a
/// count of 0 to what weighs less than a period.
fn has_true_counts(selection: &Selection<'_>) -> bool {
    !selection.series().lacks_counts
        && !selection.has_states()
        && selection.entries().all(|entry| entry.count() > 0 || entry.weight() == 0)
}

/// Whether every measure has the same weight.
fn has_one_period(selection: &Selection<'_>) -> bool {
    let (count, weight) = (u128::from(selection.count()), u128::from(selection.weight()));
    let mut entries = selection.entries();
    entries.all(|entry| u128::from(entry.weight()) * count == u128::from(entry.count()) * weight)
}

/// A frame's name in a picture, from the function if it is known, and the image's path.
fn spell_for_people<'a>(function: Option<&'a str>, image: Option<&'a str>) -> Cow<'a, str> {
    match (function, image.and_then(|path| path.rsplit('/').next())) {
        (None, Some(image)) => format!("{UNKNOWN} in {image}").into(),
        _ => function.unwrap_or(UNKNOWN).into(),
    }
}

/// The one frame that is shown where there is no stack: what was waited on, if that is known.
fn stand_in<'a>(labels: impl Iterator<Item = (&'a str, &'a LabelValue)>) -> String {
    let names = labels.filter_map(|label| match label {
        ("kind" | "object" | "syscall", LabelValue::Text(name)) => Some(&**name),
        _ => None,
    });
    let name = names.collect::<Vec<_>>().join(" ");
    if name.is_empty() { UNKNOWN.into() } else { name }
}

/// A name that stays on its line, does nothing to a terminal and is legal in XML.
fn printable(name: &str) -> Cow<'_, str> {
    let is_special = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !name.contains(is_special) {
        return name.into();
    }
    let escape = |c: char| if is_special(c) { c.escape_default().to_string() } else { c.into() };
    name.chars().map(escape).collect()
}
